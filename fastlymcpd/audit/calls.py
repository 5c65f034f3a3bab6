"""Answers "who changed this?": picks calls out of the trail, and joins each write's two records."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, field_serializer
from pydantic.alias_generators import to_camel

from fastlymcpd.audit.events import ApiCall, RecordsDropped
from fastlymcpd.audit.record import format_time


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
    call_id: int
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
    calls: list[CallRecord]
    unreadable_lines: int
    dropped_records: int


def find_calls(lines: Iterable[bytes], query: Query) -> Findings:
    """The lines may come in any order. The calls come oldest first."""
    records = []
    unreadable = dropped = 0
    for line in filter(bytes.strip, lines):
        try:
            record = _parse(line)
        except (ValueError, RecursionError):
            unreadable += 1
            continue
        if isinstance(record, CallRecord) and query.matches(record):
            records.append(record)
        # A loss is reported when the outage ends, which may be after `until`.
        elif isinstance(record, _DroppedRecord) and (query.since is None or record.time >= query.since):
            dropped += record.count
    return Findings(_join_phases(records, query), unreadable, dropped)


def _parse(line: bytes) -> _Record | None:
    match json.loads(line):
        case {"event": ApiCall.event}:
            return CallRecord.model_validate_json(line)
        case {"event": RecordsDropped.event}:
            return _DroppedRecord.model_validate_json(line)
        case {"event": str(), "time": str()}:
            return None
    raise ValueError("not an audit record")


def _join_phases(records: list[CallRecord], query: Query) -> list[CallRecord]:
    records.sort(key=lambda call: call.time)
    begun: defaultdict[tuple[object, ...], deque[CallRecord]] = defaultdict(deque)
    for begin in records:
        if begin.phase == "begin":
            begun[_join_key(begin)].append(begin)
    calls = []
    for end in records:
        if end.phase == "end":
            waiting = begun.get(_join_key(end))
            began = waiting.popleft().time if waiting else end.time
            if query.overlaps(began, end.time):
                calls.append(end.model_copy(update={"time": began}))
    calls += [begin for waiting in begun.values() for begin in waiting if query.overlaps(begin.time, begin.time)]
    return sorted(calls, key=lambda call: (call.time, call.request_id, call.call_id))


def _join_key(call: CallRecord) -> tuple[object, ...]:
    """The executions in one batch share a request id, and each numbers its calls from the start."""
    return call.request_id, call.call_id, call.operation, call.service_id, *call.resources.items()
