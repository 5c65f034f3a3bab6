"""Reads records: one by one, or from their list where that takes fewer calls."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.paging import Page, items_of
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import escape
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.catalog.records import RecordKind
from fastlymcpd.changes.model import Edit, Read, Values
from fastlymcpd.changes.records.targets import Target, call_to
from fastlymcpd.changes.records.values import as_object, flatten, identity, kv_values, label
from fastlymcpd.changes.services import document_of

PAGE_SIZE = 100
MAX_PAGES = 1_000
MAX_SINGLE_READS = 3  # of one collection; for more, its list is tried first
MAX_CONCURRENT_READS = 16
MAX_KV_BYTES = 32 * 2**20

_LAST_PAGE = re.compile(r"[?&]page=(\d{1,6})[^<>]*>[^<]*?\brel=\"?last\b")

Listing = dict[str, Values]  # by key


class Unreadable(Exception):
    """The message says why, and quotes nothing of a reply."""


class Missing(Unreadable):
    """The container of a list does not exist."""


class WriteOnly(Unreadable):
    """No token can read it."""


class TooLong(Unreadable):
    def __init__(self, message: str = "its list is too long to read") -> None:
        super().__init__(message)


@dataclass(slots=True)
class ReadCache:
    """The lists that one snippet's batches have read, so that each is read once. `note` keeps them true."""

    listings: dict[Target, Listing] = field(default_factory=dict)
    locks: dict[Target, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    written: dict[Target, Values | None] = field(default_factory=dict)  # None if it was deleted

    @property
    def deleted(self) -> set[str]:
        return {target.path for target, values in self.written.items() if values is None}

    def note(self, catalog: Catalog, edits: Iterable[Edit]) -> None:
        """Call it with the completed edits of every write that succeeded or is held."""
        for edit in edits:
            if not (target := Target.of(catalog, edit)):
                continue
            if target.awaits_id or edit.unread:
                self.listings.pop(target.collection, None)
                self.written.pop(target, None)
            elif edit.after is None or target.is_kv_item:
                self.written[target] = edit.after
            else:
                self.written[target] = (self.written.get(target) or {}) | edit.also_after | edit.after


class Reader:
    """Each record is read once."""

    def __init__(self, catalog: Catalog, read: Read, cache: ReadCache | None = None) -> None:
        self._catalog = catalog
        self._read = read
        self._cache = cache or ReadCache()
        self._records: dict[Target, Values | Unreadable | None] = {}
        self._turns = asyncio.Semaphore(MAX_CONCURRENT_READS)
        self._identities: dict[Target, dict[str, list[tuple[Target, Values]]]] = {}
        self._labels: dict[Target, set[str]] = {}
        self._kv_bytes = 0

    async def fetch(self, targets: Iterable[Target]) -> None:
        """Reads them together, ready for `record`."""
        groups: dict[Target, dict[Target, None]] = defaultdict(dict)
        for target in targets:
            if target not in self._records and not target.awaits_id:
                groups[target.collection][target] = None
        await asyncio.gather(*(self._fetch_group(collection, list(group)) for collection, group in groups.items()))

    async def record(self, target: Target) -> Values | None:
        """None if there is no such record. Raises Unreadable."""
        if target not in self._records:
            await self._fetch_group(target.collection, [target])
        if isinstance(found := self._records[target], Unreadable):
            raise type(found)(*found.args)
        return found

    async def listing(self, collection: Target, max_pages: int = MAX_PAGES) -> Listing:
        """Raises Unreadable."""
        kind, cache = collection.kind, self._cache
        if kind.lister is None:
            raise Unreadable("Fastly has no list of them")
        async with cache.locks[collection]:
            if collection not in cache.listings:
                items = await self.items(kind.lister, collection.parents, {}, max_pages)
                records = [_listed(kind, item) for item in items]
                cache.listings[collection] = {str(record.get(kind.key)): record for record in records}
        return cache.listings[collection]

    async def by_identity(self, collection: Target) -> Mapping[str, list[tuple[Target, Values]]]:
        """The list's records by their unique fields, newest last. Raises Unreadable."""
        if collection not in self._identities:
            listing, index = await self.listing(collection), defaultdict(list)
            for key, record in sorted(listing.items(), key=lambda pair: str(pair[1].get("created_at"))):
                index[identity(collection.kind, record)].append((collection.member(key), record))
            self._identities[collection] = dict(index)
        return self._identities[collection]

    async def labels(self, collection: Target) -> set[str]:
        """What the list's records are called, in lower case and with no final dot. Raises Unreadable."""
        if collection not in self._labels:
            records = (await self.listing(collection)).values()
            self._labels[collection] = {label(collection.kind, each, "").lower().removesuffix(".") for each in records}
        return self._labels[collection]

    async def items(
        self, lister: Operation, ids: tuple[str, ...], options: Mapping[str, object], max_pages: int = MAX_PAGES
    ) -> list[JsonValue]:
        """A whole list. Raises Unreadable."""
        options = {**options, **({lister.page_size_option: PAGE_SIZE} if lister.page_size_option else {})}
        page, items = await self._page(lister, ids, options)
        try:
            return items + await self._later_pages(page, len(items), ids, options, max_pages)
        except Missing:
            raise Unreadable("a page of its list is missing") from None

    async def _later_pages(
        self, page: Page, count: int, ids: tuple[str, ...], options: Mapping[str, object], max_pages: int
    ) -> list[JsonValue]:
        """`page` is the first, and has `count` items."""
        lister = page.operation
        items: list[JsonValue] = []
        if (last := _LAST_PAGE.search(page.link or "")) and lister.first_page == 1:
            if int(last[1]) > max_pages:
                raise TooLong
            asked = [{**options, lister.page_option: number} for number in range(2, int(last[1]) + 1)]
            rest = await asyncio.gather(*(self._page(lister, ids, each) for each in asked), return_exceptions=True)
            for each in rest:
                if isinstance(each, BaseException):
                    raise each
                items += each[1]
            return items
        for _ in range(max_pages):
            following = page.next()
            if following is None or (not following.certain and count < PAGE_SIZE):
                return items
            page, latest = await self._page(lister, ids, {**options, lister.page_option: following.position})
            items += latest
            count = len(latest)
        raise TooLong

    async def contents(self, target: Target, record: Values, besides: Set[str]) -> list[str]:
        """The paths of what else would be deleted with the record. Raises Unreadable, or TooLong if that is a lot."""
        found = []
        service = "/service/" + escape(target.ids[0]) if target.ids else ""
        for place in target.kind.holds:
            own_id = escape(str(record.get("id", target.key)))
            path, _, query = place.format(record=target.path, service=service, id=own_id).partition("?")
            lister, values = self._catalog.match("GET", path)[0]
            ids, filters = tuple(values.values()), dict(parse_qsl(query))
            kind = next((each for each in self._catalog.records.kinds.values() if each.lister is lister), None)
            for item in await self.items(lister, ids, filters, len(besides) // PAGE_SIZE + 2):
                listed = _listed(kind, item) if kind else as_object(item)
                if any(listed.get(name, value) != value for name, value in filters.items()):
                    continue
                if kind is None:
                    found.append(f"{path}/{listed.get('id')}")
                else:
                    found.append(Target(kind, ids, None).member(listed.get(kind.key)).path)
        return [path for path in found if path not in besides]

    async def document(self, operation: Operation, ids: tuple[str, ...], **options: object) -> JsonValue:
        """Raises Unreadable."""
        _, response = await self._send(operation, ids, options)
        return await _document(response)

    async def _fetch_group(self, collection: Target, targets: list[Target]) -> None:
        kind = collection.kind
        if kind.get is None or (kind.batches and len(targets) > MAX_SINGLE_READS):
            try:
                targets = await self._take_from_list(collection, targets)
            except Unreadable as error:
                self._records |= dict.fromkeys(targets, error)
                return
        await asyncio.gather(*map(self._fetch_one, targets))

    async def _take_from_list(self, collection: Target, targets: list[Target]) -> list[Target]:
        """Returns those that still need a read of their own."""
        get, written = collection.kind.get, self._cache.written
        try:
            listing = await self.listing(collection, len(targets) if get else MAX_PAGES)
        except Missing:
            listing = {}
        except TooLong:
            if get:
                return targets
            raise
        unread = []
        for target in targets:
            record = listing.get(str(target.key))
            if target in written:
                values = written[target]
                self._records[target] = None if values is None else (record or {}) | values
            elif record and target.is_kv_item:
                unread.append(target)  # the list has only keys
            else:
                self._records[target] = record
        return unread

    async def _fetch_one(self, target: Target) -> None:
        try:
            self._records[target] = await self._get(target)
        except Missing:
            self._records[target] = None
        except Unreadable as error:
            self._records[target] = error

    async def _get(self, target: Target) -> Values:
        assert target.kind.get, "a kind with no read of its own is taken from its list"
        _, response = await self._send(target.kind.get, target.ids, {})
        if target.is_kv_item:
            self._kv_bytes += len(response.body)
            self._check_size()
            return kv_values(response.body, response.headers.get("metadata"))
        if not isinstance(document := await _document(response), dict):
            raise Unreadable("Fastly's reply is not a record")
        return flatten(target.kind, document)

    def _check_size(self) -> None:
        if self._kv_bytes > MAX_KV_BYTES:
            raise Unreadable(f"the KV values come to more than {MAX_KV_BYTES // 2**20} MiB")

    async def _page(
        self, lister: Operation, ids: tuple[str, ...], options: Mapping[str, object]
    ) -> tuple[Page, list[JsonValue]]:
        call, response = await self._send(lister, ids, options)
        document = await _document(response)
        items: list[JsonValue] | None = items_of(document)  # type: ignore[assignment]
        if items is None:
            raise Unreadable("Fastly's reply is not a list")
        return Page(lister, query_fields(call.request), response.headers.get("link"), document), list(items)

    async def _send(
        self, operation: Operation, ids: tuple[str, ...], options: Mapping[str, object]
    ) -> tuple[Call, Response]:
        try:
            call = call_to(self._catalog, operation, ids, options)
            async with self._turns:
                if operation.accept == "application/octet-stream":
                    self._check_size()
                response = await self._read(call)
        except CallError as error:
            raise Unreadable(str(error).removesuffix(".")) from None
        if response.status == 404 or (response.status == 400 and b"no product on" in response.body):
            raise Missing("it does not exist")
        if response.status == 403 and b"write_only" in response.body:
            raise WriteOnly("the dictionary is write-only")
        if response.status != 200:
            raise Unreadable(f"Fastly answered {operation.name} with HTTP {response.status}")
        return call, response


def _listed(kind: RecordKind, item: JsonValue) -> Values:
    if isinstance(item, dict):
        return flatten(kind, item)
    return {kind.key: item}


async def _document(response: Response) -> JsonValue:
    if (document := await document_of(response)) is None:
        raise Unreadable("Fastly's reply is not JSON")
    return document
