"""Writes generated/ from Fastly's Python client. The build runs it; by hand: `python -m fastlymcpd.catalog.generate`.

It records what the client says, defects included: corrections belong in overlay/. It imports nothing of fastlymcpd,
because the build environment holds only hatchling and `fastly`. The wheel ships its output with the client's licence;
git ignores it, because the descriptions are Fastly's.
"""

import html
import importlib
import importlib.metadata
import inspect
import json
import pkgutil
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from io import IOBase
from pathlib import Path
from typing import Any

CLIENT_VERSION = "15.0.0"
ORIGINS = {"https://api.fastly.com": "api", "https://rt.fastly.com": "realtime"}
ARRAY_ENCODINGS = {"csv": "commas", "multi": "repeated"}
TYPE_NAMES = {
    str: "String",
    int: "Number",
    float: "Number",
    bool: "Boolean",
    date: "Date",
    datetime: "Date",
    IOBase: "File",
}
DEFAULT_CLAUSE = re.compile(r"\.? ?(?:if omitted )?(?:the server will use the default value of|defaults to(?= \S+$)) ")

Entry = dict[str, Any]


@dataclass(frozen=True)
class Note:
    """What a docstring says of one argument."""

    description: str = ""
    default: str = ""
    required: bool = False


def _classes(package: str) -> Iterator[Any]:
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
        module = importlib.import_module(f"{package}.{found.name}")
        yield next(item for _, item in inspect.getmembers(module, inspect.isclass) if inspect.getmodule(item) is module)


def _prose(text: str) -> str:
    text = re.sub(r"</?(?:a|b|br|code|div|em|i|li|p|span|strong|ul)\b[^>]*>", " ", text.replace("# noqa: E501", ""))
    return " ".join(html.unescape(text).replace('\\"', '"').split())


def _default(literal: str) -> str:
    return {"True": "true", "False": "false", '"null"': ""}.get(literal, literal.removeprefix('"').removesuffix('"'))


def _notes(docstring: str) -> dict[str, Note]:
    notes = {}
    for name, line in re.findall(r"^ {12}(\w+) \(.*?\):(.*)$", docstring, re.MULTILINE):
        text = _prose(line)
        # The client appends, in this order: whether it is optional, its default and its allowed values.
        text = re.sub(r"\.?,? must be one of \[.*", "", text)
        text, *default = DEFAULT_CLAUSE.split(text, maxsplit=1)
        description, optional, _ = text.partition("[optional]")
        # It also adds a full stop, whether or not there is one.
        description = re.sub(r"\.\.$", ".", description.strip().lstrip("."))
        notes[name] = Note(description, _default(*default) if default else "", not optional)
    return notes


def _is_alias(kind: Any) -> bool:
    """The client wraps a named enum or list in a model whose one field, `value`, does not exist on the wire."""
    return isinstance(kind, type) and kind.__base__ is not None and kind.__base__.__name__ == "ModelSimple"


def _type_name(kinds: Any) -> str:
    kinds = [kind for kind in kinds if kind is not type(None)]
    if len(kinds) != 1:
        return "Object"
    [kind] = kinds
    if isinstance(kind, list):
        return f"[{_type_name(kind)}]"
    if isinstance(kind, dict):
        values = _type_name(kind[str])
        return "Object" if values == "Object" else f"{{String: {values}}}"
    if _is_alias(kind):
        return _type_name(kind.openapi_types["value"])
    return TYPE_NAMES.get(kind) or (kind.__name__ if hasattr(kind, "openapi_types") else "Object")


def _value(owner: Any, name: str, note: Note) -> Entry:
    """What parameters and fields have in common."""
    kinds = owner.openapi_types[name]
    allowed = [value for value in owner.allowed_values.get((name,), {}).values() if value is not None]
    entry = {"type": _type_name(kinds), "description": note.description, "allowed_values": allowed}
    inner = kinds[0][0] if isinstance(kinds[0], list) else kinds[0]
    if _is_alias(inner):
        aliased = _value(inner, "value", _notes(inner._from_openapi_data.__doc__)["value"])
        return {key: value or aliased[key] for key, value in entry.items()}
    return entry


def _without_empty(entry: Entry) -> Entry:
    return {key: value for key, value in entry.items() if value}


def _param(endpoint: Any, name: str, note: Note) -> Entry:
    return _without_empty(
        {
            "name": name,
            "wire_name": endpoint.attribute_map.get(name, name),
            "location": endpoint.location_map[name],
            "required": name in endpoint.params_map["required"],
            "default": note.default,
            "encoding": ARRAY_ENCODINGS.get(endpoint.collection_format_map.get(name)),
            **_value(endpoint, name, note),
        }
    )


def _operation(api: Any, endpoint: Any) -> Entry:
    settings, headers = endpoint.settings, endpoint.headers_map
    docstring = getattr(api, settings["operation_id"]).__doc__
    summary, _, description = docstring.partition("This method makes a synchronous")[0].partition("\n")
    notes = _notes(docstring)
    return {
        "api_class": api.__name__,
        "method": re.sub(r"_(.)", lambda match: match[1].upper(), settings["operation_id"]),
        "verb": settings["http_method"],
        "path": settings["endpoint_path"],
        "origin": ORIGINS[settings["servers"][0]["url"]],
        "summary": _prose(summary),
        "description": _prose(description),
        "params": [_param(endpoint, name, notes[name]) for name in endpoint.location_map],
        "return_type": _type_name(settings["response_type"]) if settings["response_type"] else "null",
        "content_type": next(iter(headers["content_type"]), ""),
        "accept": "application/json" if "application/json" in headers["accept"] else next(iter(headers["accept"]), ""),
    }


def _fields(model: Any) -> dict[str, Entry]:
    schemas = model._composed_schemas or {}
    notes = _notes(model._from_openapi_data.__doc__)
    alternatives = [*schemas.get("oneOf", ()), *schemas.get("anyOf", ())]
    fields = {}
    for name in model.openapi_types:
        note = notes.get(name, Note())
        fields[model.attribute_map[name]] = _without_empty(
            {
                "name": model.attribute_map[name],
                "required": note.required and not alternatives,
                "read_only": name in model.read_only_vars,
                **_value(model, name, note),
            }
        )
    for parent in schemas.get("allOf", ()):
        while _is_alias(parent):
            parent = parent.openapi_types["value"][0]
        if hasattr(parent, "openapi_types"):
            for name, field in _fields(parent).items():
                fields[name] = field | fields.get(name, {})
    return fields


def _models() -> dict[str, list[Entry]]:
    models = {model.__name__: model for model in _classes("fastly.model")}
    # Seven models use a name that their module never imports.
    for model in models.values():
        vars(sys.modules[model.__module__]).update(models)
    return {name: list(_fields(model).values()) for name, model in models.items() if not _is_alias(model)}


def _write(path: Path, text: str) -> None:
    """A server that is reading the catalog sees the old file or the new one."""
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def generate(directory: Path) -> None:
    client = next(iter(importlib.metadata.distributions(name="fastly")), None)
    if client is None or client.version != CLIENT_VERSION:
        sys.exit(f"The catalog is generated from Fastly's Python client: pip install fastly=={CLIENT_VERSION}")
    models = _models()
    operations = [
        _operation(api, endpoint)
        for api in _classes("fastly.api")
        for name, endpoint in vars(api()).items()
        if name.endswith("_endpoint")
    ]
    notice = f"The files in this directory are derived from the `fastly` {CLIENT_VERSION} package, whose licence is:"
    directory.mkdir(exist_ok=True)
    _write(directory / "LICENSE", f"{notice}\n\n{client.read_text('licenses/LICENSE')}")
    _write(directory / "models.json", json.dumps(models, separators=(",", ":")))
    _write(directory / "operations.json", json.dumps(operations, separators=(",", ":")))


if __name__ == "__main__":
    generate(Path(__file__).with_name("generated"))
