"""Answers "who changed this?": picks calls out of the trail, and joins each write's two records."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_serializer
from pydantic.alias_generators import to_camel

from fastlymcpd.audit.events import ApiCall, RecordsDropped
from fastlymcpd.audit.reader import TrailError
from fastlymcpd.audit.record import format_time

# Among records with the same key, the nth end belongs to the nth begin. Either may be missing.
_JOIN_PHASES = """
    SELECT max(begin_line), max(end_line)
    FROM (SELECT *, row_number() OVER (PARTITION BY key, end_line IS NULL ORDER BY time, rowid) AS nth FROM records)
    GROUP BY key, nth
    ORDER BY coalesce(max(CASE WHEN end_line IS NULL THEN time END), max(time)), request_id, call_id
"""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, alias_generator=to_camel)

    time: AwareDatetime

    @field_serializer("time")
    def _as_written(self, time: datetime) -> str:
        return format_time(time)


class _DroppedRecord(_Record):
    count: int


class CallRecord(_Record):
    """An `api_call` record. Once joined, `time` is when it began, and `phase` is "begin" only if it never ended."""

    request_id: str
    call_id: Annotated[int, Field(ge=0, lt=2**63)]
    phase: Literal["begin", "end"]
    token_id: str | None = None
    user_id: str | None = None
    customer_id: str | None = None
    operation: str
    verb: str | None = None
    write: bool
    service_id: str | None = None
    resources: dict[str, str]
    decision: str
    rule: str | None = None
    status: int | str | None = None
    duration_ms: int | None = None


@dataclass(frozen=True, slots=True)
class Query:
    since: datetime | None = None
    until: datetime | None = None
    writes: bool = False
    service_id: str | None = None
    token_id: str | None = None
    user_id: str | None = None
    customer_id: str | None = None

    def matches(self, call: CallRecord) -> bool:
        """A write's time is checked later, once its two records have been joined."""
        ids = zip(
            (self.service_id, self.token_id, self.user_id, self.customer_id),
            (call.service_id, call.token_id, call.user_id, call.customer_id),
            strict=True,
        )
        if not call.write and (self.writes or not self.overlaps(call.time, call.time)):
            return False
        return all(wanted in (None, actual) for wanted, actual in ids)

    def overlaps(self, began: datetime, ended: datetime) -> bool:
        return (self.since is None or ended >= self.since) and (self.until is None or began <= self.until)


@dataclass(frozen=True, slots=True)
class Findings:
    calls: Iterator[CallRecord]
    unreadable_lines: int
    dropped_records: int


@contextmanager
def find_calls(lines: Iterable[bytes], query: Query) -> Iterator[Findings]:
    """The lines may come in any order. The calls come oldest first. Raises TrailError."""
    try:
        # With no name, SQLite uses private temporary files, so it can sort a trail of any size in a few megabytes.
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE records (key, time, request_id, call_id, begin_line, end_line)")
            unreadable, dropped = _load(database, lines, query)
            yield Findings(_joined_calls(database.execute(_JOIN_PHASES), query), unreadable, dropped)
    except sqlite3.OperationalError as error:
        raise TrailError(f"The calls can't be sorted: {error}. Set TMPDIR to a directory with room.") from error


def _load(database: sqlite3.Connection, lines: Iterable[bytes], query: Query) -> tuple[int, int]:
    """Stores the records that match. Returns the numbers of unreadable lines and of dropped records."""
    unreadable = dropped = 0
    for line in filter(bytes.strip, lines):
        try:
            record = _parse(line)
        except (ValueError, RecursionError):
            unreadable += 1
            continue
        if isinstance(record, CallRecord) and query.matches(record):
            phases = (line, None) if record.phase == "begin" else (None, line)
            row = (_join_key(record), record.time.timestamp(), record.request_id, record.call_id, *phases)
            database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", row)
        # A loss is reported when the outage ends, which may be after `until`.
        elif isinstance(record, _DroppedRecord) and (query.since is None or record.time >= query.since):
            dropped += record.count
    return unreadable, dropped


def _parse(line: bytes) -> _Record | None:
    match json.loads(line):
        case {"event": ApiCall.event}:
            return CallRecord.model_validate_json(line)
        case {"event": RecordsDropped.event}:
            return _DroppedRecord.model_validate_json(line)
        case {"event": str(), "time": str()}:
            return None
    raise ValueError("not an audit record")


def _joined_calls(pairs: Iterable[tuple[bytes | None, bytes | None]], query: Query) -> Iterator[CallRecord]:
    for pair in pairs:
        records = [CallRecord.model_validate_json(line) for line in pair if line]
        first, last = records[0], records[-1]
        if query.overlaps(first.time, last.time):
            yield last if last is first else last.model_copy(update={"time": first.time})


def _join_key(call: CallRecord) -> str:
    """The executions in one batch share a request id, and each numbers its calls from the start."""
    return repr((call.request_id, call.call_id, call.operation, call.service_id, call.resources))
