"""The audit log: a bounded queue in front of a thread that alone touches the sink, and so alone can be stuck on it."""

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
PATIENCE_SECONDS = 3.0
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class _Entry:
    record: Record
    written: Future[bool] | None = None


class AuditLog:
    """`patience_seconds` is how long `record` and `close` wait for the sink. The first event starts the thread."""

    def __init__(
        self,
        sink: Sink,
        *,
        clock: Callable[[], float] = time.time,
        max_queued: int = MAX_QUEUED_RECORDS,
        patience_seconds: float = PATIENCE_SECONDS,
    ) -> None:
        self._sink = sink
        self._clock = clock
        self._max_queued = max_queued
        self._patience_seconds = patience_seconds
        self._observers: list[Callable[[Event], None]] = []
        self._writer = threading.Thread(target=self._run, name="audit", daemon=True)
        self._changed = threading.Condition()  # Guards all that follows.
        self._queue: deque[_Entry] = deque()
        self._in_hand = 0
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
        """Has `callback` called, on the emitter's thread, with every event, whether or not it gets written."""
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
        await asyncio.wait([asyncio.wrap_future(written)], timeout=self._patience_seconds)
        if written.done():
            return written.result()
        self._withdraw([entry])
        self._warn("it is not taking records")
        return False

    def reopen(self) -> None:
        """Has the sink opened again before the next record is written."""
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
        self._writer.join(self._patience_seconds)
        with self._changed:
            self._dropped += self._in_hand
            self._withdraw(list(self._queue))
            lost = self._dropped - self._reported
        if lost:
            _log_unless_stuck(f"{lost} audit records were lost, and the audit trail does not say so.")

    def _submit(self, event: Event, written: Future[bool] | None) -> _Entry | None:
        for observer in self._observers:
            try:
                observer(event)
            except Exception as error:
                _log_unless_stuck(f"An observer of {event.event} records failed with {type(error).__name__}.")
        entry = _Entry(to_record(event, self._clock()), written)
        with self._changed:
            if not self._closed and len(self._queue) + self._in_hand < self._max_queued:
                self._queue.append(entry)
                if written is not None or not self._in_outage:  # A failed sink is retried early only for a waiter.
                    self._changed.notify()
                if self._writer.ident is None:
                    with contextlib.suppress(RuntimeError):  # Out of threads: the next event tries again.
                        self._writer.start()
                return entry
            self._dropped += 1
        self._warn("it is closed" if self._closed else "its queue is full")
        return None

    def _withdraw(self, entries: list[_Entry]) -> None:
        with self._changed:
            for entry in entries:
                with contextlib.suppress(ValueError):  # The writer has it.
                    self._queue.remove(entry)
                    self._dropped += 1
                    if entry.written is not None:
                        entry.written.set_result(False)

    def _warn(self, reason: str) -> None:
        with self._changed:
            if self._in_outage:
                return
            self._in_outage = True
            self._changed.notify()
        _log_unless_stuck(f"The audit sink is failing: {reason}. Records may be lost until it recovers.")

    def _run(self) -> None:
        while self._wait_for_work():
            try:
                self._write_next()
                self._report_recovery()
            except OSError as error:
                self._warn(error.strerror or type(error).__name__)
                with self._changed:
                    self._withdraw([entry for entry in self._queue if entry.written is not None])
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
                _log_unless_stuck(f"The audit file can't be reopened, so the old one stays in use: {error.strerror}.")
        return True

    def _write_next(self) -> None:
        with self._changed:
            if not self._queue:
                return
            entry, self._in_hand = self._queue.popleft(), 1
        try:
            self._sink.write(entry.record)
        except OSError:
            with self._changed:
                self._queue.appendleft(entry)
                self._in_hand = 0
            raise
        self._in_hand = 0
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


def _log_unless_stuck(message: str) -> None:
    """stderr may be the very pipe or journal that is stuck, and a warning must not stall its caller either."""
    poller = select.poll()
    poller.register(2, select.POLLOUT)
    if poller.poll(0):
        log.warning("%s", message)
