"""A call is refused with a CallError, or becomes a request that is safe to send and stays within its operation."""

import json
import re
from urllib.parse import unquote

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.intent import build_call, read_intent
from fastlymcpd.broker.request.names import RAW_CLASS, Names
from fastlymcpd.broker.secrets.unseal import unseal_request
from fastlymcpd.catalog.model import Encoding, Location
from fastlymcpd.shield.fields import FieldCipher
from tests.support.options import CALLABLE, CATALOG, all_options, params_in, required_options, sample_value

_NAMES, _FIELDS = Names(CATALOG), FieldCipher.for_token("mine")
_SEALED = _FIELDS.seal("password")


def _input(api_class, method, options):
    return f"{api_class}\n{method}\n{json.dumps(options)}".encode()


def _seeds():
    kinds = {(p.location, p.encoding, p.type[0], p.strict): (each, p) for each, p in params_in(*Location)}
    for each, param in kinds.values():
        yield _input(each.api_class, each.method, required_options(each) | {param.name: sample_value(param)})
    for each in CALLABLE[::25]:
        yield _input(each.api_class, each.method, all_options(each))
        path = re.sub(r"\{\w+\}", "x", each.path)
        body = None if each.verb == "GET" else {"name": "x", "list": [1, True]}
        yield _input(RAW_CLASS, "request", {"method": each.verb, "path": path, "params": {"a": {"b": 1}}, "body": body})
    yield _input(RAW_CLASS, "page", {"class": "ServiceApi", "method": "listServices", "options": {"per_page": 1}})
    yield _input("LoggingS3Api", "createLogAwsS3", {"service_id": "s", "version_id": 1, "secret_key": _SEALED})


SEEDS = list(_seeds())
WORDS = [b"..", b"/", b"%2e", b"%2F", b"%25", b"\\\\", b"\\r\\n", b"\\ud800", b"\\u0000", b"?", b"#", b";", b"self"]
WORDS += [b"null", b"true", b"1e308", b"9" * 400, b"[" * 300, b"]" * 300, b'{"$bytes":"AA=="}', b"_method"]
WORDS += [_SEALED.encode()]


def check(data):
    """The input is a class, a method and the options, each on a line."""
    api_class, method, options = [*data.split(b"\n", 2), b"", b""][:3]
    try:
        intent = read_intent(_NAMES, api_class.decode(errors="replace"), method.decode(errors="replace"), options)
        call = build_call(CATALOG, intent)
        opened = unseal_request(call, _FIELDS)
    except CallError as error:
        f"{error}{error.hint}".encode()
        return False
    for request in (call.request, opened.request):
        _check_safe(request)
        if intent.operation:
            _check_within(intent.operation, request)
    assert call.operation is intent.operation or intent.operation is None
    assert opened.request.target.partition("?")[0] == call.path
    return True


def _check_safe(request):
    assert re.fullmatch(r'/(?!/)[!"$-~]*', request.target)
    path = request.target.partition("?")[0]
    for _ in range(3):
        assert not {".", ".."} & set(re.split(r"[/\\]", path))
        path = unquote(path)
    assert not re.search(rb"[\0\r\n]", "".join([*request.headers, *request.headers.values()]).encode())
    assert not {"fastly-key", "host", "authorization"} & set(map(str.lower, request.headers))


def _check_within(operation, request):
    """By the path's template alone, and not by the catalog's matcher, which the builder itself relies on."""
    rest = {param.name for param in operation.params if param.encoding in (Encoding.KEY, Encoding.URL)}
    pattern = re.sub(r"\\\{(\w+)\\\}", lambda name: ".+" if name[1] in rest else "[^/]+", re.escape(operation.path))
    assert re.fullmatch(pattern, request.target.partition("?")[0])
    assert (request.verb, request.origin) == (operation.verb, operation.origin)
