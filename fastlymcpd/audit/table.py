"""Shows calls as a table or as JSON. Names in the trail are callers' text, so neither form can drive a terminal."""

import json
import re
from collections.abc import Sequence

from fastlymcpd.audit.calls import CallRecord
from fastlymcpd.audit.record import format_time

_HEADINGS = ("TIME", "USER", "TOKEN", "SERVICE", "OPERATION", "RESULT", "RESOURCES")
_PLAIN = re.compile(r"[\w.:/@*-]+", re.ASCII)


def as_json(calls: Sequence[CallRecord]) -> str:
    rows = [
        call.model_dump(by_alias=True, exclude_none=True, exclude={"phase"}) | {"ended": call.phase == "end"}
        for call in calls
    ]
    return json.dumps(rows, indent=2)


def as_table(calls: Sequence[CallRecord]) -> str:
    rows = [_HEADINGS, *map(_row, calls)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _row(call: CallRecord) -> tuple[str, ...]:
    names = (call.user_id, call.token_id, call.service_id, call.operation)
    resources = [f"{_cell(name)}={_cell(value)}" for name, value in call.resources.items() if name != "service_id"]
    return format_time(call.time), *map(_cell, names), _result(call), " ".join(resources)


def _result(call: CallRecord) -> str:
    if call.phase == "begin":
        return "never ended"
    if call.decision == "refused":
        return f"refused ({_cell(call.rule)})" if call.rule else "refused"
    return _cell(call.status)


def _cell(value: str | int | None) -> str:
    """Anything but a plain word is quoted and escaped to ASCII, so it can't pass for another column either."""
    if value is None:
        return "-"
    return str(value) if _PLAIN.fullmatch(str(value)) else json.dumps(value)
