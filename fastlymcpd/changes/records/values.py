"""A record's fields as one flat object, whatever envelope they came in, and when two values mean the same."""

import base64
import json
from collections.abc import Iterable

from pydantic import JsonValue

from fastlymcpd.catalog.records import RecordKind
from fastlymcpd.changes.model import Edit, Values

WRITE_ONLY = "(write-only)"  # stands for a value that Fastly never shows again
MAX_QUOTED_CHARS = 100

_NAMING_FIELDS = ("name", "fqdn", "login", "domain", "path", "address", "email", "description")


def flatten(kind: RecordKind, document: JsonValue) -> Values:
    """A JSON:API relationship keeps its `{data}`, which tells it from an attribute."""
    if not isinstance(document, dict):
        return {}
    if kind.is_product:
        settings = document.get("configuration", {} if "product" in document else document)
        return {"enabled": True, **as_object(settings)}
    resource = document.get("data", document)
    if not isinstance(resource, dict) or not (kind.json_api_type or "attributes" in resource):
        return document
    related = {name: {"data": as_object(each).get("data")} for name, each in members(resource, "relationships").items()}
    return members(resource, "attributes") | related | ({"id": resource["id"]} if "id" in resource else {})


def kv_values(value: bytes, metadata: JsonValue) -> Values:
    try:
        values: Values = {"value": value.decode()}
    except UnicodeDecodeError:
        values = {"base64": base64.b64encode(value).decode()}
    return values | ({"metadata": metadata} if metadata else {})


def kv_bytes(values: Values) -> bytes:
    encoded = values.get("base64")
    return base64.b64decode(str(encoded)) if encoded else str(values.get("value") or "").encode()


def as_object(value: JsonValue) -> Values:
    return value if isinstance(value, dict) else {}


def as_list(value: JsonValue) -> list[JsonValue]:
    return value if isinstance(value, list) else []


def members(values: Values, name: str) -> Values:
    return as_object(values.get(name))


def canonical(value: JsonValue) -> JsonValue:
    """Fastly gives 80 back as "80", true as "1", and an empty value as null or not at all."""
    if isinstance(value, str):
        return value or None
    if isinstance(value, bool):
        return "1" if value else "0"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if isinstance(value, list):
        return [canonical(each) for each in value] or None
    if isinstance(value, dict):
        inner = {name: canonical(each) for name, each in value.items() if each is not False}
        return {name: each for name, each in inner.items() if each is not None} or None
    return None


def same(one: JsonValue, other: JsonValue) -> bool:
    if (one is False and other is None) or (one is None and other is False):
        return True
    return canonical(one) == canonical(other)


def differing(one: Values, other: Values, names: Iterable[str]) -> list[str]:
    return [name for name in names if not same(one.get(name), other.get(name))]


def kept(kind: RecordKind, record: Values) -> Values:
    """What it takes to make the record again."""
    return {name: record[name] for name in kind.fields if record.get(name) is not None}


def identity(kind: RecordKind, record: Values) -> str:
    """Equal for two records that can't both exist."""
    return json.dumps([canonical(record.get(name)) for name in kind.unique], sort_keys=True)


def label(kind: RecordKind, record: Values, key: str) -> str:
    """What a person would call the record."""
    if kind.is_product:
        return kind.path.split("/")[3]
    if kind.key_is_chosen or not kind.key:
        return key
    parts = [str(value) for name in kind.unique if isinstance(value := record.get(name), str | int) and value != ""]
    if parts:
        return ("/" if "subnet" in kind.unique else " ").join(parts)
    return next((value for name in _NAMING_FIELDS if isinstance(value := record.get(name), str) and value), key)


def quoted(name: str) -> str:
    """Someone else's text, on one line. It is whole or absent, as the shield would not know part of a token."""
    return json.dumps(name) if len(name) <= MAX_QUOTED_CHARS else f"(a name of {len(name)} characters)"


def mention(edit: Edit) -> str:
    return f"{edit.kind} {quoted(edit.name)}" if edit.name else edit.kind
