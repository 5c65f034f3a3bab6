"""What a snippet is told when a call fails: what happened, and what to do next."""

import re
import time
from collections.abc import Mapping
from http.client import responses

from fastlymcpd.broker.client import Response, ResponseTooLarge, Stalled, TransportError
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.numbers import retry_after, whole_number
from fastlymcpd.broker.replies import KV_VALUE
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.broker.request.options import VERSION_HINT
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Location, Operation
from fastlymcpd.shield.fast import ALPHABET

MAX_BODY_CHARS = 32_768
LAST_UNIX_TIME = 2**32

READ_FIRST = "Read the resource to see whether it changed before you send the write again."
EXISTS_HINT = "It exists already, or another change got there first. Read it, then update it instead of creating it."
HINTS = {
    401: "Fastly rejected the API token: it is wrong, expired or revoked. Ask the user to update it "
    "(the Fastly-Key header, or the server's token file).",
    403: "The API token is not allowed to do this: check its scope, its services and its user's role with "
    "tokensApi.getTokenCurrent(). Retrying will not help.",
    409: EXISTS_HINT,
    412: "A precondition failed: the item exists already or has changed. Read it again first.",
    413: "The request is larger than Fastly takes. Send less in each call.",
}
INVALID_HINT = "Fastly refused the values; the body says why."
LOCKED_HINT = (
    "This version is locked. Clone it first with versionApi.cloneServiceVersion({service_id, version_id}), "
    "make the change on the clone's `number`, then validate and activate that."
)
CLONE_DELAY = "A new version can take about 7 seconds to appear, so wait and try the call again; do not clone again."
GATEWAY_HINT = (
    "This is a web page, not an answer of the API: a proxy or firewall on the way refused the request. "
    "The token may be fine. Tell the server's operator."
)
REDIRECT_HINT = "Redirects are never followed. Check the path; if it is right, tell the server's operator."

# What Fastly's error messages mean, whatever status they come with. The first that matches is used.
_HINTS_BY_MESSAGE = {
    r"not (?:been )?entitled|no entitlement": "The account has not bought this product, and no API call changes that. "
    "Tell the user to ask Fastly for it.",
    r"already (?:been )?enabled": "It is enabled already, so there is nothing to do.",
    r"already been taken|already exists|duplicate record": EXISTS_HINT,
    r"service\s+is deleted": "The service has been deleted. serviceApi.listServices lists those that remain.",
    r"only server in a pool": "A pool needs one server. Add another first, or delete the pool.",
    r"cannot be set simultaneously|can't be used when": "The fields that the body names exclude each other. "
    "Pass only one of the alternatives.",
    r"extract metadata from package": "The file is not a Compute package. `fastly compute build` makes one.",
}
# Messages quote names, which may hold any words.
_QUOTED = re.compile(r"(?<!\w)'[^']*'")
_LOCKED = re.compile(r"version[^\"]{0,40}\blocked|\blocked version")
_NOT_ENABLED = re.compile(r"no product on|not (?:been )?enabled|product[^\"]{0,40} disabled")
_NOT_FOUND = re.compile(r"\"(?:msg|title)\":\"[\w ]*not found")
_OTHER_RECORD = re.compile(r"(?:couldn't|cannot) find (?!version\b)")
_SECRET_SYMBOLS = ALPHABET + ":{"


def http_failure(catalog: Catalog, call: Call, response: Response, *, just_cloned: bool) -> CallError:
    body = _body(response.body)
    rate_limit = rate_limit_of(response.headers)
    hint = _hint(catalog, call, response, body)
    if just_cloned and response.status == 404:
        hint = f"This version was cloned moments ago. {CLONE_DELAY} If it still fails: {hint}"
    return CallError(
        f"HTTP {response.status} {response.reason or responses.get(response.status, '')}".rstrip(),
        status=response.status,
        body=body or None,
        rate_limit=rate_limit or None,
        hint=hint,
    )


def transport_failure(call: Call, error: TransportError, *, sent: bool) -> CallError:
    if not call.writes:
        hint = "Try again in a moment. If it keeps failing, tell the server's operator."
        if isinstance(error, ResponseTooLarge):
            hint = f"{_how_to_ask_for_less(call)} The server's operator can raise api.max_response_bytes."
        elif isinstance(error, Stalled):
            hint += " A slow read needs a larger `timeout_seconds`, or api.read_timeout_seconds raised."
        return CallError(f"{call.name} failed: {error}.", hint=hint)
    if not sent:
        return CallError(f"{call.name} was not sent: {error}.", hint="Nothing changed, so it is safe to try again.")
    if error.status is None:
        return CallError(f"{call.name} was sent, and its outcome is unknown: {error}.", hint=READ_FIRST)
    hint = "The write succeeded, so do not repeat it. Read the resource instead." if error.status < 300 else READ_FIRST
    if isinstance(error, ResponseTooLarge):
        hint += " The server's operator can raise api.max_response_bytes."
    return CallError(f"{call.name} was answered with HTTP {error.status}, but {error}.", status=error.status, hint=hint)


def _hint(catalog: Catalog, call: Call, response: Response, body: str) -> str:
    status = response.status
    if status < 400:
        return REDIRECT_HINT
    if status == 429:
        when = when_to_retry(rate_limit_of(response.headers))
        return f"The rate limit is used up. {when} Batch methods make many changes in one call."
    if status >= 500:
        return f"Fastly failed. {READ_FIRST}" if call.writes else "Fastly is failing. Try again in a moment."
    if status in (401, 403) and is_web_page(response):
        return GATEWAY_HINT
    message = _QUOTED.sub("", body).lower()
    if status != 401 and (hint := _hint_for_message(catalog, call, message)):
        return hint
    if status in (400, 404) and call.service_id and not call.path_values.get("version_id", "1").isdecimal():
        return VERSION_HINT
    if status == 404 or (status == 400 and _NOT_FOUND.search(message)):
        return _not_found_hint(catalog, call, message)
    if status == 412 and query_fields(call.request).get("add") in ("true", "1"):
        return "The key exists already, and `add` only writes new keys. Leave `add` out to replace the value."
    inspect = f" inspect {call.name} lists its options." if call.operation else ""
    return HINTS.get(status, INVALID_HINT + inspect)


def is_web_page(response: Response) -> bool:
    return "html" in response.headers.get("content-type", "") or response.body.lstrip().startswith(b"<")


def _hint_for_message(catalog: Catalog, call: Call, message: str) -> str | None:
    if call.writes and _LOCKED.search(message):
        return LOCKED_HINT
    if hint := next((hint for pattern, hint in _HINTS_BY_MESSAGE.items() if re.search(pattern, message)), None):
        return hint
    if not _NOT_ENABLED.search(message):
        return None
    switch = call.path.removesuffix("/configuration")
    enable = _method_at(catalog, "PUT", switch) if switch.startswith("/enabled-products/") else None
    if enable and call.request.verb == "DELETE":
        return "The product is not enabled, so there is nothing to disable."
    how = f"{enable.snippet_name} enables it" if enable else 'Search for "enable product" to find how to enable it'
    return f"The product is not enabled for this service or account. {how}, but ask the user first: it may be billed."


def _not_found_hint(catalog: Catalog, call: Call, message: str) -> str:
    if call.operation is None:
        return "Fastly has no such path, or nothing has that id. Check the path, or search for a method that does this."
    if not call.path_values:
        return "Fastly found nothing for these values, or this token can't see it; the body may say which. Check them."
    advice = ["Nothing has that id or name, or this token can't see it."]
    if call.request.verb == "DELETE":
        advice.append("It may have been deleted already.")
    if call.operation.path.endswith("}"):
        lister = _method_at(catalog, "GET", call.path.rpartition("/")[0])
        advice.append(f"{lister.snippet_name} lists what exists." if lister else "List the resources to find it.")
    elif "version_id" in call.path_values and call.request.verb in ("GET", "DELETE"):
        advice.append("It may not be set up on this version.")
    if not _OTHER_RECORD.search(message):
        if call.service_id:
            advice.append("service_id takes an id, not a name.")
        if "version_id" in call.path_values and call.service_id:
            advice.append("A version that was just cloned can take about 7 seconds to appear.")
    return " ".join(advice)


def _method_at(catalog: Catalog, verb: str, path: str) -> Operation | None:
    return next((operation for operation, _ in catalog.match(verb, path)), None)


def _how_to_ask_for_less(call: Call) -> str:
    if (operation := call.operation) is None:
        return "Ask for less at a time, if the endpoint takes a filter or a page size in `params`."
    if operation.page_size_option:
        return f"Ask for less at a time: use fastly.paginate with a smaller `{operation.page_size_option}`."
    if call.name == KV_VALUE:
        return "A KV value can only be read whole."
    filters = [
        f"`{param.name}`"
        for param in operation.params
        if param.location is Location.QUERY and param.name not in ("sort", "direction", "format")
    ]
    if not filters:
        return "This method has no option that makes its reply smaller; search for one that reads a part of it."
    return f"Ask for less at a time, such as a shorter period or one part, with its options: {', '.join(filters)}."


def when_to_retry(rate_limit: Mapping[str, int]) -> str:
    advice = []
    if "retryAfter" in rate_limit:
        advice.append(f"Try again in {rate_limit['retryAfter']} seconds.")
    if 0 < rate_limit.get("reset", 0) < LAST_UNIX_TIME:
        advice.append(time.strftime("It resets at %Y-%m-%dT%H:%M:%SZ.", time.gmtime(rate_limit["reset"])))
    return " ".join(advice) or "Wait before you try again."


def rate_limit_of(headers: Mapping[str, str]) -> dict[str, int]:
    found = {
        "remaining": whole_number(headers.get("fastly-ratelimit-remaining")),
        "reset": whole_number(headers.get("fastly-ratelimit-reset")),
        "retryAfter": retry_after(headers, time.time()),
    }
    return {name: value for name, value in found.items() if value is not None}


def _body(body: bytes) -> str:
    """The shield will look for tokens in this text by their shape, so the cut may not split one."""
    text = body.decode(errors="replace").strip()
    return text if len(text) <= MAX_BODY_CHARS else text[:MAX_BODY_CHARS].rstrip(_SECRET_SYMBOLS) + "…"
