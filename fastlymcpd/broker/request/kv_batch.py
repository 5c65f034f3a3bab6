"""Writes the body of a KV batch: a JSON object on each line, with its value in Base64.

The API's `value` is not accepted in an item, because nothing tells text that needs encoding from text that has had it:
`test` is valid Base64. An item says which it holds, as `text` or as `base64`.
"""

import base64
import json

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.encoding import json_lines, utf8

# Items are checked one by one on the event loop, so a huge batch would hold up every other caller.
MAX_ITEMS = 10_000
VALUE_FIELDS = ("text", "base64")
OTHER_FIELDS = ("key", "metadata", "time_to_live_sec", "background_fetch")
ITEM_HINT = (
    "Write each item as { key, text }, which is encoded for you, or as { key, base64 } if you have encoded it. "
    "It may also have metadata, time_to_live_sec and background_fetch."
)
LINE_HINT = 'Write each line as {"key": "...", "value": "<Base64>"}, or pass an array of { key, text } instead.'


def kv_batch(name: str, batch: object) -> bytes:
    """`batch` is a list of items, or text that is already in the API's format."""
    if isinstance(batch, list):
        check_item_count(name, len(batch))
        return json_lines(name, [_encoded(f"{name}[{index}]", item) for index, item in enumerate(batch)])
    if not isinstance(batch, str):
        raise CallError(f"`{name}` must be an array of items, or NDJSON text.", hint=ITEM_HINT)
    lines = batch.rstrip().split("\n", MAX_ITEMS)
    check_item_count(name, len(lines))
    for number, line in enumerate(lines, start=1):
        _check_line(f"Line {number} of `{name}`", line)
    return utf8(name, batch)


def check_item_count(name: str, count: int) -> None:
    if not count:
        raise CallError(f"`{name}` needs at least one item.")
    if count > MAX_ITEMS:
        raise CallError(f"`{name}` has over {MAX_ITEMS} items.", hint="Send fewer in each call.")


def _encoded(name: str, item: object) -> dict[str, object]:
    if not isinstance(item, dict) or not _has_key(item):
        raise CallError(f"`{name}` must be an object whose `key` is a string that is not empty.", hint=ITEM_HINT)
    given = {field: value for field, value in item.items() if value is not None}
    if unknown := [field for field in given if field not in VALUE_FIELDS + OTHER_FIELDS]:
        raise CallError(f"`{name}` has the unknown field {shown(unknown[0])}.", hint=ITEM_HINT)
    match [given.pop(field, None) for field in VALUE_FIELDS]:
        case [str(text), None]:
            return given | {"value": base64.b64encode(utf8(f"{name}.text", text)).decode()}
        case [None, str(encoded)] if _is_base64(encoded):
            return given | {"value": encoded}
    raise CallError(
        f"`{name}` needs either `text`, a string, or `base64`, a string in standard Base64 with its padding.",
        hint="To store an object, pass text: JSON.stringify(object).",
    )


def _check_line(subject: str, line: str) -> None:
    try:
        item = json.loads(line)
    except ValueError:
        item = None
    if not isinstance(item, dict) or not _has_key(item):
        raise CallError(f"{subject} is not a JSON object with a `key`.", hint=LINE_HINT)
    if not _is_base64(item.get("value")):
        raise CallError(f"{subject} has no `value` in Base64.", hint=LINE_HINT)


def _has_key(item: dict[str, object]) -> bool:
    return isinstance(item.get("key"), str) and item["key"] != ""


def _is_base64(value: object) -> bool:
    if not isinstance(value, str):
        return False
    try:
        base64.b64decode(value, validate=True)
    except ValueError:
        return False
    return True
