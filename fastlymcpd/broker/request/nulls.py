"""A null among the form fields of an update resets the field, where the catalog knows how."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import JSON, json_bytes, option_pairs, urlencoded
from fastlymcpd.catalog.model import Encoding, Location, Operation, Param, Reset

MAX_NAMED = 10


@dataclass(frozen=True, slots=True)
class FormField:
    name: str  # as the snippet wrote it
    param: Param | None  # None if a raw request has a field that the operation does not declare
    value: object


def method_fields(operation: Operation, options: Mapping[str, object]) -> list[FormField]:
    fields = []
    for param in operation.params:
        names = [name for name in (param.name, *param.aliases) if name in options]
        if names and param.location is Location.FORM:
            name = next((name for name in names if options[name] is not None), names[0])
            fields.append(FormField(name, param, options[name]))
    return fields


def raw_fields(operation: Operation, body: Mapping[str, object]) -> list[FormField]:
    declared = {param.wire_name: param for param in operation.params if param.location is Location.FORM}
    return [FormField(name, declared.get(name), value) for name, value in body.items()]


def apply_nulls(call: Call, fields: list[FormField]) -> Call:
    """`call` has a form that was built from `fields` with every null left out. Raises CallError."""
    if call.operation is None or call.request.upload or not _is_update(call.operation):
        return call
    resets = {each.param.wire_name: each.param.reset for each in fields if each.param and each.value is None}
    request = call.request
    if Reset.JSON_NULL in resets.values():
        sent = (each for each in fields if each.value is not None or (each.param and each.param.reset))
        body = json_bytes("body", dict(map(_json_member, sent)))
        request = replace(request, headers=request.headers | {"Content-Type": JSON}, body=body)
    elif emptied := [(name, "") for name, reset in resets.items() if reset]:
        request = replace(request, body=b"&".join(filter(None, [request.body, urlencoded(emptied).encode()])))

    if not (left_out := [advice for each in fields for advice in _advice(each)]):
        return replace(call, request=request)
    more = [f"and {len(left_out) - MAX_NAMED} more"] if len(left_out) > MAX_NAMED else []
    how = "; ".join(left_out[:MAX_NAMED] + more)
    if not request.body:
        raise CallError(
            f"{call.name} would change nothing, since null does not reset these fields, so it was not sent.",
            hint=f"Instead: {how}.",
        )
    hint = f"{call.name} left out fields that null does not reset, so they keep their values. Instead: {how}."
    return replace(call, request=request, hint=hint)


def is_empty_update(call: Call) -> bool:
    operation = call.operation
    if operation is None or call.request.body or call.request.upload or not _is_update(operation):
        return False
    return any(param.location is Location.FORM for param in operation.params)


def _is_update(operation: Operation) -> bool:
    return operation.verb in ("PUT", "PATCH") or operation.method.startswith("update")


def _json_member(field: FormField) -> tuple[str, object]:
    """As go-fastly writes it: a number as a number, and all else, flags included, as the text that a form has."""
    param, value = field.param, field.value
    if param is None or isinstance(value, list):
        return param.wire_name if param else field.name, value
    if value is None:
        return param.wire_name, None if param.reset is Reset.JSON_NULL else ""
    if type(value) is int and param.type == "Number":
        return param.wire_name, value
    return option_pairs(param, value)[0]


def _advice(field: FormField) -> list[str]:
    """What to pass in place of each null of this field that is left out."""
    param, name = field.param, shown(field.name)
    if isinstance(field.value, dict) and (param is None or param.encoding is Encoding.BRACKETS):
        return [f"give {shown(key)} in {name} a value" for key, value in field.value.items() if value is None]
    if field.value is not None or (param and param.reset):
        return []
    if param and param.type.startswith("["):
        return [f"pass [] to clear {name}"]
    if param is None or (param.type == "String" and not param.allowed_values):
        return [f'pass "" to clear {name}']
    return [f"pass the value that {name} should have" + (f" (its default is {param.default})" if param.default else "")]
