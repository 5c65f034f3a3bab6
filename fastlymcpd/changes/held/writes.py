"""What one held write does to the records: whether Fastly would refuse it, what it answers and what it leaves."""

from collections.abc import Callable, Sequence

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.records import Action
from fastlymcpd.changes.held import items
from fastlymcpd.changes.held.account import HeldAccount
from fastlymcpd.changes.held.records import Key, Unknown, key_of
from fastlymcpd.changes.held.responses import (
    DUPLICATE,
    NOT_ENABLED,
    NOT_FOUND,
    empty_response,
    json_response,
    record_of,
)
from fastlymcpd.changes.held.shapes import Shaper
from fastlymcpd.changes.model import Edit, Read, Step, Values
from fastlymcpd.changes.records.asked import Asked, asked_by
from fastlymcpd.changes.records.values import as_list, as_object
from fastlymcpd.changes.services import document_of, get_call


class HeldWrite:
    """`look` reads what the write depends on, and changes nothing. `hold` then changes the account."""

    def __init__(self, catalog: Catalog, account: HeldAccount, call: Call, read: Read) -> None:
        self._catalog = catalog
        self._account = account
        self._records = account.records
        self._call = call
        self._read = read
        write = catalog.records.write(call.operation)
        asked = asked_by(catalog, call)
        self._batch = asked if write and write.batch else []
        # What it asks of its one record, if that can be read.
        self._asked = asked[0] if asked and not self._batch and asked[0].target.kind.get else None
        self._existing: Response | None = None  # None if it is not known
        self._renamed: Response | None = None  # what has the new name

    @property
    def existing(self) -> Values | None:
        return None if self._call.name.startswith("KvStoreItemApi.") else record_of(self._existing)

    async def look(self) -> None:
        if not (asked := self._asked) or asked.target.awaits_id:
            return
        self._existing = await self._try(self._path(asked))
        if (renamed := asked.target.named_by(asked.values)) != asked.target:
            self._renamed = await self._try(renamed.path)

    def refusal(self, edits: Sequence[Edit]) -> Response | None:
        """What Fastly would answer, if it is sure to refuse the write."""
        call, existing, asked = self._call, self._existing, self._asked
        if call.operation and self._records.is_below_deleted(key_of(call)):
            return NOT_FOUND
        if call.name in items.ALL_OR_NOTHING:
            return items.batch_refusal(self._batch, edits)
        if not (asked and existing):
            return None
        if asked.target.is_kv_item and items.fails_precondition(call, existing):
            return empty_response(412)
        if asked.action is Action.CREATE:
            return DUPLICATE if existing.status == 200 and asked.target.key else None
        if asked.action is Action.UPSERT or items.has_flag(call, "force"):
            return None
        is_off = (
            asked.target.kind.is_product and asked.action is Action.UPDATE and existing.status == NOT_ENABLED.status
        )
        if is_off or existing is NOT_FOUND or (existing.status == 404 and asked.target.key):
            return existing
        return DUPLICATE if self._renamed and self._renamed.status == 200 else None

    async def hold(self, step: Step, new_marker: Callable[[], str]) -> Response:
        """Gives the made-up reply, and puts its markers in the step."""
        call, key = self._call, key_of(self._call)
        self._records.note_write(key)
        if not call.operation:
            return self._hold_raw(step, new_marker)
        if call.name == items.KV_PUT:
            return items.hold_kv_value(self._records, call, self._existing)
        if call.name == items.KV_BATCH:
            return items.hold_kv_batch(self._records, call, self._batch)
        if call.name in items.ITEM_BATCHES:
            return items.hold_item_batch(self._records, call, self._batch)
        shaper = Shaper(self._catalog, call, call.operation, new_marker)
        reply = shaper.reply(self._asked.target.kind.get if self._asked else None, self.existing)
        step.markers = shaper.markers
        if self._asked:
            self._keep(shaper, self._asked)
        elif call.request.upload:
            self._records.put(key, Unknown(call.name))
        for asked in self._batch:
            if asked.target.key:
                held = NOT_FOUND if asked.action is Action.DELETE else Unknown(call.name)
                self._records.put(self._key(asked.target.path), held)
        await self._follow_up(shaper)
        return reply

    def _path(self, asked: Asked) -> str:
        """A product's switch and its configuration are read apart."""
        return self._call.path if asked.target.kind.is_product else asked.target.path

    def _key(self, path: str) -> Key:
        return key_of(get_call(self._catalog, path))

    async def _try(self, path: str) -> Response | None:
        try:
            return await self._read(get_call(self._catalog, path))
        except CallError:
            return None

    def _keep(self, shaper: Shaper, asked: Asked) -> None:
        target, path = asked.target, self._path(asked)
        if target.awaits_id:
            if not (marker := shaper.given(target.kind.key) or shaper.given("id")):
                return
            path = target.member(marker).path
        if asked.action is Action.DELETE:
            self._records.put(self._key(path), NOT_FOUND)
            return
        if (renamed := target.named_by(asked.values)) != target:
            self._records.put(self._key(path), NOT_FOUND)
            path = renamed.path
        reader = get_call(self._catalog, path).operation
        if reader and (asked.action is Action.CREATE or (self._existing and self._existing.status in (200, 400, 404))):
            self._records.put(self._key(path), json_response(shaper.record(reader, self.existing)))
        else:
            self._records.put(self._key(path), Unknown(self._call.name))

    async def _follow_up(self, shaper: Shaper) -> None:
        """Some writes change a second record too."""
        call, key, made = self._call, key_of(self._call), shaper.given("id")
        method = call.name.partition(".")[2]
        if key[0] == "enabled-products" and call.request.verb == "DELETE":
            self._records.put(key, NOT_ENABLED)
            self._records.put((*key, "configuration"), NOT_ENABLED)
        elif key[0] == "enabled-products" and call.request.verb == "PUT" and (shaper.sent or not self.existing):
            await self._configure_product(key, shaper.sent)
        elif method == "createService" and made:
            self._account.services.add(made, str(shaper.sent.get("name")))
        elif method == "createSnippet" and made and shaper.sent.get("dynamic") in ("1", 1):
            snippet: Values = {"service_id": key[1], "snippet_id": made, "content": shaper.sent.get("content")}
            self._records.put((*key[:2], "snippet", made), json_response(snippet))
        elif method == "setCustomVclMain":
            await self._set_main_vcl(key[:-1])
        elif call.name.startswith("DirectorBackendApi."):
            await self._set_director_backends(key[:-2], key[-1])

    async def _configure_product(self, key: Key, sent: Values) -> None:
        defaults = self._asked.target.kind.defaults if self._asked else {}
        earlier = await self._try(f"{self._call.path}/configuration") if defaults else None
        if not earlier or earlier.status not in (200, NOT_ENABLED.status):
            self._records.put((*key, "configuration"), Unknown(self._call.name))
            return
        record = record_of(earlier) or record_of(self._records.get(key)) or {}
        record["configuration"] = {**defaults, **as_object(record.get("configuration")), **sent}
        self._records.put((*key, "configuration"), json_response(record))

    async def _set_main_vcl(self, main: Key) -> None:
        listing = await self._try(self._call.path.rsplit("/", 2)[0])
        self._records.put(main, Unknown(self._call.name))
        for file in map(as_object, as_list(await document_of(listing) if listing else None)):
            key = (*main[:-1], str(file.get("name")))
            self._records.put(key, json_response(file | {"main": key == main}))

    async def _set_director_backends(self, key: Key, backend: str) -> None:
        director = record_of(await self._try(self._call.path.rsplit("/", 2)[0]))
        if not director or not isinstance(backends := director.get("backends"), list):
            self._records.put(key, Unknown(self._call.name))
            return
        others = [each for each in backends if each != backend]
        director["backends"] = others if self._call.request.verb == "DELETE" else [*others, backend]
        self._records.put(key, json_response(director))

    def _hold_raw(self, step: Step, new_marker: Callable[[], str]) -> Response:
        if self._call.request.verb != "POST":
            self._records.put(key_of(self._call), Unknown(self._call.name))
            return json_response({})
        marker = new_marker()
        step.markers = {marker: ["id"]}
        return json_response({"id": marker})
