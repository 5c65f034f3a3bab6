"""Reads fields back from a built request. What is judged is what would be sent, however the snippet wrote it."""

import json
import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from fastlymcpd.broker.request.call import Request
from fastlymcpd.broker.request.encoding import FORM, NDJSON

_SHORT_BYTES = 200


def is_form(request: Request) -> bool:
    return request.headers.get("Content-Type") == FORM


def is_json(request: Request) -> bool:
    return "json" in request.headers.get("Content-Type", "")


def count_form_fields(request: Request) -> int:
    return request.body.count(b"&") + request.body.count(b";") + 1 if request.body and is_form(request) else 0


def query_fields(request: Request) -> dict[str, str]:
    return dict(_pairs(request.query))


def all_fields(request: Request) -> Iterator[tuple[str, object]]:
    """Every name and value of the query and the body, repeats included, from any depth."""
    yield from urlencoded_fields(request)
    yield from json_fields(request)


def urlencoded_fields(request: Request) -> Iterator[tuple[str, str]]:
    yield from _pairs(request.query)
    if request.body and is_form(request):
        yield from _pairs(request.body.decode(errors="replace"))


def short_urlencoded_fields(request: Request) -> Iterator[tuple[str, str | None]]:
    """As urlencoded_fields, but cheap for a large form: a long field's value is None, and a long name is cut."""
    for encoded in (request.query.encode(), request.body if request.body and is_form(request) else b""):
        start = 0
        while start < len(encoded):
            end = found if (found := encoded.find(b"&", start)) >= 0 else len(encoded)
            name, _, value = encoded[start : min(end, start + _SHORT_BYTES)].decode(errors="replace").partition("=")
            yield unquote_plus(name), unquote_plus(value) if end - start <= _SHORT_BYTES else None
            start = end + 1


def json_fields(request: Request) -> Iterator[tuple[str, object]]:
    if request.body and is_json(request):
        yield from _members(_document(request)) or ()


def has_unreadable_json(request: Request) -> bool:
    """A raw request can call any text JSON, and a lenient server might find fields in it that we can't."""
    return bool(request.body and is_json(request) and _members(_document(request)) is None)


def _document(request: Request) -> bytes:
    """The lines of NDJSON are read as one array."""
    body = request.body or b""
    return b"[%b]" % body.strip().replace(b"\n", b",") if request.headers["Content-Type"] == NDJSON else body


def _pairs(encoded: str) -> Iterator[tuple[str, str]]:
    # Some servers split at a semicolon too.
    for pair in filter(None, re.split("[&;]", encoded)):
        name, _, value = pair.partition("=")
        yield unquote_plus(name), unquote_plus(value)


def _members(body: bytes) -> list[tuple[str, object]] | None:
    members: list[tuple[str, object]] = []

    def keep(pairs: list[tuple[str, object]]) -> dict[str, object]:
        members.extend(pairs)
        return dict(pairs)

    try:
        json.loads(body, object_pairs_hook=keep)
    except (ValueError, RecursionError):
        return None
    return members
