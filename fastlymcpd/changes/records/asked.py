"""What a request asks of each record. It is read back from the bytes, so a raw request counts like any other."""

import base64
import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from pydantic import JsonValue

from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import json_or_text
from fastlymcpd.broker.request.fields import is_form, query_fields
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Location, Operation, Param
from fastlymcpd.catalog.records import Action, Batch, RecordKind
from fastlymcpd.catalog.routes import template
from fastlymcpd.changes.model import Values
from fastlymcpd.changes.records.targets import KV_ITEM, Target
from fastlymcpd.changes.records.values import WRITE_ONLY, as_object, flatten, kv_bytes, kv_values

TIME_TO_LIVE = "time_to_live_sec"
_FLAGS = {"1": True, "true": True, "0": False, "false": False}


@dataclass(frozen=True, slots=True)
class Asked:
    action: Action
    target: Target
    values: Values = field(default_factory=dict)
    adds_to: str = ""  # as Batch.adds_to
    joins: str = ""  # "append" or "prepend", for a KV value

    def result(self, record: Values | None) -> Values | None:
        """The values that it leaves in the fields that it sets, given the record as it is."""
        if self.action is Action.DELETE:
            return None
        if record and self.joins:
            old, new = kv_bytes(record), kv_bytes(self.values)
            rest = {name: value for name, value in self.values.items() if name not in ("value", "base64")}
            return kv_values(old + new if self.joins == "append" else new + old, None) | rest
        earlier, added = (record or {}).get(self.adds_to), self.values.get(self.adds_to)
        if isinstance(earlier, list) and isinstance(added, list):
            return self.values | {self.adds_to: earlier + [each for each in added if each not in earlier]}
        return self.values


def asked_by(catalog: Catalog, call: Call) -> list[Asked]:
    """Empty unless the call writes records and its body can be understood."""
    write, operation = catalog.records.write(call.operation), call.operation
    if not write or not operation or call.request.upload:
        return []
    kind = write.kind
    ids = tuple(call.path_values[part.name] for part in template(operation) if isinstance(part, Param))
    try:
        if write.batch:
            return _batch(Target(kind, ids, None), write.batch, call.request.body or b"")
        assert write.action, "only a batch leaves the action to its entries"
        has_key = bool(kind.key) and operation.path.endswith("}")
        target = Target(kind, ids[:-1], ids[-1]) if has_key else Target(kind, ids, None)
        if write.action is Action.DELETE:
            return [Asked(write.action, target)]
        if target.is_kv_item:
            return [_kv_item(target, call)]
        sent = _fields(kind, operation, call)
    except (ValueError, RecursionError):
        return []
    if target.awaits_id and kind.key_is_chosen and sent.get(kind.key):
        target = target.member(sent[kind.key])
    return [Asked(write.action, target, _values(target, sent))]


def _values(target: Target, sent: Values) -> Values:
    """Without the key, which the target has. The newer APIs take a field's name in any case."""
    kind = target.kind
    values: Values = {}
    for given, value in sent.items():
        name = given.lower() if given.lower() in kind.fields or given.lower() in kind.write_only else given
        is_own_key = name in (kind.key, "id") and (not target.key or target.member(value).key == target.key)
        if name in kind.fields or not is_own_key:
            values[name] = WRITE_ONLY if name in kind.write_only and _is_secret(name, value) else value
    return values


def _is_secret(name: str, value: JsonValue) -> bool:
    return isinstance(value, str) and name in ("secret", "key", "api_key", "password")


def _fields(kind: RecordKind, operation: Operation, call: Call) -> Values:
    """Fastly's older API takes a field in the query too. Raises ValueError."""
    request = call.request
    declared = {param.wire_name for param in operation.params if param.location is Location.QUERY}
    pairs = [pair for pair in parse_qsl(request.query, keep_blank_values=True) if pair[0] not in declared]
    if is_form(request):
        pairs = parse_qsl((request.body or b"").decode(), keep_blank_values=True) + pairs
        return _form(operation, pairs)
    return flatten(kind, json.loads(request.body or b"{}")) | _form(operation, pairs)


def _form(operation: Operation, pairs: list[tuple[str, str]]) -> Values:
    params = {param.wire_name: param for param in operation.params if param.location is Location.FORM}
    values: Values = {}
    for wire_name, text in pairs:
        name, bracket, inner = wire_name.removesuffix("]").partition("[")
        if not bracket:
            values[name] = _typed(params.get(name), text)
        elif inner:
            values[name] = as_object(values.get(name)) | {inner: text}
        elif isinstance(listed := values.setdefault(name, []), list):
            listed.append(text)
    return values


def _typed(param: Param | None, text: str) -> JsonValue:
    if param is None:
        return text
    if param.encoding is Encoding.COMMAS and param.type.startswith("["):
        return list(filter(None, text.split(",")))
    if param.encoding is Encoding.JSON_LIST and isinstance(listed := json_or_text(text), list):
        return listed
    if param.type == "Boolean":
        return _FLAGS.get(text, text)
    return int(text) if param.type == "Number" and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text


def _kv_item(target: Target, call: Call) -> Asked:
    headers = {name.lower(): value for name, value in call.request.headers.items()}
    flags = {name for name, text in query_fields(call.request).items() if _FLAGS.get(text)}
    values = kv_values(call.request.body or b"", headers.get("metadata"))
    values |= {TIME_TO_LIVE: headers[TIME_TO_LIVE]} if TIME_TO_LIVE in headers else {}
    joins = next((name for name in ("append", "prepend") if name in flags), "")
    return Asked(Action.CREATE if "add" in flags else Action.UPSERT, target, values, joins=joins)


def _kv_line(collection: Target, line: bytes) -> Asked:
    entry = as_object(json.loads(line))
    values = kv_values(base64.b64decode(str(entry.get("value") or "")), entry.get("metadata"))
    values |= {TIME_TO_LIVE: entry[TIME_TO_LIVE]} if TIME_TO_LIVE in entry else {}
    return Asked(Action.UPSERT, collection.member(entry.get("key", "")), values)


def _batch(collection: Target, batch: Batch, body: bytes) -> list[Asked]:
    """Raises ValueError."""
    kind = collection.kind
    if kind.path == KV_ITEM:
        return [_kv_line(collection, line) for line in body.splitlines() if line.strip()]
    shared = as_object(json.loads(body))
    if not isinstance(entries := shared.pop(batch.member, None), list):
        raise ValueError("no list")
    found = []
    for entry in entries:
        sent = dict(flatten(kind, entry)) if isinstance(entry, dict) else shared | {kind.key: entry}
        # An `op` that is not understood stays among the values, where whoever reads the plan sees it.
        action = batch.action or (Action(str(sent.pop("op"))) if sent.get("op") in list(Action) else Action.UPSERT)
        if kind.key == "prefix" and action is not Action.DELETE:
            action = Action.UPSERT  # a Compute ACL takes "create" and "update" whether or not it has the prefix
        is_new = action is Action.CREATE and not kind.key_is_chosen
        target = collection if is_new else collection.member(sent.get(kind.key, ""))
        found.append(Asked(action, target, _values(target, sent), batch.adds_to))
    return found
