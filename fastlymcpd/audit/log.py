"""The audit log: numbers each record, and hands it to a writer for each sink."""

import asyncio
import itertools
import secrets
import socket
import threading
import time
from collections.abc import Callable

from fastlymcpd.audit.events import Event, RecordsDropped
from fastlymcpd.audit.record import Record, to_record
from fastlymcpd.audit.sinks import Sink, Stdout, open_sinks
from fastlymcpd.audit.writer import Entry, Writer, warn_without_blocking
from fastlymcpd.config.audit import AuditSettings

MAX_QUEUED_RECORDS = 10_000
SINK_TIMEOUT_SECONDS = 3.0


class AuditLog:
    """`timeout_seconds` is how long `record` and `close` wait for a sink. One sink that fails does not stop another.

    Each log numbers its own records from 1, under a random `instance`. So processes that share a file or the
    journal, such as two listeners during a reload, need no shared counter.
    """

    def __init__(
        self,
        *sinks: Sink,
        clock: Callable[[], float] = time.time,
        max_queued: int = MAX_QUEUED_RECORDS,
        timeout_seconds: float = SINK_TIMEOUT_SECONDS,
    ) -> None:
        self._clock = clock
        self._timeout_seconds = timeout_seconds
        self._observers: list[Callable[[Event], None]] = []
        self._origin = {"host": socket.gethostname(), "instance": secrets.token_hex(8)}
        self._numbers = itertools.count(1)
        self._numbering = threading.Lock()
        self._writers = [Writer(sink, max_queued, self._loss_report) for sink in sinks]

    @property
    def dropped(self) -> int:
        """How many records have been lost since the start, counted for each sink."""
        return sum(writer.dropped for writer in self._writers)

    @property
    def failing(self) -> bool:
        """True from a failed or overdue write, or a full queue, until the backlog has been written."""
        return any(writer.in_outage for writer in self._writers)

    def observe(self, callback: Callable[[Event], None]) -> None:
        """`callback` will get every event, on the emitter's thread, whether or not the event is written."""
        self._observers.append(callback)

    def emit(self, event: Event) -> None:
        """Never blocks. While a sink fails, the record is held for as long as there is room."""
        self._submit(event, awaited=False)

    async def record(self, event: Event) -> bool:
        """True once every sink has the record. One that lacks it drops it, unless a stuck write of it later ends."""
        entries = self._submit(event, awaited=True)
        waits = [asyncio.wrap_future(entry.written) for entry in entries if entry.written]
        await asyncio.wait(waits, timeout=self._timeout_seconds)
        results = [writer.settle(entry) for writer, entry in zip(self._writers, entries, strict=True)]
        return all(results)

    def reopen(self) -> None:
        """Asks the writers to reopen their sinks before the next record is written."""
        for writer in self._writers:
            writer.reopen()

    def close(self) -> None:
        """Writes what is queued, but does not wait for ever on a stuck sink."""
        for writer in self._writers:
            writer.close(self._timeout_seconds)

    def _submit(self, event: Event, *, awaited: bool) -> list[Entry]:
        for observer in self._observers:
            try:
                observer(event)
            except Exception as error:
                warn_without_blocking(f"An observer of {event.event} records failed with {type(error).__name__}.")
        with self._numbering:  # so that each sink gets the records in the order of their numbers
            record = to_record(event, self._clock(), self._origin)
            record["seq"] = next(self._numbers)
            return [writer.submit(record, awaited=awaited) for writer in self._writers]

    def _loss_report(self, count: int) -> Record:
        """It has no number, since only the sink that lost records gets it."""
        return to_record(RecordsDropped(count=count), self._clock(), self._origin)


def open_audit(settings: AuditSettings, stdout: Stdout) -> AuditLog:
    """Raises ConfigError."""
    return AuditLog(*open_sinks(settings, stdout))
