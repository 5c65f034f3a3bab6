"""Where the next page is, in each of Fastly's styles. Of a URL that is offered, only the paging value is used."""

import contextlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl

from fastlymcpd.broker.numbers import whole_number
from fastlymcpd.catalog.model import Operation, Paging

DEFAULT_PAGE_SIZE = 20
MAX_PARSED_BYTES = 65_536

_NEXT_LINK = re.compile(r"<([^<>]*)>[^<]*?\brel=\"?next\b", re.IGNORECASE)
_SCALAR = re.compile(rb'\s*:\s*("[^"]*"|\d+)')


@dataclass(frozen=True, slots=True)
class Page:
    query: Mapping[str, str]  # the request's
    link: str | None  # the Link header
    document: object


@dataclass(frozen=True, slots=True)
class Next:
    position: str | int
    certain: bool = True  # if not, the page was full and nothing says whether it was the last


def wire_name(operation: Operation, option: str) -> str:
    return next((param.wire_name for param in operation.params if param.name == option), "")


def items_of(document: object) -> list[object] | None:
    """None if the document is one record, or holds no list, or several and no way to choose."""
    if isinstance(document, dict):
        document = document.get("data", document)
    if document is None or isinstance(document, list):
        return document or []
    if not isinstance(document, dict) or "id" in document:
        return None
    lists = [value for value in document.values() if isinstance(value, list)]
    if not lists and "meta" in document and all(value is None for name, value in document.items() if name != "meta"):
        return []
    return lists[0] if len(lists) == 1 else None


def outline(body: bytes) -> object:
    """Enough of a reply to tell whether more follows. A large one is searched for the few values, not parsed."""
    with contextlib.suppress(ValueError, RecursionError):
        if len(body) <= MAX_PARSED_BYTES:
            return json.loads(body)
        if body[:MAX_PARSED_BYTES].lstrip().startswith(b"{"):
            meta = {name: _last_value(body, name) for name in ("next_cursor", "total_pages", "total", "limit")}
            return {"meta": meta, "links": {"next": _last_value(body, "next")}, "data": {}}
    return {}


def next_page(operation: Operation, page: Page, now: float) -> Next | None:
    option = wire_name(operation, operation.page_option)
    url = _next_url(page)
    linked = dict(parse_qsl(url.partition("?")[2])).get(option) if url else None
    if operation.paging is Paging.TIME_WINDOW:
        # The stream has no last page: it ends at the time asked for, or at the present.
        start, end = whole_number(linked), whole_number(page.query.get("to")) or now
        return Next(start) if start is not None and start < end else None
    if operation.first_page is None:
        cursor = _find(page.document, "next_cursor") or linked
        return Next(cursor) if isinstance(cursor, str | int) else None
    current = whole_number(page.query.get(option))
    current = operation.first_page if current is None else max(current, operation.first_page)
    if items_of(page.document) == []:
        return None
    if url:
        offered = whole_number(linked)
        return Next(current + 1) if offered is None or offered > current else None
    asked_size = whole_number(page.query.get(wire_name(operation, operation.page_size_option)))
    more = _has_more(page, current - operation.first_page + 1)
    if more is None and len(items_of(page.document) or ()) >= min(asked_size or DEFAULT_PAGE_SIZE, DEFAULT_PAGE_SIZE):
        return Next(current + 1, certain=False)
    return Next(current + 1) if more else None


def _has_more(page: Page, pages_read: int) -> bool | None:
    """For a numbered page that links to no next one. None if the reply does not say."""
    if page.link:
        return False
    if (total_pages := whole_number(_find(page.document, "total_pages"))) is not None:
        return pages_read < total_pages
    total = whole_number(_find(page.document, "total"))
    # The server may have capped the size that was asked for, so only its own word counts, or a first page's length.
    size = whole_number(_find(page.document, "limit")) or (pages_read == 1 and len(items_of(page.document) or ()))
    if total is not None and size:
        return pages_read * size < total
    return True if _find(page.document, "next_cursor") else None


def _next_url(page: Page) -> str | None:
    if found := _NEXT_LINK.search(page.link or ""):
        return found[1]
    url = _at(page.document, "links", "next")
    return url if isinstance(url, str) else None


def _find(document: object, name: str) -> object:
    places = (("meta",), ("meta", "filters"), ("data", "meta"), ())
    return next((value for place in places if (value := _at(document, *place, name)) is not None), None)


def _at(document: object, *path: str) -> object:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def _last_value(body: bytes, name: str) -> object:
    key = f'"{name}"'.encode()
    found = (start := body.rfind(key)) >= 0 and _SCALAR.match(body, start + len(key))
    return json.loads(found[1]) if found else None
