"""What a snippet is told when a call fails: what happened, and what to do next."""

import re
import time
from collections.abc import Mapping
from http.client import responses

from fastlymcpd.broker.client import Response, ResponseTooLarge, TransportError
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.numbers import retry_after, whole_number
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.options import VERSION_HINT
from fastlymcpd.shield.fast import ALPHABET

MAX_BODY_CHARS = 32_768
LAST_UNIX_TIME = 2**32

READ_FIRST = "Read the resource to see whether it changed before you send the write again."
HINTS = {
    401: "Fastly rejected the API token: it is wrong, expired or revoked. Ask the user to update it "
    "(the Fastly-Key header, or the server's token file).",
    403: "The API token is not allowed to do this: check its scope, its services and its user's role with "
    "tokensApi.getTokenCurrent(). Retrying will not help.",
    404: "Nothing has that id or name, or this token can't see it. List the resources to find the right one; "
    "service_id takes an id, not a name.",
    409: "It exists already, or another change got there first. Read it, then update it instead of creating it.",
    412: "A precondition failed: the item exists already or has changed. Read it again first.",
}
INVALID_HINT = "Fastly refused the values; the body says why. The inspect tool lists the method's options."
LOCKED_HINT = (
    "This version is locked. Clone it first with versionApi.cloneServiceVersion({service_id, version_id}), "
    "make the change on the clone's `number`, then validate and activate that."
)
PRODUCT_HINT = (
    'The product is not enabled for this service or account. Search for "enable product" to find the method that '
    "enables it, and ask the user first: it may be billed."
)
REDIRECT_HINT = "Redirects are never followed. Check the path; if it is right, tell the server's operator."

_LOCKED = re.compile(r"version[^\"]{0,40}\blocked|\blocked version", re.IGNORECASE)
_NOT_ENABLED = re.compile(r"not (?:been )?(?:enabled|entitled)|product[^\"]{0,40} disabled", re.IGNORECASE)
_SECRET_SYMBOLS = ALPHABET + ":{"


def http_failure(call: Call, response: Response) -> CallError:
    body = _body(response.body)
    rate_limit = _rate_limit(response.headers)
    return CallError(
        f"HTTP {response.status} {response.reason or responses.get(response.status, '')}".rstrip(),
        status=response.status,
        body=body or None,
        rate_limit=rate_limit or None,
        hint=_hint(call, response.status, body, rate_limit),
    )


def transport_failure(call: Call, error: TransportError, *, sent: bool) -> CallError:
    if not call.writes:
        hint = "Try again in a moment. If it keeps failing, tell the server's operator."
        if isinstance(error, ResponseTooLarge):
            hint = "Ask for less at a time: page with fastly.paginate and a smaller page size, or filter."
        return CallError(f"{call.name} failed: {error}.", hint=hint)
    if not sent:
        return CallError(f"{call.name} was not sent: {error}.", hint="Nothing changed, so it is safe to try again.")
    if error.status is None:
        return CallError(f"{call.name} was sent, and its outcome is unknown: {error}.", hint=READ_FIRST)
    hint = "The write succeeded, so do not repeat it. Read the resource instead." if error.status < 300 else READ_FIRST
    return CallError(f"{call.name} was answered with HTTP {error.status}, but {error}.", status=error.status, hint=hint)


def _hint(call: Call, status: int, body: str, rate_limit: Mapping[str, int]) -> str | None:
    if status < 400:
        return REDIRECT_HINT
    if status == 429:
        return f"The rate limit is used up. {_when_to_retry(rate_limit)} Batch methods make many changes in one call."
    if status >= 500:
        return f"Fastly failed. {READ_FIRST}" if call.writes else "Fastly is failing. Try again in a moment."
    if status != 401 and call.writes and _LOCKED.search(body):
        return LOCKED_HINT
    if status != 401 and _NOT_ENABLED.search(body):
        return PRODUCT_HINT
    if status in (400, 404) and call.service_id and not call.path_values.get("version_id", "1").isdecimal():
        return VERSION_HINT
    return INVALID_HINT if status in (400, 422) else HINTS.get(status)


def _when_to_retry(rate_limit: Mapping[str, int]) -> str:
    advice = []
    if "retryAfter" in rate_limit:
        advice.append(f"Try again in {rate_limit['retryAfter']} seconds.")
    if 0 < rate_limit.get("reset", 0) < LAST_UNIX_TIME:
        advice.append(time.strftime("It resets at %Y-%m-%dT%H:%M:%SZ.", time.gmtime(rate_limit["reset"])))
    return " ".join(advice) or "Wait before you try again."


def _rate_limit(headers: Mapping[str, str]) -> dict[str, int]:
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
