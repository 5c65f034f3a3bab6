"""Answers "who changed this?": picks calls out of the trail, and joins each write's two records."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, field_serializer
from pydantic.alias_generators import to_camel

from fastlymcpd.audit.events import ApiCall, RecordsDropped
from fastlymcpd.audit.gaps import Gap, Sequences
from fastlymcpd.audit.reader import TrailError
from fastlymcpd.audit.record import Record, fold_login, format_time

MAX_OTHER_RECORDS = 100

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
    # Release 0.1.0 wrote none of these but the request's id.
    host: str | None = None
    instance: str | None = Field(None, exclude=True)
    seq: int | None = Field(None, exclude=True)
    request_id: str | None = None
    client_request_id: str | None = None
    trace_id: str | None = None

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
    subject: str | None = None
    login: str | None = None
    key: str | None = None
    client_name: str | None = None
    client_version: str | None = None
    operation: str
    verb: str | None = None
    write: bool
    service_id: str | None = None
    resources: dict[str, str]
    decision: str
    rule: str | None = None
    status: int | str | None = None
    duration_ms: int | None = None

    @property
    def who(self) -> str | None:
        """The name that people know best. `is_by` takes it."""
        return (
            self.login
            or (self.subject and f"subject:{self.subject}")
            or (self.key and f"key:{self.key}")
            or self.user_id
        )

    def is_by(self, name: str) -> bool:
        """`name` is bare or `kind:NAME`. A subject may itself hold colons, so both readings are tried."""
        ids = {"user": self.user_id, "token": self.token_id, "subject": self.subject, "key": self.key}
        login = self.login and fold_login(self.login)
        return any(value and name in (value, f"{kind}:{value}") for kind, value in ids.items()) or bool(
            login and fold_login(name) in (login, f"login:{login}")
        )


@dataclass(frozen=True, slots=True)
class Query:
    since: datetime | None = None
    until: datetime | None = None
    writes: bool = False
    service_id: str | None = None
    token_id: str | None = None
    user: str | None = None
    customer_id: str | None = None
    request: str | None = None

    def matches(self, call: CallRecord) -> bool:
        """A write's time is checked later, once its two records have been joined."""
        ids = zip(
            (self.service_id, self.token_id, self.customer_id),
            (call.service_id, call.token_id, call.customer_id),
            strict=True,
        )
        if not call.write and (self.writes or not self.overlaps(call.time, call.time)):
            return False
        if (self.user is not None and not call.is_by(self.user)) or (self.request is not None and not self.names(call)):
            return False
        return all(wanted in (None, actual) for wanted, actual in ids)

    def names(self, record: _Record) -> bool:
        """Whether the record is of the request that was asked for, by the server's id or the client's."""
        return self.request is not None and self.request in (
            record.request_id,
            record.client_request_id,
            record.trace_id,
        )

    def overlaps(self, began: datetime, ended: datetime) -> bool:
        return (self.since is None or ended >= self.since) and (self.until is None or began <= self.until)


@dataclass(slots=True)
class Findings:
    calls: Iterator[CallRecord] = field(default_factory=lambda: iter(()))
    other_records: list[Record] = field(default_factory=list)  # of the request that was asked for, less its calls
    gaps: list[Gap] = field(default_factory=list)
    unreadable_lines: int = 0
    dropped_records: int = 0


@contextmanager
def find_calls(lines: Iterable[bytes], query: Query) -> Iterator[Findings]:
    """The lines may come in any order. The calls come oldest first. Raises TrailError."""
    try:
        # With no name, SQLite uses private temporary files, so it can sort a trail of any size in a few megabytes.
        with closing(sqlite3.connect("")) as database:
            database.execute("CREATE TABLE records (key, time, request_id, call_id, begin_line, end_line)")
            findings = _load(database, lines, query)
            findings.calls = _joined_calls(database.execute(_JOIN_PHASES), query)
            yield findings
    except sqlite3.OperationalError as error:
        raise TrailError(f"The calls can't be sorted: {error}. Set TMPDIR to a directory with room.") from error


def _load(database: sqlite3.Connection, lines: Iterable[bytes], query: Query) -> Findings:
    """Stores the calls that match, and returns all else that it found."""
    findings, sequences = Findings(), Sequences()
    for line in filter(bytes.strip, lines):
        try:
            record = _parse(line)
        except (ValueError, RecursionError):
            findings.unreadable_lines += 1
            continue
        if record.instance is not None and record.seq is not None:
            sequences.add(record.host or "", record.instance, record.seq, record.time)
        if isinstance(record, CallRecord):
            if query.matches(record):
                phases = (line, None) if record.phase == "begin" else (None, line)
                row = (_join_key(record), record.time.timestamp(), record.request_id, record.call_id, *phases)
                database.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", row)
        elif isinstance(record, _DroppedRecord):
            # A loss is reported when the outage ends, which may be after `until`.
            if query.since is None or record.time >= query.since:
                findings.dropped_records += record.count
        elif query.names(record) and query.overlaps(record.time, record.time):
            findings.other_records.append(json.loads(line) | {"time": format_time(record.time)})
            del findings.other_records[:-MAX_OTHER_RECORDS]
    findings.other_records.sort(key=lambda record: str(record["time"]))
    gaps = (gap for gap in sequences.gaps() if query.overlaps(gap.after, gap.before))
    findings.gaps = sorted(gaps, key=lambda gap: gap.after)
    return findings


def _parse(line: bytes) -> _Record:
    match json.loads(line):
        case {"event": ApiCall.event}:
            return CallRecord.model_validate_json(line)
        case {"event": RecordsDropped.event}:
            return _DroppedRecord.model_validate_json(line)
        case {"event": str()}:
            return _Record.model_validate_json(line)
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
