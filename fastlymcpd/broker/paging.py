"""Paging: where a reply keeps its items and its next page.

Of a URL that Fastly offers, only the page and its size are used.
"""

import contextlib
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.numbers import whole_number
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.model import Operation, Paging

DEFAULT_PAGE_SIZE = 20
MAX_PARSED_BYTES = 65_536

_NEXT_LINK = re.compile(r"<([^<>]*)>[^<]*?\brel=\"?next\b", re.IGNORECASE)
_SCALAR = re.compile(rb'\s*:\s*("[^"]*"|\d+)')


@dataclass(frozen=True, slots=True)
class Next:
    position: str | int
    certain: bool = True  # if not, the page was full and nothing says whether it was the last


@dataclass(frozen=True, slots=True)
class Page:
    operation: Operation
    query: Mapping[str, str]  # the request's
    link: str | None  # the Link header
    document: object

    @property
    def number(self) -> int | None:
        """None if this method's pages are not numbered."""
        if (first := self.operation.first_page) is None:
            return None
        return max(whole_number(self.asked(self.operation.page_option)) or 0, first)

    @property
    def total(self) -> int | None:
        """How many items the whole list has, if the reply says."""
        return whole_number(self._meta("record_count") or self._meta("total"))

    def asked(self, option: str) -> str | None:
        return self.query.get(wire_name(self.operation, option))

    def linked(self, option: str) -> str | None:
        url = self._next_url() or ""
        # The Link header of logging errors escapes its question mark.
        query = (url if "?" in url else unquote(url)).partition("?")[2]
        return dict(parse_qsl(query)).get(wire_name(self.operation, option))

    def next(self) -> Next | None:
        operation = self.operation
        if operation.paging is None:
            return None
        linked = self.linked(operation.page_option)
        if operation.paging is Paging.TIME_WINDOW:
            # The stream has no last page: it ends at the time asked for, or at the present.
            start, end = whole_number(linked), whole_number(self.query.get("to")) or time.time()
            return Next(start) if start is not None and start < end else None
        if (number := self.number) is None:
            cursor = self._meta("next_cursor") or linked
            return Next(cursor) if isinstance(cursor, str | int) else None
        more, items = self._has_more(number - (operation.first_page or 0) + 1), items_of(self.document)
        if items == []:
            return Next(number + 1) if more and self._meta("total_pages") else None
        if self._next_url():
            offered = whole_number(linked)
            return Next(number + 1) if offered is None or offered > number else None
        size = whole_number(self.asked(operation.page_size_option)) or DEFAULT_PAGE_SIZE
        if more is None and len(items or ()) >= min(size, DEFAULT_PAGE_SIZE):
            return Next(number + 1, certain=False)
        return Next(number + 1) if more else None

    def offers_more(self) -> bool:
        """Whether the reply points to a further page, even one that can't be asked for."""
        if self.operation.paging is Paging.TIME_WINDOW:
            return bool(self._next_url()) and whole_number(self.linked(self.operation.page_option)) is None
        return bool(self._next_url() or self._meta("next_cursor"))

    def _has_more(self, pages_read: int) -> bool | None:
        """Judges by the reply's counts. None if it does not say."""
        if (total_pages := whole_number(self._meta("total_pages"))) is not None:
            return pages_read < total_pages
        # The server may have capped the size that was asked for, so only its own count is used, or a first page's.
        size = whole_number(self._meta("limit")) or (pages_read == 1 and len(items_of(self.document) or ()))
        if self.total is not None and size:
            return pages_read * size < self.total
        if self._meta("next_cursor"):
            return True
        return False if self.link else None

    def _next_url(self) -> str | None:
        if found := _NEXT_LINK.search(self.link or ""):
            return found[1]
        url = value_at(self.document, "links", "next")
        return url if isinstance(url, str) else None

    def _meta(self, name: str) -> object:
        places = (("meta",), ("meta", "filters"), ("data", "meta"), ())
        return next((value for place in places if (value := value_at(self.document, *place, name)) is not None), None)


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


def page_of(call: Call, operation: Operation, response: Response, document: object) -> Page:
    return Page(operation, query_fields(call.request), response.headers.get("link"), document)


def outline(body: bytes) -> object:
    """Enough of a reply to tell whether more follows. A large one is searched for the few values, not parsed."""
    with contextlib.suppress(ValueError, RecursionError):
        if len(body) <= MAX_PARSED_BYTES:
            return json.loads(body)
        if body[:MAX_PARSED_BYTES].lstrip().startswith(b"{"):
            meta = {name: _last_value(body, name) for name in ("next_cursor", "total_pages", "total", "limit")}
            return {"meta": meta, "links": {"next": _last_value(body, "next")}, "data": {}}
    return {}


def _last_value(body: bytes, name: str) -> object:
    key = f'"{name}"'.encode()
    found = (start := body.rfind(key)) >= 0 and _SCALAR.match(body, start + len(key))
    return json.loads(found[1]) if found else None


def value_at(document: object, *path: str) -> object:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document
