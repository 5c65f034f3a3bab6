"""What held writes do to KV values, and what batches do to the items of dictionaries and stores."""

from collections.abc import Sequence

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import BYTES
from fastlymcpd.broker.request.fields import query_fields
from fastlymcpd.catalog.records import Action
from fastlymcpd.changes.held.records import HeldRecords, Unknown, key_of
from fastlymcpd.changes.held.responses import DUPLICATE, NOT_FOUND, empty_response, json_response, timestamp
from fastlymcpd.changes.model import Edit, Values
from fastlymcpd.changes.records.asked import Asked
from fastlymcpd.changes.records.values import kv_bytes

KV_PUT, KV_BATCH = "KvStoreItemApi.kvStoreUpsertItem", "KvStoreItemApi.kvStoreUpsertBatch"
ITEM_BATCHES = ("DictionaryItemApi.bulkUpdateDictionaryItem", "ConfigStoreItemApi.bulkUpdateConfigStoreItem")
ALL_OR_NOTHING = (*ITEM_BATCHES, "AclEntryApi.bulkUpdateAclEntries")


def has_flag(call: Call, name: str) -> bool:
    return query_fields(call.request).get(name) in ("true", "1")


def fails_precondition(call: Call, existing: Response) -> bool:
    """A held value has no generation, and so matches none."""
    wanted = _header(call, "if-generation-match")
    if wanted and existing.status in (200, 404) and wanted != existing.headers.get("generation"):
        return True
    return existing.status == 200 and has_flag(call, "add")


def hold_kv_value(records: HeldRecords, call: Call, existing: Response | None) -> Response:
    value, appends, prepends = call.request.body or b"", has_flag(call, "append"), has_flag(call, "prepend")
    if (appends or prepends) and not (existing and existing.status in (200, 404)):
        records.put(key_of(call), Unknown(call.name))
        return empty_response(200)
    if existing and existing.status == 200:
        value = existing.body + value if appends else value + existing.body if prepends else value
    records.put(key_of(call), _kv_value(value, _header(call, "metadata")))
    return empty_response(200)


def hold_kv_batch(records: HeldRecords, call: Call, batch: Sequence[Asked]) -> Response:
    keys = (*key_of(call)[:-1], "keys")
    for asked in batch:
        records.put((*keys, str(asked.target.key)), _kv_value(kv_bytes(asked.values), asked.values.get("metadata")))
    return json_response({"type": "", "title": "success", "errors": []})


def batch_refusal(batch: Sequence[Asked], edits: Sequence[Edit]) -> Response | None:
    """For the batches that are ALL_OR_NOTHING."""
    for asked, edit in zip(batch, edits, strict=True):
        if not edit.unread and asked.action is Action.CREATE and edit.before is not None:
            return DUPLICATE
        if not edit.unread and asked.action in (Action.UPDATE, Action.DELETE) and edit.before is None:
            return NOT_FOUND
    return None


def hold_item_batch(records: HeldRecords, call: Call, batch: Sequence[Asked]) -> Response:
    parent = (*key_of(call)[:-1], "item")
    shared: Values = {name.removeprefix("config_"): value for name, value in call.path_values.items()}
    shared |= {"created_at": timestamp(), "updated_at": timestamp(), "deleted_at": None}
    for asked in batch:
        item = shared | {"item_key": asked.target.key, "item_value": _text(asked.values.get("item_value"))}
        records.put(
            (*parent, str(asked.target.key)), NOT_FOUND if asked.action is Action.DELETE else json_response(item)
        )
    return json_response({"status": "ok"})


def _text(value: object) -> str:
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _kv_value(value: bytes, metadata: object) -> Response:
    headers = {"content-type": BYTES, "stored-content-length": str(len(value))}
    return Response(200, "OK", headers | ({"metadata": str(metadata)} if metadata else {}), value)


def _header(call: Call, name: str) -> str | None:
    return next((value for key, value in call.request.headers.items() if key.lower() == name), None)
