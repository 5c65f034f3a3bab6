"""Finds an unknown argument by which a caller meant to hold writes back, such as `dry_run`.

Other unknown arguments are ignored, because clients add their own. Ignoring one of these would make the change that
the caller asked not to make.
"""

import re
from collections.abc import Mapping

MAX_DEPTH = 3
MAX_NAME_CHARS = 60

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Matched against a name's words in lower case, so that `latest` does not count as `test`.
_HOLDS_BACK = (
    r"dry(?: ?run)?|read ?only|what ?if|no ?op|no ?(?:writes?|changes?|act|exec\w*)|preview\w*|simulat\w+|pretend|"
    r"plan(?: ?only)?|check(?: ?(?:only|mode))?|validat(?:e|ion)(?: ?only)?|test(?: ?(?:only|mode|run))?|"
    r"safe(?:ty| ?mode)?|sandbox(?:ed)?|mock(?:ed)?|fake|rehears\w+|diff(?: ?only)?"
)
# These hold back when they are false.
_ALLOWS = r"confirm\w*|approv\w+|commit|apply|for real|do ?it|writes?|mutat\w+|destructive|side effects?"
_SWITCH_NAME = re.compile(rf"\b(?:{_HOLDS_BACK}|{_ALLOWS})\b|^(?:execute|run|live|send)$")
_SWITCH_VALUE = re.compile(_HOLDS_BACK)
_MODE_NAME = re.compile(r"\bmode$")


def find_safety_switch(unknown: Mapping[str, object], depth: int = 0) -> str | None:
    """The name of the first one, also inside an object such as `options`, or given as a `mode`."""
    for name, value in unknown.items():
        words = _words(name)
        if _SWITCH_NAME.search(words):
            return name
        if isinstance(value, str) and _MODE_NAME.search(words) and _SWITCH_VALUE.fullmatch(_words(value)):
            return name
        if isinstance(value, dict) and depth < MAX_DEPTH and (inner := find_safety_switch(value, depth + 1)):
            return inner
    return None


def _words(text: str) -> str:
    return " ".join(_WORD.findall(text[:MAX_NAME_CHARS])).lower()
