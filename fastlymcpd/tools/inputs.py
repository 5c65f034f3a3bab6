"""The `inputs` argument: data that reaches the snippet as it is, without being written into its code."""

import json
import re
from collections.abc import Mapping

from pydantic import JsonValue

from fastlymcpd.broker.files.echoes import map_strings
from fastlymcpd.broker.files.values import strings_in
from fastlymcpd.broker.request.encoding import json_or_text
from fastlymcpd.shield.shapes import OPENER
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.safety_switches import find_safety_switch

MAX_BYTES = 8_000_000
MAX_DEPTH = 100

# `inputs.name` and `{ name } = inputs` read only the members that the code names. Any other use may read them all.
_NAMED_USE = re.compile(r"\binputs\s*+\??\.|\{[^{}.]*+\}\s*+=\s*+inputs\b")


class BadInputs(Exception):
    def __init__(self, problem: str, hint: str) -> None:
        super().__init__(f"`inputs` {problem}, so nothing ran.")
        self.hint = hint


def inputs_json(given: object) -> str:
    """Empty if there are none. Some clients send an object argument as JSON text. Raises BadInputs."""
    inputs = json_or_text(given)
    if inputs in (None, "", {}):
        return ""
    if not isinstance(inputs, dict):
        raise BadInputs("must be an object", 'Name each value, as in {"vcl": "..."}, and use inputs.vcl in the code.')
    level: list[object] = [inputs]
    for _ in range(MAX_DEPTH):
        level = [inner for each in level for inner in _members(each) if isinstance(inner, dict | list)]
    if level:
        raise BadInputs(f"is nested more than {MAX_DEPTH} levels deep", "Pass a deep document as a string.")
    try:
        text = json.dumps(inputs, allow_nan=False, separators=(",", ":"))
    except ValueError:
        raise BadInputs("holds NaN or an infinite number", "Pass it as a string.") from None
    if len(text) > MAX_BYTES:
        raise BadInputs(f"is over {MAX_BYTES:,} bytes as JSON", "Split the work, or use a file in --input-dir.")
    return text


async def open_wrappers(text: str, shield: Shield | None) -> str:
    """As in code, an encrypted token becomes the token. Raises WrapperError."""
    if shield is None or OPENER not in text:
        return text
    inputs: JsonValue = json.loads(text)
    opened = {each: await shield.open(each, "inputs") for each in set(strings_in(inputs)) if OPENER in each}
    return json.dumps(map_strings(inputs, lambda each: opened.get(each, each)))


def unread_safety_switch(text: str, code: str) -> str | None:
    """A member such as `dry_run` that the code can't be reading, and that would therefore hold nothing back."""
    if not text or re.search(r"\binputs\b", _NAMED_USE.sub("", code)):
        return None
    inputs: Mapping[str, object] = json.loads(text)
    named = set(re.findall(r"[\w$]+", code))
    return find_safety_switch({name: value for name, value in inputs.items() if name not in named})


def _members(container: object) -> list[object]:
    return list(container.values()) if isinstance(container, dict) else container if isinstance(container, list) else []
