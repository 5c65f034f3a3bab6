"""Shows calls as a table or as JSON. Names in the trail are callers' text, so neither form can drive a terminal."""

import json
import re
import tempfile
import textwrap
from collections.abc import Iterable, Iterator
from itertools import chain

from fastlymcpd.audit.calls import CallRecord
from fastlymcpd.audit.gaps import Gap
from fastlymcpd.audit.reader import TrailError
from fastlymcpd.audit.record import format_time

_HEADINGS = ("TIME", "USER", "TOKEN", "SERVICE", "OPERATION", "RESULT", "RESOURCES")
_PLAIN = re.compile(r"[\w.:/@*+-]+", re.ASCII)


def json_lines(calls: Iterable[CallRecord]) -> Iterator[str]:
    """One JSON array, a call at a time."""
    previous = None
    for call in calls:
        yield f"{previous}," if previous else "["
        row = call.model_dump(by_alias=True, exclude_none=True, exclude={"phase"}) | {"ended": call.phase == "end"}
        previous = textwrap.indent(json.dumps(row, indent=2), "  ")
    yield f"{previous}\n]" if previous else "[]"


def table_lines(calls: Iterable[CallRecord]) -> Iterator[str]:
    """The rows wait in a temporary file until the widths of the columns are known. No cell holds a tab."""
    widths = [0] * len(_HEADINGS)
    try:
        with tempfile.TemporaryFile("w+", encoding="ascii") as rows:
            for row in chain([_HEADINGS], map(_row, calls)):
                widths = list(map(max, widths, map(len, row)))
                print("\t".join(row), file=rows)
            rows.seek(0)
            for line in rows:
                yield "  ".join(map(str.ljust, line.removesuffix("\n").split("\t"), widths)).rstrip()
    except OSError as error:
        raise TrailError(f"The table can't be made: {error.strerror}. Set TMPDIR to a directory with room.") from error


def describe_gap(gap: Gap) -> str:
    records = f"record {gap.first}" if gap.first == gap.last else f"records {gap.first} to {gap.last}"
    process = f"instance {_cell(gap.instance)} on {_cell(gap.host)}"
    return f"{records} of {process}, between {format_time(gap.after)} and {format_time(gap.before)}"


def _row(call: CallRecord) -> tuple[str, ...]:
    names = (call.who, call.token_id, call.service_id, call.operation)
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
