"""Turns an event into the fields that every sink writes. All text passes through `_clean`."""

import functools
import json
import re
import string
import unicodedata
from collections.abc import Mapping
from datetime import UTC, datetime
from itertools import islice
from typing import TypeAlias

from fastlymcpd.audit.events import Event

MAX_STRING_CHARS = 128
# These fields are lists, sentences or the names that people are found by, and get more room.
MAX_LONG_CHARS = 1024
LONG_FIELDS = ("options", "path", "reason", "subject", "login")
MAX_KEYS = 32
MAX_LEVELS = 3
CUT_MARK = "..."
WITHHELD = "[withheld]"  # stands for a value that could be a secret

Value: TypeAlias = "str | int | dict[str, Value] | None"
Record: TypeAlias = "dict[str, Value]"

# Controls, whatever else some reader takes for the end of a line, and surrogates, which UTF-8 can't carry.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_TOKEN_SYMBOLS = string.ascii_letters + string.digits + "+/-_."
_TOKEN_SIZED_WORD = re.compile(f"[{re.escape(_TOKEN_SYMBOLS)}]{{20}}")
_PLAIN = re.compile(r"[\w.:/@-]+", re.ASCII)
_NOT_IN_SUMMARY = ("event", "time", "host", "instance", "seq")


def to_record(event: Event, unix_time: float, origin: Mapping[str, str] | None = None) -> Record:
    values = vars(event) | dict(origin or {})
    if attribution := values.pop("attribution", None):
        values |= vars(attribution)
    fields = {_camel_case(name): _field(name, value) for name, value in values.items() if value is not None}
    return {"event": event.event, "time": format_time(datetime.fromtimestamp(unix_time, UTC)), **fields}


def fold_login(login: str) -> str:
    """Neither case nor the way that an accent is encoded tells two logins apart."""
    return unicodedata.normalize("NFD", login).casefold()


def summary(record: Record) -> str:
    """The event and its fields as `name=value`, in one line of ASCII."""
    details = [f"{_quoted(name)}={_quoted(value)}" for name, value in record.items() if name not in _NOT_IN_SUMMARY]
    return " ".join([_quoted(record["event"]), *details])


def _quoted(value: Value) -> str:
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else to_json(value)


def format_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def to_json(value: Value) -> str:
    """One line of ASCII."""
    return json.dumps(value, separators=(",", ":"))


@functools.cache
def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _field(name: str, value: object) -> Value:
    return _clean(str(value), MAX_LONG_CHARS) if name in LONG_FIELDS else _value(value, 1)


def _value(value: object, level: int) -> Value:
    if value is None or isinstance(value, int):
        return value
    if isinstance(value, str) or not isinstance(value, Mapping):  # the second test alone is slow
        return _clean(str(value))
    if level >= MAX_LEVELS:
        return CUT_MARK
    return {_clean(str(key)): _value(item, level + 1) for key, item in islice(value.items(), MAX_KEYS)}


def _clean(text: str, max_chars: int = MAX_STRING_CHARS) -> str:
    if len(text) > max_chars:
        kept = text[: max_chars - len(CUT_MARK)]
        # No scanner would recognise a truncated token, so drop the whole word if it could be one.
        word_start = len(kept.rstrip(_TOKEN_SYMBOLS))
        text = (kept[:word_start] if _TOKEN_SIZED_WORD.match(text, word_start) else kept) + CUT_MARK
    return text if text.isprintable() else _UNSAFE.sub("?", text)
