"""Applies overlay/*.toml to the generated operations.

The files are applied in the order of their names when the catalog is loaded, so a change needs no rebuild. An entry
that selects nothing is an error. The keys of `set` and `where` are the attributes of the classes in model.py.

[[operation]]        Adds an operation, or with `replaces = true` replaces the client's. It is a GET unless it has a
                     `verb`. Options named in `path` go there and the others in the query, with their types and
                     allowed values enforced. `body` is the option that holds a JSON body, which the API judges.
[[operation.cases]]  When `option` has `value`, removes (`without`) or changes (`set`) other options.
[[method]]           Selects by `methods`, `with_options`, `verb` or `writes_under` (path prefixes). `set` changes the
                     operation, `add` adds form fields, `add_query` adds query options, and `form_of` copies another
                     method's form.
[[option]]           Selects options by `where`, in the methods chosen as above. `set` changes them.
[model]              Adds a model: a list of fields, or { like, without, required } for a variant of another.
[[field]]            Selects by `models` and `where`. `set` changes the fields.
[record], [batch]    What writes make, change and delete; see records.py.
"""

from collections.abc import Iterable
from typing import Any

Entry = dict[str, Any]

TABLES = {"operation", "method", "option", "model", "field", "record", "batch"}
SELECTORS = {"methods", "with_options", "verb", "writes_under"}


class OverlayError(Exception):
    """An entry of the overlay no longer fits the generated catalog."""


def _name(operation: Entry) -> str:
    return f"{operation['api_class']}.{operation['method']}"


def _only(entry: Entry, keys: set[str]) -> None:
    if unknown := entry.keys() - keys:
        raise OverlayError(f"{sorted(unknown)} mean nothing here; use {sorted(keys)}")


def _lookup(operations: dict[str, Entry], name: str) -> Entry:
    if name not in operations:
        raise OverlayError(f"there is no method {name}")
    return operations[name]


def _selected(operations: dict[str, Entry], fix: Entry) -> list[Entry]:
    named = [_lookup(operations, name) for name in fix.get("methods", operations)]
    named = [entry for entry in named if entry["verb"] == fix.get("verb", entry["verb"])]
    if prefixes := tuple(fix.get("writes_under", ())):
        named = [entry for entry in named if entry["verb"] != "GET" and entry["path"].startswith(prefixes)]
    wanted = set(fix.get("with_options", ()))
    selected = [entry for entry in named if not wanted or wanted <= {param["name"] for param in entry["params"]}]
    if not selected:
        raise OverlayError(f"no method is selected by {fix}")
    return selected


def _new_params(entries: Iterable[Entry], **defaults: object) -> list[Entry]:
    return [{"wire_name": entry["name"], "type": "String", **defaults, **entry} for entry in entries]


def _case(params: list[Entry], case: Entry) -> Entry:
    _only(case, {"option", "value", "without", "set"})
    if unknown := {case["option"], *case["without"], *case["set"]} - {param["name"] for param in params}:
        raise OverlayError(f"a case names the unknown options {sorted(unknown)}")
    kept = [param | case["set"].get(param["name"], {}) for param in params if param["name"] not in case["without"]]
    return {"option": case["option"], "value": case["value"], "params": kept}


def _add_operation(operations: dict[str, Entry], entry: Entry) -> None:
    entry = {"origin": "api", "verb": "GET", "return_type": "Object", "accept": "application/json", **entry}
    if entry.pop("replaces", False) != (_name(entry) in operations):
        raise OverlayError(f"{_name(entry)} must have `replaces = true` if the client has it, and only then")
    entry["added"] = _name(entry) not in operations
    entry["description"] = " ".join(entry["description"].split())
    entry["params"] = _new_params(entry.get("params", ()), location="query", strict=True)
    for param in entry["params"]:
        if f"{{{param['name']}}}" in entry["path"]:
            param.update(location="path", required=True)
    if "body" in entry:
        entry["params"] += _new_params([entry.pop("body")], location="body", required=True)
        entry.setdefault("content_type", "application/json")
    entry["cases"] = [_case(entry["params"], case) for case in entry.get("cases", ())]
    operations[_name(entry)] = entry


def _form(operation: Entry) -> list[Entry]:
    return [param for param in operation["params"] if param["location"] == "form"]


def _borrowed_form(lender: Entry, borrower: Entry) -> list[Entry]:
    if _form(borrower) or not _form(lender):
        raise OverlayError(f"{_name(lender)} must have form fields, and {_name(borrower)} none")
    # A form field that clashes with a path option gets the suffix that the client gives to such fields.
    # A default holds for creating a thing, not for updating it.
    taken = {param["name"] for param in borrower["params"]}
    return [
        param | {"name": f"{param['name']}2" if param["name"] in taken else param["name"], "default": ""}
        for param in _form(lender)
    ]


def _fix_method(operations: dict[str, Entry], fix: Entry) -> None:
    _only(fix, SELECTORS | {"set", "form_of", "add", "add_query"})
    for operation in _selected(operations, fix):
        operation.update(fix.get("set", {}))
        if "form_of" in fix:
            operation["params"] += _borrowed_form(_lookup(operations, fix["form_of"]), operation)
        operation["params"] += _new_params(fix.get("add", ()), location="form")
        operation["params"] += _new_params(fix.get("add_query", ()), location="query")
        if len({param["name"] for param in operation["params"]}) < len(operation["params"]):
            raise OverlayError(f"{_name(operation)} already has an option that is added to it")


def _fix_option(operations: dict[str, Entry], fix: Entry) -> None:
    _only(fix, SELECTORS | {"where", "set"})
    found = {
        _name(operation): [param for param in operation["params"] if fix["where"].items() <= param.items()]
        for operation in _selected(operations, fix)
    }
    if not (all if "methods" in fix else any)(found.values()):
        raise OverlayError(f"no option is selected by {fix}")
    for params in found.values():
        for param in params:
            param.update(fix["set"])


def apply_overlay(generated: list[Entry], overlay: Iterable[Entry]) -> list[Entry]:
    """Each file in turn: its new operations, then its fixes to methods, then its fixes to options."""
    operations = {_name(operation): operation for operation in generated}
    for tables in overlay:
        _only(tables, TABLES)
        for table, apply in (("operation", _add_operation), ("method", _fix_method), ("option", _fix_option)):
            for entry in tables.get(table, ()):
                apply(operations, entry)
    return list(operations.values())


def _variant(models: dict[str, list[Entry]], entry: Entry) -> list[Entry]:
    """Another model's fields, as a create or an update takes them."""
    _only(entry, {"like", "without", "required"})
    if entry["like"] not in models:
        raise OverlayError(f"there is no model {entry['like']}")
    fields, without, required = models[entry["like"]], entry.get("without", ()), entry.get("required", ())
    if unknown := {*without, *required} - {field["name"] for field in fields}:
        raise OverlayError(f"{entry['like']} has no fields {sorted(unknown)}")
    return [field | {"required": field["name"] in required} for field in fields if field["name"] not in without]


def _add_model(models: dict[str, list[Entry]], name: str, entry: Entry | list[Entry]) -> None:
    if name in models:
        raise OverlayError(f"there is already a model {name}")
    fields = _variant(models, entry) if isinstance(entry, dict) else entry
    models[name] = [{"type": "String", **field} for field in fields]


def apply_overlay_to_models(models: dict[str, list[Entry]], overlay: Iterable[Entry]) -> dict[str, list[Entry]]:
    for tables in overlay:
        for name, entry in tables.get("model", {}).items():
            _add_model(models, name, entry)
        for fix in tables.get("field", ()):
            _only(fix, {"models", "where", "set"})
            for name in fix["models"]:
                found = [field for field in models.get(name, ()) if fix["where"].items() <= field.items()]
                if not found:
                    raise OverlayError(f"{name} has no field with {fix['where']}")
                for field in found:
                    field.update(fix["set"])
    return models
