"""The audit log: a bounded queue and one writer thread, so that a blocked sink never blocks the event loop."""

import asyncio
import contextlib
import logging
import select
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from fastlymcpd.audit.events import Event, RecordsDropped
from fastlymcpd.audit.record import Record, to_record
from fastlymcpd.audit.sinks import Sink

MAX_QUEUED_RECORDS = 10_000
SINK_TIMEOUT_SECONDS = 3.0
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    record: Record
    written: Future[bool] | None = None


class AuditLog:
    """`timeout_seconds` is how long `record` and `close` wait for the sink. The first event starts the thread."""

    def __init__(
        self,
        sink: Sink,
        *,
        clock: Callable[[], float] = time.time,
        max_queued: int = MAX_QUEUED_RECORDS,
        timeout_seconds: float = SINK_TIMEOUT_SECONDS,
    ) -> None:
        self._sink = sink
        self._clock = clock
        self._max_queued = max_queued
        self._timeout_seconds = timeout_seconds
        self._observers: list[Callable[[Event], None]] = []
        self._writer = threading.Thread(target=self._run, name="audit", daemon=True)
        self._changed = threading.Condition()  # Guards the attributes below.
        self._queue: deque[_Entry] = deque()
        self._being_written = 0
        self._dropped = 0
        self._reported = 0
        self._in_outage = False
        self._reopen_wanted = False
        self._closed = False

    @property
    def dropped(self) -> int:
        """How many records have been lost since the start."""
        return self._dropped

    @property
    def failing(self) -> bool:
        """True from a failed or overdue write, or a full queue, until the backlog has been written."""
        return self._in_outage

    def observe(self, callback: Callable[[Event], None]) -> None:
        """`callback` will get every event, on the emitter's thread, whether or not the event is written."""
        self._observers.append(callback)

    def emit(self, event: Event) -> None:
        """Never blocks. While the sink fails, the record is held for as long as there is room."""
        self._submit(event, None)

    async def record(self, event: Event) -> bool:
        """True once the sink has the record. After False it is dropped, unless a stuck write of it later ends."""
        written: Future[bool] = Future()
        entry = self._submit(event, written)
        if entry is None:
            return False
        await asyncio.wait([asyncio.wrap_future(written)], timeout=self._timeout_seconds)
        if written.done():
            return written.result()
        self._discard([entry])
        self._start_outage("it is not taking records")
        return False

    def reopen(self) -> None:
        """Asks the writer to reopen the sink before the next record is written."""
        with self._changed:
            self._reopen_wanted = True
            self._changed.notify()

    def close(self) -> None:
        """Writes what is queued, but does not wait for ever on a stuck sink."""
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify()
        if self._writer.ident is None:
            self._sink.close()
            return
        self._writer.join(self._timeout_seconds)
        with self._changed:
            self._dropped += self._being_written
            self._discard(list(self._queue))
            lost = self._dropped - self._reported
        if lost:
            _warn_without_blocking(f"{lost} audit records were lost, and the audit trail does not say so.")

    def _submit(self, event: Event, written: Future[bool] | None) -> _Entry | None:
        for observer in self._observers:
            try:
                observer(event)
            except Exception as error:
                _warn_without_blocking(f"An observer of {event.event} records failed with {type(error).__name__}.")
        entry = _Entry(to_record(event, self._clock()), written)
        with self._changed:
            if not self._closed and len(self._queue) + self._being_written < self._max_queued:
                self._queue.append(entry)
                if written is not None or not self._in_outage:  # In an outage, retry early only if a caller waits.
                    self._changed.notify()
                if self._writer.ident is None:
                    with contextlib.suppress(RuntimeError):  # Out of threads: the next event tries again.
                        self._writer.start()
                return entry
            self._dropped += 1
        self._start_outage("it is closed" if self._closed else "its queue is full")
        return None

    def _discard(self, entries: list[_Entry]) -> None:
        with self._changed:
            for entry in entries:
                with contextlib.suppress(ValueError):  # The writer thread has already taken it.
                    self._queue.remove(entry)
                    self._dropped += 1
                    if entry.written is not None:
                        entry.written.set_result(False)

    def _start_outage(self, reason: str) -> None:
        with self._changed:
            if self._in_outage:
                return
            self._in_outage = True
            self._changed.notify()
        _warn_without_blocking(f"The audit sink is failing: {reason}. Records may be lost until it recovers.")

    def _run(self) -> None:
        while self._wait_for_work():
            try:
                self._write_next()
                self._report_recovery()
            except OSError as error:
                self._start_outage(error.strerror or type(error).__name__)
                with self._changed:
                    self._discard([entry for entry in self._queue if entry.written is not None])
                    if self._closed:
                        break
                    self._changed.wait(RETRY_SECONDS)
        with contextlib.suppress(OSError):
            self._sink.close()

    def _wait_for_work(self) -> bool:
        with self._changed:
            while not (self._queue or self._in_outage):
                if self._closed:
                    return False
                self._changed.wait()
            reopen, self._reopen_wanted = self._reopen_wanted, False
        if reopen:
            try:
                self._sink.reopen()
            except OSError as error:
                _warn_without_blocking(
                    f"The audit file can't be reopened, so the old one stays in use: {error.strerror}."
                )
        return True

    def _write_next(self) -> None:
        with self._changed:
            if not self._queue:
                return
            entry, self._being_written = self._queue.popleft(), 1
        try:
            self._sink.write(entry.record)
        except OSError:
            with self._changed:
                self._queue.appendleft(entry)
                self._being_written = 0
            raise
        self._being_written = 0
        if entry.written is not None:
            entry.written.set_result(True)

    def _report_recovery(self) -> None:
        """Waits for the backlog to clear, so that an outage gets one report, placed after the records that it held."""
        with self._changed:
            if self._queue:
                return
            lost = self._dropped - self._reported
        if lost:
            self._sink.write(to_record(RecordsDropped(count=lost), self._clock()))
        with self._changed:
            self._reported += lost
            self._in_outage = self._dropped > self._reported


def _warn_without_blocking(message: str) -> None:
    """Skips the warning if stderr is not writable: it may be the same pipe or journal as the blocked sink."""
    poller = select.poll()
    poller.register(2, select.POLLOUT)
    if poller.poll(0):
        log.warning("%s", message)
