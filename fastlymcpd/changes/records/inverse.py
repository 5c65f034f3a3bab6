"""The requests that put records back. A read can't be sent back whole, so each has only what its operation takes."""

import base64
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Location, Operation, Param
from fastlymcpd.catalog.records import Action, Batch, RecordKind, body_fields
from fastlymcpd.changes.model import Edit, Values
from fastlymcpd.changes.records.targets import Target, call_to
from fastlymcpd.changes.records.values import kv_bytes, same

MAX_BATCH_BYTES = 4 * 2**20
FREE_TEXT = ("comment", "description")


@dataclass(eq=False, slots=True)
class Reversal:
    """What an undo does to one record."""

    target: Target
    now: Values | None  # the whole record; None if it is to be made again
    wanted: Values | None  # the fields to set; None if it is to be deleted
    edit: Edit  # the latest that it reverses
    steps: list[int] = field(default_factory=list)
    batched: bool = False  # whether a batch made one of those edits

    @property
    def action(self) -> Action:
        return Action.DELETE if self.wanted is None else Action.CREATE if self.now is None else Action.UPDATE

    @property
    def changes(self) -> Values:
        return {name: value for name, value in (self.wanted or {}).items() if not self._has(name, value)}

    @property
    def is_needed(self) -> bool:
        """Edits of one record may have cancelled out."""
        return (self.now is None) != (self.wanted is None) or bool(self.changes)

    def _has(self, name: str, value: JsonValue) -> bool:
        return self.now is not None and same(self.now.get(name), value)


def operation_for(kind: RecordKind, action: Action) -> Operation | None:
    return kind.writes.get(action) or (None if action is Action.DELETE else kind.writes.get(Action.UPSERT))


def batch_for(kind: RecordKind, action: Action) -> Batch | None:
    fitting = (None, action, Action.DELETE if action is Action.DELETE else Action.UPSERT)
    return next((batch for batch in kind.batches if batch.size and batch.action in fitting), None)


def unrestorable(catalog: Catalog, target: Target, values: Values) -> list[str]:
    """The fields that no update can give these values."""
    if not (operation := operation_for(target.kind, Action.UPDATE)) or target.is_kv_item:
        return []
    form, taken = _form_params(operation), _taken(catalog, target.kind, operation)
    return [
        name
        for name, value in values.items()
        if name not in taken or (name in form and not _can_say(form[name], value))
    ]


def single_call(catalog: Catalog, reversal: Reversal) -> Call:
    """Raises CallError."""
    target, kind, action = reversal.target, reversal.target.kind, reversal.action
    if not (operation := operation_for(kind, action)):
        raise CallError(f"Fastly has no method to {action} it.")
    if action is Action.DELETE:
        return call_to(catalog, operation, target.ids, {})
    record = (reversal.now or {}) | reversal.changes
    if target.is_kv_item:
        return call_to(catalog, operation, target.ids, {"body": kv_bytes(record), "metadata": record.get("metadata")})
    if reversal.now is None:
        values: Values = {name: value for name, value in record.items() if value is not None}
        values |= {kind.key: target.key} if kind.key_is_chosen and kind.key and kind.key not in values else {}
    else:
        required = [name for name, each in body_fields(catalog.fields, operation).items() if each.required]
        again = {name: record[name] for name in (*required, *kind.resent, *kind.replaced) if name in record}
        values = again | reversal.changes
    taken = _taken(catalog, kind, operation)
    values = {name: value for name, value in values.items() if name in taken}
    for first, *others in kind.exclusive:
        if values.get(first):
            values = {name: value for name, value in values.items() if name not in others}
    return call_to(catalog, operation, target.ids, _options(operation, reversal, values))


def left_for_update(catalog: Catalog, reversal: Reversal) -> Values:
    """The values of a deleted record that only an update can set."""
    kind = reversal.target.kind
    create, update = operation_for(kind, Action.CREATE), kind.writes.get(Action.UPDATE)
    if reversal.action is not Action.CREATE or not create or not update:
        return {}
    names = _taken(catalog, kind, update) - _taken(catalog, kind, create)
    wanted = reversal.changes.items()
    return {name: value for name, value in wanted if name in names and not same(value, kind.defaults.get(name))}


def in_batches(batch: Batch, reversals: Sequence[Reversal]) -> Iterator[list[Reversal]]:
    chunk: list[Reversal] = []
    size = 0
    for reversal in reversals:
        added = len(str(reversal.wanted)) if reversal.target.is_kv_item else 0
        if chunk and (len(chunk) == batch.size or size + added > MAX_BATCH_BYTES):
            yield chunk
            chunk, size = [], 0
        chunk.append(reversal)
        size += added
    if chunk:
        yield chunk


def batch_call(catalog: Catalog, batch: Batch, reversals: Sequence[Reversal]) -> Call:
    """They are all in one collection. Raises CallError."""
    entries = [_entry(batch, reversal) for reversal in reversals]
    [body] = [param.name for param in batch.operation.params if param.location is Location.BODY]
    options = {body: {batch.member: entries} if batch.member else entries}
    return call_to(catalog, batch.operation, reversals[0].target.parents, options)


def _entry(batch: Batch, reversal: Reversal) -> Values:
    target, kind = reversal.target, reversal.target.kind
    if target.is_kv_item:
        record = (reversal.now or {}) | reversal.changes
        encoded = base64.b64encode(kv_bytes(record)).decode()
        return {"key": target.key, "base64": encoded, "metadata": record.get("metadata")}
    entry: Values = {} if batch.action else {"op": reversal.action.value}
    if kind.key_is_chosen or reversal.now is not None:
        entry[kind.key] = target.key
    return entry | {name: _json_value(reversal, name, value) for name, value in reversal.changes.items()}


def _form_params(operation: Operation) -> dict[str, Param]:
    return {each.wire_name.removesuffix("[]"): each for each in operation.params if each.location is Location.FORM}


def _taken(catalog: Catalog, kind: RecordKind, operation: Operation) -> set[str]:
    """A JSON body also takes the fields that only the overlay knows of."""
    taken = set(body_fields(catalog.fields, operation))
    if kind.is_product or not any(param.location is Location.BODY for param in operation.params):
        return taken
    described = {name for each in kind.writes.values() for name in body_fields(catalog.fields, each)}
    return taken | (set(kind.fields) - described)


def _can_say(param: Param, value: JsonValue) -> bool:
    """A form has no null. An empty string clears text, but nothing is known to clear a number or an object."""
    if param.encoding is Encoding.REPEATED:
        return bool(value)
    return value is not None or bool(param.reset) or param.type in ("String", "Boolean") or param.type.startswith("[")


def _form_value(param: Param, value: JsonValue) -> JsonValue:
    if value is not None or param.reset:
        return value
    return [] if param.type.startswith("[") else False if param.type == "Boolean" else ""


def _json_value(reversal: Reversal, name: str, value: JsonValue) -> JsonValue:
    """A read leaves out some empty values, and an update may take a null to mean "leave it"."""
    present = (reversal.now or {}).get(name)
    if value is not None:
        return value
    if isinstance(present, dict) and "data" in present:
        return {"data": [] if isinstance(present["data"], list) else None}
    return [] if isinstance(present, list) else False if present is True else "" if name in FREE_TEXT else None


def _options(operation: Operation, reversal: Reversal, values: Values) -> dict[str, object]:
    if form := _form_params(operation):
        sayable = {name: value for name, value in values.items() if _can_say(form[name], value)}
        return {form[name].name: _form_value(form[name], value) for name, value in sayable.items()}
    body: Values = {name: _json_value(reversal, name, value) for name, value in values.items()}
    if resource_type := reversal.target.kind.json_api_type:
        related: Values = {name: value for name, value in body.items() if isinstance(value, dict) and "data" in value}
        attributes: Values = {name: value for name, value in body.items() if name not in related}
        resource: Values = {"id": (reversal.now or {}).get("id"), "attributes": attributes, "relationships": related}
        body = {"data": {"type": resource_type, **{name: part for name, part in resource.items() if part}}}
    return {param.name: body for param in operation.params if param.location is Location.BODY}
