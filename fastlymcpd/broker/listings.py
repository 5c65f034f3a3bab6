"""The state of each `fastly.paginate` loop, and hints about lists that were left half read."""

import hashlib
import json
from array import array
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.numbers import whole_number
from fastlymcpd.broker.paging import Page, items_of, outline, page_of, value_at, wire_name
from fastlymcpd.broker.request.call import LOOP_OPTION, Call, Wants
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.model import Operation, Paging
from fastlymcpd.sandbox.protocol import Reply

REMEMBERED_ITEMS = 200_000
_KEY_BYTES = 8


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
    cursors: set[int] = field(default_factory=set)  # keys of those followed so far


@dataclass(slots=True)
class ListNotes:
    """What replies have shown of their lists. A list is known by its key."""

    unfinished: dict[int, str] = field(default_factory=dict)  # the method of each
    finished: set[int] = field(default_factory=set)
    warnings: dict[str, None] = field(default_factory=dict)
    loops: dict[int, _Loop] = field(default_factory=dict)
    yielded: "array[int]" = field(default_factory=lambda: array("Q"))  # the keys of the latest items

    def update(self, newer: "ListNotes") -> None:
        self.unfinished |= newer.unfinished
        self.finished |= newer.finished
        self.warnings |= newer.warnings
        self.loops |= newer.loops
        self.yielded += newer.yielded
        del self.yielded[:-REMEMBERED_ITEMS]


class Listings:
    """The lists that one execution reads. Each call adds one entry at most, so api.max_calls bounds the tables."""

    def __init__(self) -> None:
        self.notes = ListNotes()
        self._removals: Counter[str] = Counter()  # writes that may have shortened a list, by API class

    @property
    def hints(self) -> list[str]:
        unfinished = (
            f"{method} has more pages than were read. To read them all: "
            f"for await (const item of fastly.paginate({method}, options)) {{ ... }}"
            for listing, method in self.notes.unfinished.items()
            if listing not in self.notes.finished
        )
        return list(dict.fromkeys([*self.notes.warnings, *unfinished]))

    def reader(self, call: Call) -> "ListReader":
        """For a call that has just succeeded. Its `notes` belong in ours afterwards."""
        if (operation := call.operation) is None:
            return ListReader()
        if call.request.verb in ("DELETE", "PATCH"):  # batch methods delete with PATCH
            self._removals[operation.api_class] += 1
        if call.wants is not Wants.PAGE:
            return ListReader()
        removals = self._removals[operation.api_class]
        if loop := self.notes.loops.get(whole_number(call.page_options.get(LOOP_OPTION)) or 0):
            return ListReader(loop, removals, self.notes.yielded.tobytes())
        return ListReader(self._new_loop(call, operation), removals)

    def _new_loop(self, call: Call, operation: Operation) -> _Loop:
        page = Page(operation, query_fields(call.request), None, None)
        start = None if page.number == operation.first_page is not None else page.asked(operation.page_option)
        loop = _Loop(len(self.notes.loops) + 1, start, self._removals[operation.api_class])
        return self.notes.loops.setdefault(loop.id, loop)


@dataclass(slots=True)
class ListReader:
    """Reads one reply. It carries all that it needs of the execution's state, so it can run in a worker process."""

    loop: _Loop | None = None
    removals: int = 0
    yielded: bytes = b""  # as in ListNotes
    notes: ListNotes = field(default_factory=ListNotes)

    def notice(self, call: Call, response: Response) -> None:
        """For a call that the snippet made itself."""
        if (operation := call.operation) is None or call.request.verb in ("HEAD", "DELETE", "PATCH"):
            return
        if operation.paging:
            page = page_of(call, operation, response, outline(response.body))
            if (following := page.next()) is None:
                self.notes.finished.add(_listing(call, page))
            elif following.certain:
                self.notes.unfinished[_listing(call, page)] = operation.snippet_name
        elif not operation.writes and wire_name(operation, "limit"):
            page = page_of(call, operation, response, outline(response.body))
            self._check_complete(page, len(items_of(page.document) or ()) or None)

    def page(self, call: Call, response: Response, reply: Reply) -> Reply:
        """`{items, next}`, where `next` is the options that get the next page."""
        try:
            document = json.loads(reply.data) if reply.type == "json" else ""
            if call.operation and call.operation.paging is Paging.TIME_WINDOW and value_at(document, "sequence_number"):
                document = [document]  # a stream of one record that was labelled as JSON
            if call.operation is None or (loop := self.loop) is None or (items := items_of(document)) is None:
                raise ValueError("no list")
            page = page_of(call, call.operation, response, document)
            self.notes.loops[loop.id] = loop
            items, position = self._advance(loop, page, items)
            if position is None:
                self.notes.finished.add(_listing(call, page))
            options = None if position is None else _next_options(call, page, position) | {LOOP_OPTION: loop.id}
            result = {"items": _with_included(items, value_at(document, "included")), "next": options}
            return Reply("json", json.dumps(result, allow_nan=False, separators=(",", ":")).encode())
        except (ValueError, RecursionError):
            raise CallError(
                f"The reply of {call.name} is not a list, so fastly.paginate can't go through it.",
                hint="Call the method directly.",
            ) from None

    def _advance(self, loop: _Loop, page: Page, items: list[object]) -> tuple[list[object], str | int | None]:
        """The items that the loop has not yielded yet, and the page to ask for next."""
        keys = [None if key is None else _key(loop.id, key) for key in _identities(page, items)]
        seen = set(keys).intersection(array("Q", self.yielded))
        fresh = [item for item, key in zip(items, keys, strict=True) if key not in seen]
        repeats, number = len(fresh) < len(items), page.number
        if number is not None and self._must_step_back(loop, page, number, repeats=repeats):
            return [], number - 1
        self.notes.yielded.extend(key for key in keys[-REMEMBERED_ITEMS:] if key is not None)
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
        if number is None and _key(following.position) in loop.cursors:
            self._warn(page, "offered a page again, so fastly.paginate stopped. The list may be incomplete.")
            return fresh, None
        loop.cursors.add(_key(following.position))
        loop.guessed = not following.certain
        return fresh, following.position

    def _must_step_back(self, loop: _Loop, page: Page, number: int, *, repeats: bool) -> bool:
        """Removing items moves unread ones onto earlier pages, so go back until a page has one that was yielded."""
        shrank = self.removals > loop.removals or (page.total is not None and page.total < (loop.total or 0))
        loop.removals, loop.total = self.removals, page.total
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
        self.notes.warnings[f"{page.operation.snippet_name} {what}"] = None


def _listing(call: Call, page: Page) -> int:
    """The same for all the pages of one method under one filter."""
    operation = page.operation
    varying = [wire_name(operation, name) for name in (operation.page_option, operation.page_size_option)]
    return _key(call.path, sorted(pair for pair in page.query.items() if pair[0] not in varying))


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
    ids = [value_at(item, "id") or value_at(item, "item_key") for item in items]
    if None not in ids and len(set(map(repr, ids))) == len(ids):
        return [repr((value_at(item, "type"), each)) for item, each in zip(items, ids, strict=True)]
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
        relationships = value_at(pending.pop(), "relationships")
        for relationship in relationships.values() if isinstance(relationships, dict) else ():
            targets = value_at(relationship, "data")
            for key in map(_reference, targets if isinstance(targets, list) else [targets]):
                if key in resources and key not in found:
                    found[key] = resources[key]
                    pending.append(resources[key])
    return found


def _reference(resource: object) -> str:
    return repr((value_at(resource, "type"), value_at(resource, "id")))


def _key(*parts: object) -> int:
    """Unlike `hash`, it is the same in a worker process."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=_KEY_BYTES).digest())
