"""Paging: where a reply keeps its items and its next page, and the state of each `fastly.paginate` loop.

Of a URL that Fastly offers, only the page and its size are used.
"""

import contextlib
import json
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.numbers import whole_number
from fastlymcpd.broker.request.call import LOOP_OPTION, Call
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.model import Operation, Paging
from fastlymcpd.sandbox.protocol import Reply

DEFAULT_PAGE_SIZE = 20
MAX_PARSED_BYTES = 65_536
REMEMBERED_ITEMS = 100_000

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
        url = _at(self.document, "links", "next")
        return url if isinstance(url, str) else None

    def _meta(self, name: str) -> object:
        places = (("meta",), ("meta", "filters"), ("data", "meta"), ())
        return next((value for place in places if (value := _at(self.document, *place, name)) is not None), None)


@dataclass(slots=True)
class _Loop:
    """One run of `fastly.paginate`."""

    id: int
    start: str | None  # the page that the snippet chose to start from
    removals: int  # as counted by Listings when the last page came
    total: int | None = None
    yielded: int = 0
    guessed: bool = False  # whether the page on its way may not exist
    stepping_back: bool = False
    furthest: int = -1  # the highest page number that has been read
    cursors: set[int] = field(default_factory=set)  # hashes of those followed so far


class Listings:
    """The lists that one execution reads. Each call adds one entry at most, so api.max_calls bounds the tables."""

    def __init__(self) -> None:
        self._loops: dict[int, _Loop] = {}
        self._removals: Counter[str] = Counter()  # writes that may have shortened a list, by API class
        # Hashes of the items yielded. The older set is dropped whenever the newer one is full.
        self._seen: set[int] = set()
        self._seen_earlier: set[int] = set()
        self._unfinished: dict[int, str] = {}
        self._finished: set[int] = set()
        self._warnings: dict[str, None] = {}

    @property
    def hints(self) -> list[str]:
        unfinished = (
            f"{method} has more pages than were read. To read them all: "
            f"for await (const item of fastly.paginate({method}, options)) {{ ... }}"
            for listing, method in self._unfinished.items()
            if listing not in self._finished
        )
        return list(dict.fromkeys([*self._warnings, *unfinished]))

    def notice(self, call: Call, response: Response) -> None:
        """For a call that the snippet made itself."""
        if (operation := call.operation) is None or call.request.verb == "HEAD":
            return
        if call.request.verb in ("DELETE", "PATCH"):  # batch methods delete with PATCH
            self._removals[operation.api_class] += 1
        elif operation.paging:
            page = _page(call, operation, response, _outline(response.body))
            if (following := page.next()) is None:
                self._finished.add(_listing(call, page))
            elif following.certain:
                self._unfinished[_listing(call, page)] = operation.snippet_name
        elif not operation.writes and wire_name(operation, "limit"):
            page = _page(call, operation, response, _outline(response.body))
            self._check_complete(page, len(items_of(page.document) or ()) or None)

    def page(self, call: Call, response: Response, reply: Reply) -> Reply:
        """`{items, next}`, where `next` is the options that get the next page."""
        try:
            document = json.loads(reply.data) if reply.type == "json" else ""
            if call.operation and call.operation.paging is Paging.TIME_WINDOW and _at(document, "sequence_number"):
                document = [document]  # a stream of one record that was labelled as JSON
            if call.operation is None or (items := items_of(document)) is None:
                raise ValueError("no list")
            page = _page(call, call.operation, response, document)
            loop = self._loop(call, page)
            items, position = self._advance(loop, page, items)
            if position is None:
                self._finished.add(_listing(call, page))
            options = None if position is None else _next_options(call, page, position) | {LOOP_OPTION: loop.id}
            result = {"items": _with_included(items, _at(document, "included")), "next": options}
            return Reply("json", json.dumps(result, allow_nan=False).encode())
        except (ValueError, RecursionError):
            raise CallError(
                f"The reply of {call.name} is not a list, so fastly.paginate can't go through it.",
                hint="Call the method directly.",
            ) from None

    def _loop(self, call: Call, page: Page) -> _Loop:
        if loop := self._loops.get(whole_number(call.page_options.get(LOOP_OPTION)) or 0):
            return loop
        start = None if page.number == page.operation.first_page is not None else page.asked(page.operation.page_option)
        loop = _Loop(len(self._loops) + 1, start, self._removals[page.operation.api_class])
        return self._loops.setdefault(loop.id, loop)

    def _advance(self, loop: _Loop, page: Page, items: list[object]) -> tuple[list[object], str | int | None]:
        """The items that the loop has not yielded yet, and the page to ask for next."""
        keys = [None if key is None else hash((loop.id, key)) for key in _identities(page, items)]
        fresh = [item for item, key in zip(items, keys, strict=True) if not self._was_seen(key)]
        repeats, number = len(fresh) < len(items), page.number
        if number is not None and self._must_step_back(loop, page, number, repeats=repeats):
            return [], number - 1
        self._remember(keys)
        loop.yielded += len(fresh)
        read_before = number is not None and number <= loop.furthest
        loop.furthest = max(loop.furthest, number or 0)
        if loop.guessed and not fresh and not read_before:
            # The page before was the whole list, as for a bare listServices on an account made before 2021.
            if repeats and loop.yielded == whole_number(page.asked(page.operation.page_size_option)):
                self._warn(page, "gave the same page again. The list may be incomplete; ask for a larger page.")
            return [], None
        if repeats and not read_before and number is not None:
            self._warn(page, "changed while it was read. No item came twice, but a new one may be missing.")
        if (following := page.next()) is None:
            self._check_complete(page, None if loop.start else loop.yielded)
            return fresh, None
        if number is None and hash(following.position) in loop.cursors:
            self._warn(page, "offered a page again, so fastly.paginate stopped. The list may be incomplete.")
            return fresh, None
        loop.cursors.add(hash(following.position))
        loop.guessed = not following.certain
        return fresh, following.position

    def _must_step_back(self, loop: _Loop, page: Page, number: int, *, repeats: bool) -> bool:
        """Removing items moves unread ones onto earlier pages, so go back until a page has one that was yielded."""
        removals = self._removals[page.operation.api_class]
        shrank = removals > loop.removals or (page.total is not None and page.total < (loop.total or 0))
        loop.removals, loop.total = removals, page.total
        if repeats or not (shrank or loop.stepping_back):
            loop.stepping_back = False
            return False
        loop.furthest = max(loop.furthest, number)
        loop.stepping_back = number > (whole_number(loop.start) or page.operation.first_page or 0)
        if loop.start and not loop.stepping_back:
            self._warn(page, "got shorter while it was read, so items may have moved to before the starting page.")
        return loop.stepping_back

    def _check_complete(self, last: Page, count: int | None) -> None:
        """`count` is how many items were read, if that was from the start of the list."""
        if last.offers_more() or (count is not None and count < (last.total or 0)):
            self._warn(last, "says that it has more items than its pages gave. The list may be incomplete.")

    def _warn(self, page: Page, what: str) -> None:
        self._warnings[f"{page.operation.snippet_name} {what}"] = None

    def _was_seen(self, key: int | None) -> bool:
        return key in self._seen or key in self._seen_earlier

    def _remember(self, keys: list[int | None]) -> None:
        if len(self._seen) >= REMEMBERED_ITEMS:
            self._seen_earlier, self._seen = self._seen, set()
        self._seen.update(key for key in keys if key is not None)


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


def _page(call: Call, operation: Operation, response: Response, document: object) -> Page:
    return Page(operation, query_fields(call.request), response.headers.get("link"), document)


def _listing(call: Call, page: Page) -> int:
    """The same for all the pages of one method under one filter."""
    operation = page.operation
    varying = [wire_name(operation, name) for name in (operation.page_option, operation.page_size_option)]
    return hash((call.path, *sorted(pair for pair in page.query.items() if pair[0] not in varying)))


def _next_options(call: Call, page: Page, position: str | int) -> dict[str, object]:
    operation = page.operation
    aliases = next(param.aliases for param in operation.params if param.name == operation.page_option)
    options = {name: value for name, value in call.page_options.items() if name not in aliases}
    size_option = operation.page_size_option
    # A page number means something only at the size that Fastly chose for the first page.
    if page.number is not None and not page.asked(size_option) and (size := whole_number(page.linked(size_option))):
        options[size_option] = size
    return options | {operation.page_option: position}


def _identities(page: Page, items: list[object]) -> list[str | None]:
    """What tells each item from the others. None for a row under a cursor, since two log lines may well be equal."""
    ids = [_at(item, "id") or _at(item, "item_key") for item in items]
    if None not in ids and len(set(map(repr, ids))) == len(ids):
        return [repr((_at(item, "type"), each)) for item, each in zip(items, ids, strict=True)]
    can_overlap = page.number is not None or page.operation.paging is Paging.TIME_WINDOW
    return [repr(item) if can_overlap or isinstance(item, str) else None for item in items]


def _with_included(items: list[object], included: object) -> list[object]:
    """Gives each JSON:API item the included resources that it leads to. The first also gets those that none does."""
    if not isinstance(included, list) or not included:
        return items
    resources = {_reference(resource): resource for resource in included}
    related = [_related(item, resources) for item in items]
    if related:
        claimed = set[str]().union(*related)
        related[0].update((key, resource) for key, resource in resources.items() if key not in claimed)
    return [
        item | {"included": list(own.values())} if isinstance(item, dict) else item
        for item, own in zip(items, related, strict=True)
    ]


def _related(item: object, resources: Mapping[str, object]) -> dict[str, object]:
    found: dict[str, object] = {}
    pending = [item]
    while pending:
        relationships = _at(pending.pop(), "relationships")
        for relationship in relationships.values() if isinstance(relationships, dict) else ():
            targets = _at(relationship, "data")
            for key in map(_reference, targets if isinstance(targets, list) else [targets]):
                if key in resources and key not in found:
                    found[key] = resources[key]
                    pending.append(resources[key])
    return found


def _reference(resource: object) -> str:
    return repr((_at(resource, "type"), _at(resource, "id")))


def _outline(body: bytes) -> object:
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


def _at(document: object, *path: str) -> object:
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document
