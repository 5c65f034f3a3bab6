"""Writes values as the text of queries, forms, headers and JSON bodies, the way Fastly's JavaScript client does.

Errors name the option and never quote its value, which may be a secret that the broker has just opened.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from urllib.parse import quote

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Upload
from fastlymcpd.catalog.model import Encoding, Param

Pairs = list[tuple[str, str]]

FORM = "application/x-www-form-urlencoded"
JSON = "application/json"
BYTES = "application/octet-stream"
NDJSON = "application/x-ndjson"
FILTER_OPERATORS = ("eq", "in", "contains", "ends-with", "gt", "gte", "lt", "lte")
FILTER_HINT = "Write a filter as { field: value }, { field: [a, b] } or { field: { gte: 500 } }."
# A list is written entry by entry on the event loop, so a huge one would hold up every other caller.
MAX_LIST_BYTES = 100_000
BITS = {"true": "1", "false": "0"}


def utf8(name: str, text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise CallError(
            f"`{name}` holds half of a surrogate pair, which has no UTF-8 form.",
            hint="A string was probably cut inside a character. toWellFormed() repairs it.",
        ) from None


def json_bytes(name: str, value: object) -> bytes:
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError):
        raise CallError(
            f"`{name}` can't be written as JSON.", hint="Take out binary data, NaN, Infinity and extreme nesting."
        ) from None
    return utf8(name, text)


def json_lines(name: str, values: Iterable[object]) -> bytes:
    return b"\n".join(json_bytes(name, value) for value in values)


def json_or_text(value: object) -> object:
    """The document that a string holds, if it is JSON. Any other value is returned as it is."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _number_text(number: float) -> str:
    """Number.prototype.toString. Python finds the same digits, but switches to an exponent at other sizes."""
    if number == 0:
        return "0"
    digits = Decimal(repr(number))
    if 1e-6 <= abs(number) < 1e21:
        return f"{digits:f}".removesuffix(".0")
    return f"{digits:e}"


def scalar_text(name: str, value: object) -> str:
    if isinstance(value, str):
        utf8(name, value)
        return value
    if isinstance(value, float) and math.isfinite(value):
        return _number_text(value)
    if isinstance(value, int):
        return json_bytes(name, value).decode()
    hints: dict[type, str] = {
        list: "Pass one value. If the API takes several here, join them into one string.",
        dict: "Pass the field that you mean, such as `.id` or `.number`, and not the whole object.",
        bytes: "Pass text; only the body of a KV item may be binary.",
    }
    raise CallError(f"`{name}` must be a string, a finite number or a boolean.", hint=hints.get(type(value)))


def _text_or_json(name: str, value: object) -> str:
    return json_bytes(name, value).decode() if isinstance(value, dict) else scalar_text(name, value)


def _plain(param: Param, value: object) -> Pairs:
    write = _text_or_json if param.type == "String" else scalar_text
    return [(param.wire_name, write(param.name, value))]


def _bit(param: Param, value: object) -> Pairs:
    text = scalar_text(param.name, value)
    return [(param.wire_name, BITS.get(text, text))]


def _presence(param: Param, value: object) -> Pairs:
    [(_, text)] = _bit(param, value)
    if text not in ("0", "1"):
        raise CallError(f"`{param.name}` must be 1, 0, true or false.")
    return [(param.wire_name, text)] if text == "1" else []


def _items(param: Param, value: object) -> list[str]:
    if isinstance(value, list):
        return [_text_or_json(param.name, item) for item in value]
    items = [item.strip() for item in scalar_text(param.name, value).split(",") if item.strip()]
    if param.required and not items:
        raise CallError(f"`{param.name}` needs at least one entry.")
    return items


def _refuse_separator(name: str, items: Iterable[object], separator: str, called: str) -> None:
    if any(isinstance(item, str) and re.search(separator, item) for item in items):
        raise CallError(f"An entry of `{name}` holds {called}, so the API would read it as two.", hint="Split it.")


def _commas(param: Param, value: object) -> Pairs:
    _refuse_separator(param.name, value if isinstance(value, list) else (), ",", "a comma")
    return [(param.wire_name, ",".join(_items(param, value)))]


def _spaces(param: Param, value: object) -> Pairs:
    if isinstance(value, list):
        _refuse_separator(param.name, value, r"\s", "a space")
        value = " ".join(scalar_text(param.name, item) for item in value)
    return [(param.wire_name, scalar_text(param.name, value))]


def _repeated(param: Param, value: object) -> Pairs:
    return [(param.wire_name, item) for item in _items(param, value)]


def _json_list(param: Param, value: object) -> Pairs:
    if isinstance(written := json_or_text(value), list):
        value = written  # the text is already as it goes on the wire
    items = [scalar_text(param.name, item) for item in (value if isinstance(value, list) else [value])]
    return [(param.wire_name, json_bytes(param.name, items).decode())]


def _is_identifier(name: object) -> bool:
    return isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) is not None


def _brackets(param: Param, value: object) -> Pairs:
    if not isinstance(value, dict) or not all(map(_is_identifier, value)):
        raise CallError(f"`{param.name}` must be an object whose keys are plain names.", hint="inspect lists them.")
    return [
        (f"{param.wire_name}[{key}]", scalar_text(f"{param.name}.{key}", item))
        for key, item in value.items()
        if item is not None
    ]


def _operand(name: str, operator: object, operand: object) -> str:
    if operator not in FILTER_OPERATORS:
        raise CallError(f"`{name}` has an unknown operator.", hint=f"Use one of: {', '.join(FILTER_OPERATORS)}.")
    if not isinstance(operand, list):
        return scalar_text(name, operand)
    if operator != "in" or not operand:
        raise CallError(f"A list in `{name}` needs the operator `in` and at least one entry.", hint=FILTER_HINT)
    _refuse_separator(name, operand, ",", "a comma")
    return ",".join(scalar_text(name, item) for item in operand)


def _filter(param: Param, value: object) -> Pairs:
    if not isinstance(value, dict) or not value or not all(map(_is_identifier, value)):
        raise CallError(f"`{param.name}` needs at least one field, and each must be a plain name.", hint=FILTER_HINT)
    pairs = []
    for field, condition in value.items():
        name, key = f"{param.name}.{field}", f"{param.wire_name}[{field}]"
        operators = {"in": condition} if isinstance(condition, list) else condition
        if operators is None or operators == {}:
            raise CallError(f"`{name}` has no condition.", hint=FILTER_HINT)
        if isinstance(operators, dict):
            pairs += [(f"{key}[{op}]", _operand(name, op, operand)) for op, operand in operators.items()]
        else:
            pairs.append((key, scalar_text(name, condition)))
    return pairs


_WRITERS: Mapping[Encoding, Callable[[Param, object], Pairs]] = {
    Encoding.PLAIN: _plain,
    Encoding.BIT: _bit,
    Encoding.PRESENCE: _presence,
    Encoding.COMMAS: _commas,
    Encoding.SPACES: _spaces,
    Encoding.REPEATED: _repeated,
    Encoding.JSON_LIST: _json_list,
    Encoding.BRACKETS: _brackets,
    Encoding.FILTER: _filter,
}


def option_pairs(param: Param, value: object) -> Pairs:
    """The names and values, not yet percent-encoded, that one query, form or header option becomes."""
    if param.encoding is not Encoding.PLAIN and len(json_bytes(param.name, value)) > MAX_LIST_BYTES:
        raise CallError(f"`{param.name}` is over {MAX_LIST_BYTES} bytes.", hint="Send less in each call.")
    return _WRITERS[param.encoding](param, value)


def multipart_boundary(upload: Upload) -> str:
    """No file holds its own digest."""
    return upload["file"]["sha256"]


def escape(text: str) -> str:
    return quote(text, safe="!()*")


def urlencoded(pairs: Pairs) -> str:
    return "&".join(f"{escape(name)}={escape(value)}" for name, value in pairs)
