"""What `inspect` says of the global `fastly`: its `request`, `paginate`, `file` and `secretEquals`."""

from collections.abc import Mapping

from fastlymcpd.catalog.describe import Json
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.usage import javascript

TWIN_NOTE = "Its WithHttpInfo twin takes the same options and returns {data, response: {status, headers}}."


def _loop(method: str, options: str) -> str:
    return f"const all = []; for await (const item of fastly.paginate({method}, {options})) all.push(item); return all;"


def paging(operation: Operation, options: Mapping[str, object]) -> Json | None:
    if not operation.paging:
        return None
    described: Json = {"style": operation.paging.value, "pageOption": operation.page_option}
    if operation.page_size_option:
        described["sizeOption"] = operation.page_size_option
    if operation.first_page is not None:
        described["firstPage"] = operation.first_page
    return described | {"example": _loop(operation.snippet_name, javascript(options))}


def _param(name: str, type_name: str, description: str, *, required: bool = False) -> Json:
    return {"name": name, "type": type_name, "required": required, "description": description}


FASTLY_FUNCTIONS: Mapping[str, Json] = {
    "request": {
        "apiClass": "fastly",
        "method": "request",
        "description": "Calls a Fastly endpoint that has no method, or sends an option that its method lacks. "
        f"Policy applies as it does to methods. {TWIN_NOTE}",
        "returnType": "Object",
        "params": [
            _param("method", "String", "The HTTP verb; GET if left out."),
            _param("path", "String", "A plain path, with no host and no query.", required=True),
            _param("params", "Object", "The query."),
            _param("body", "Object", "Sent as JSON, or as a form where the endpoint is known to take one."),
        ],
        "example": "return await fastly.request({ method: 'GET', path: '/current_customer' });",
    },
    "paginate": {
        "apiClass": "fastly",
        "method": "paginate",
        "description": "Yields each item of every page, fetching pages as the loop needs them. "
        "It takes two arguments, not an options object.",
        "returnType": "AsyncIterable",
        "params": [
            _param("method", "Function", "An API method, not called: serviceApi.listServices.", required=True),
            _param("options", "Object", "That method's options."),
        ],
        "example": _loop("serviceApi.listServices", "{}"),
    },
    "file": {
        "apiClass": "fastly",
        "method": "file",
        "description": "Names a file in the directory that a local server was given with --input-dir. Read it with "
        "text(), bytes() or csv(...columns), which gives an object for each row. Or pass it unread as the value of a "
        "body or of any field in one, such as a package, a KV value, a private key or a password: it is sent, and its "
        "contents are shown to nobody. A one-line file is sent to a field without its line ending.",
        "returnType": "InputFile",
        "params": [_param("name", "String", "Its path inside that directory.", required=True)],
        "example": "return (await fastly.file('redirects.csv').csv('from', 'to')).length;",
    },
    "secretEquals": {
        "apiClass": "fastly",
        "method": "secretEquals",
        "description": "Says whether an encrypted credential is a value that you know, as after a rotation; `===` is "
        "always false. It takes two arguments, not an options object. Only a few wrong values may be tried on each "
        "credential.",
        "returnType": "Boolean",
        "params": [
            _param("sealed", "String", "A field's value, or a URL or header line with encrypted parts.", required=True),
            _param("candidate", "String", "The whole expected value, plain or encrypted.", required=True),
        ],
        "example": "const endpoint = await loggingSftpApi.getLogSftp({ service_id: 'SERVICE_ID', version_id: 1, "
        "logging_sftp_name: 'NAME' }); return await fastly.secretEquals(endpoint.password, 'EXPECTED');",
    },
}
