"""Checks an options object against its operation, and says what to write instead."""

from collections.abc import Mapping, Sequence
from itertools import islice

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Encoding, Field, Location, Operation, Param
from fastlymcpd.catalog.suggest import fold, nearest

MAX_FIELD_DEPTH = 3
BODY_NAMES = ("body", "data", "payload", "requestbody", "value")
PAGE_SIZE_NAMES = ("limit", "perpage", "pagesize", "size", "count", "max", "maxresults")
RAW_HINT = "If the API does take it, fastly.request can send it, in `params` or `body`."
VERSION_HINT = (
    "version_id is a version's number. The active one is "
    "(await serviceApi.getServiceDetail({ service_id })).active_version.number; "
    "versionApi.listServiceVersions lists them all."
)

_STRICT_TYPES: Mapping[str, tuple[type, str]] = {
    "String": (str, "a string"),
    "Number": (int, "a whole number"),
    "Boolean": (bool, "true or false"),
    "Object": (dict, "an object"),
}


def _respelt(name: str, params: Sequence[Param]) -> str | None:
    """The option that is this name in another case, as on the wire, or without its `_id`."""
    word = fold(name)
    for fits in (
        lambda param: word == fold(param.name),
        lambda param: word == fold(param.wire_name),
        lambda param: f"{word}id" == fold(param.name),
    ):
        if found := next(filter(fits, params), None):
            return found.name
    return None


def _by_suffix(name: str, params: Sequence[Param]) -> str | None:
    """`name` for `backend_name`, `id` for `store_id`."""
    ending = [param for param in params if param.name.endswith(f"_{name}")]
    # The last in the path is the one that the method is about.
    in_path = [param for param in ending if param.location is Location.PATH]
    return next((param.name for param in in_path[::-1] or ending), None)


def _by_word(name: str, params: Sequence[Param]) -> str | None:
    """`soft` for `fastly_soft_purge`, if no other option has the word."""
    holding = [param.name for param in params if f"_{name}_" in f"_{param.name}_"]
    return holding[0] if len(holding) == 1 else None


def _flattened(name: str, value: object, params: Sequence[Param]) -> list[str]:
    """`filter: { service_id }` for `filter_service_id`."""
    spelt = (
        _respelt(f"{name}_{key}", params) for key in (islice(value, len(params)) if isinstance(value, dict) else ())
    )
    return [right for right in spelt if right]


def _route_to_field(catalog: Catalog, name: str, model: str) -> list[str] | None:
    level: list[tuple[list[str], Field]] = [([], field) for field in catalog.fields(model)]
    for _ in range(MAX_FIELD_DEPTH):
        for parents, field in level:
            if fold(field.name) == fold(name):
                return [*parents, field.name]
        level = [([*up, field.name], inner) for up, field in level for inner in catalog.fields(field.type)]
    return None


def _nested(catalog: Catalog, name: str, params: Sequence[Param]) -> str | None:
    for param in params:
        bare = name.removeprefix(param.name) if param.encoding is Encoding.BRACKETS else name
        if route := _route_to_field(catalog, bare, param.type):
            example = "".join(f"{{ {key}: " for key in [param.name, *route]) + "..." + " }" * (len(route) + 1)
            return f"It goes under the option `{param.name}`: {example}."
    return None


def _advice(
    catalog: Catalog, name: str, operation: Operation, params: Sequence[Param], given: Mapping[str, object]
) -> str:
    unused = [param for param in params if given.get(param.name) is None]
    body = next((param for param in params if param.location is Location.BODY), None)
    if flat := _flattened(name, given[name], params):
        return f"Write `{'`, `'.join(flat)}` directly in the options object, not nested."
    if right := _respelt(name, unused):
        return f"Did you mean `{right}`?"
    if operation.page_size_option and fold(name) in PAGE_SIZE_NAMES:
        return f"Did you mean `{operation.page_size_option}`?"
    if right := _by_suffix(name, [param for param in unused if param.required]):
        return f"Did you mean `{right}`?"
    if nested := _nested(catalog, name, params):
        return nested
    if body and fold(name) in BODY_NAMES:
        return f"The body goes under the option `{body.name}`."
    if operation.writes and any(field.name == name for field in catalog.fields(operation.return_type)):
        return "That is a field of the reply. Pass only the fields to set, not a whole object that you read."
    if right := _by_suffix(name, unused) or _by_word(name, unused) or nearest(name, (param.name for param in unused)):
        return f"Did you mean `{right}`?"
    if isinstance(given[name], dict) and any(param.location is Location.FORM for param in params):
        return "This method takes its fields directly in the options object, not nested."
    return f"Fields of the body go under the option `{body.name}`." if body else ""


def _listing(params: Sequence[Param]) -> str:
    names = [param.name for param in params]
    return f"Its options are: {', '.join(names)}." if names else "It takes no options."


def _check_strictly(subject: str, param: Param, value: object) -> None:
    kind, called = _STRICT_TYPES[param.type]
    if type(value) is not kind and not (kind is int and isinstance(value, float) and value.is_integer()):
        raise CallError(f"`{param.name}` of {subject} must be {called}.")
    if param.allowed_values and value not in param.allowed_values:
        otherwise = "" if param.required else ", or leave it out"
        raise CallError(
            f"`{param.name}` of {subject} does not take that value.",
            hint=f"Use one of: {', '.join(map(str, param.allowed_values))}{otherwise}.",
        )


def _given(param: Param, options: Mapping[str, object]) -> object:
    names = [name for name in (param.name, *param.aliases) if options.get(name) is not None]
    if len(names) > 1:
        raise CallError(f"`{names[0]}` and `{names[1]}` are the same option.", hint=f"Pass only `{param.name}`.")
    value = options[names[0]] if names else param.implied
    return None if param.strict and param.required and value == "" else value


def checked_options(
    catalog: Catalog, operation: Operation, options: Mapping[str, object]
) -> list[tuple[Param, object]]:
    """The options that have a value, in the catalog's order. nulls.py deals with those that are null."""
    subject, params = operation.name, operation.params
    for case in operation.cases:
        if options.get(case.option) == case.value:
            subject, params = f"{operation.name} with {case.option} '{case.value}'", case.params

    known = {name for param in params for name in (param.name, *param.aliases)}
    known |= {param.name for param in operation.params if options.get(param.name) is None}
    for name in options:
        if name not in known:
            hint = f"{_advice(catalog, name, operation, params, options)} {_listing(params)} {RAW_HINT}".lstrip()
            raise CallError(f"{subject} has no option {shown(name)}.", hint=hint)

    values = [(param, _given(param, options)) for param in params]
    if missing := [param.name for param, value in values if param.required and value is None]:
        example = ", ".join(f"{param.name}: ..." for param in params if param.required)
        hint = f"Call {operation.snippet_name}({{ {example} }}). Null counts as missing."
        raise CallError(
            f"{subject} is missing the required option{'s' * (len(missing) > 1)} {', '.join(map(shown, missing))}.",
            hint=f"{hint} {VERSION_HINT}" if missing == ["version_id"] and "service_id" in options else hint,
        )
    for param, value in values:
        if param.strict and value is not None:
            _check_strictly(subject, param, value)
    return [(param, value) for param, value in values if value is not None]
