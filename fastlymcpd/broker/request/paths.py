"""Puts values into an operation's path, so that the path still means that operation."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.encoding import escape, scalar_text
from fastlymcpd.catalog.model import Encoding, Operation, Param
from fastlymcpd.catalog.routes import template

MAX_TARGET_CHARS = 32_768
MAX_DECODINGS = 4

_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\;])")
_KEY_PUNCTUATION = "/!()*$&,:=@"
# A cache tells URLs apart byte by byte, so all that a browser would send as it is stays as it is.
_URL_PUNCTUATION = "/!()*$&,:=@+;'[]|^%"
_QUERY_PUNCTUATION = _URL_PUNCTUATION + "?{}`\\"


def has_dot_segment(path: str) -> bool:
    """Whether it has a `.` or `..` segment for any reader, even one that decodes too often or takes `\\` for `/`."""
    if "." not in path and "%" not in path:
        return False
    for _ in range(MAX_DECODINGS):
        path = unquote(path)
    return _DOT_SEGMENT.search(path) is not None or re.search("%2[5e]", path, re.IGNORECASE) is not None


def check_length(target: str) -> None:
    if len(target) > MAX_TARGET_CHARS:
        raise CallError(
            f"The request's URL would be over {MAX_TARGET_CHARS} characters.", hint="Send less in each call."
        )


def quote_url_path(path: str) -> str:
    """Escapes what can't be sent, and keeps the escapes that are there."""
    return re.sub("%(?![0-9A-Fa-f]{2})", "%25", quote(path, safe=_URL_PUNCTUATION))


def _checked(param: Param, text: str) -> str:
    if not text:
        raise CallError(
            f"`{param.name}` is empty, and it is part of the path.", hint="Check where its value came from."
        )
    if has_dot_segment(text):
        raise CallError(
            f"`{param.name}` holds a `.` or `..` segment, which could send the request to another endpoint.",
            hint="Pass the plain id, name, key or URL.",
        )
    return text


def _purged_url(param: Param, url: str) -> str:
    # No fragment ever reaches a cache.
    location, mark, query = re.sub("(?i)^(?:https?:)?//", "", url).partition("#")[0].partition("?")
    if location.startswith("/") or re.match("[A-Za-z]+://", location):
        raise CallError(f"`{param.name}` must start with a host.", hint="Write it as www.example.com/a/b.")
    return quote_url_path(_checked(param, location)) + mark + quote(query, safe=_QUERY_PUNCTUATION)


def _segment(param: Param, value: object) -> str:
    if isinstance(value, bool):
        raise CallError(f"`{param.name}` must be a string or a number.", hint="Check where its value came from.")
    # Joined into one, several keys or URLs would purge nothing, and the API would still answer "ok".
    if isinstance(value, list) or (param.name == "surrogate_key" and isinstance(value, str) and " " in value):
        bulk = ", or use purgeApi.bulkPurgeTag" if param.name == "surrogate_key" else ""
        raise CallError(f"`{param.name}` takes one value, not several.", hint=f"Make one call for each{bulk}.")
    text = scalar_text(param.name, value)
    check_length(text)
    if param.encoding is Encoding.URL:
        return _purged_url(param, text)
    if param.encoding is Encoding.KEY:
        return quote(_checked(param, text), safe=_KEY_PUNCTUATION)
    return escape(_checked(param, text))


def fill_path(operation: Operation, values: Mapping[str, object]) -> str:
    """The percent-encoded path. A purged URL brings its query along."""
    parts = template(operation)
    return "/" + "/".join(_segment(part, values[part.name]) if isinstance(part, Param) else part for part in parts)
