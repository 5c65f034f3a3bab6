"""A snippet that calls an operation, and runs as it stands."""

import json
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.describe import request_fields
from fastlymcpd.catalog.model import Field, Location, Operation, Param
from fastlymcpd.catalog.words import assign, split, words

DATA = Path(__file__).with_name("usage.toml")
MAX_DEPTH = 6
MAX_OPTIONAL_FIELDS = 4  # of a model that has no required or essential field, all are shown up to this many

_PLACEHOLDERS: dict[str, object] = {
    "String": "...",
    "Number": 1,
    "Boolean": True,
    "Date": "2025-01-01T00:00:00Z",
    "File": Path("package.tar.gz"),
}


class Usage:
    def __init__(self, catalog: Catalog) -> None:
        data = tomllib.loads(DATA.read_text(encoding="utf-8"))
        methods = [operation.method for operation in catalog.methods]
        self._catalog = catalog
        self._essentials = assign({key: split(names) for key, names in data["essentials"].items()}, methods)
        self._placeholders: dict[str, object] = data["placeholders"]
        self._values = assign({key: list(values.items()) for key, values in data["values"].items()}, methods)

    def snippet(self, operation: Operation) -> str:
        options = self.options(operation)
        return f"return await {operation.snippet_name}({javascript(options) if options else ''});"

    def options(self, operation: Operation) -> dict[str, object]:
        values = dict(self._values[operation.method])
        essentials = set(self._essentials[operation.method])
        if "create" in words(operation.method):
            essentials.add("name")
        essentials.update(param.name for param in operation.params if param.is_file)
        return {
            param.name: values[param.name] if param.name in values else self._value(param, essentials, MAX_DEPTH)
            for param in operation.params
            if param.required or param.name in values or param.location is Location.BODY or param.name in essentials
        }

    def _value(self, field: Param | Field, essentials: set[str], depth: int) -> object:
        element = field.type.strip("[]")
        value = self._placeholders.get(field.name)
        if field.allowed_values:
            value = value if value in field.allowed_values else field.allowed_values[0]
        elif element in _PLACEHOLDERS:
            value = _PLACEHOLDERS[element] if value is None else value
        else:
            shown = self._shown(request_fields(self._catalog, element), essentials, depth) if depth else []
            value = {inner.name: self._value(inner, essentials, depth - 1) for inner in shown}
        return [value] if field.type.startswith("[") else value

    def _shown(self, fields: Sequence[Field], essentials: set[str], depth: int) -> list[Field]:
        needed = [field for field in fields if field.required or self._holds(field, essentials, depth)]
        if not needed:
            return list(fields if len(fields) <= MAX_OPTIONAL_FIELDS else fields[:1])
        # JSON:API needs its `type`, which has one allowed value.
        return [
            field for field in fields if field in needed or (field.name == "type" and len(field.allowed_values) == 1)
        ]

    def _holds(self, field: Field, essentials: set[str], depth: int) -> bool:
        """Whether the field is essential, or an essential one is below it."""
        inner = request_fields(self._catalog, field.type) if depth else ()
        return field.name in essentials or any(self._holds(each, essentials, depth - 1) for each in inner)


def javascript(value: object) -> str:
    if isinstance(value, dict):
        pairs = (
            f"{key if re.fullmatch(r'[A-Za-z_][0-9A-Za-z_]*', key) else repr(key)}: {javascript(v)}"
            for key, v in value.items()
        )
        return f"{{ {', '.join(pairs)} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(javascript, value))}]"
    if isinstance(value, Path):
        return f"fastly.file({str(value)!r})"
    if isinstance(value, str) and "\\" in value:
        return f"String.raw`{value}`"
    # Single quotes need no escaping inside the JSON of a tool's result.
    return repr(value) if isinstance(value, str) else json.dumps(value)
