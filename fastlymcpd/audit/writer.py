"""A bounded queue and a thread for one sink, so that a blocked sink never blocks the event loop."""

import contextlib
import logging
import select
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

from fastlymcpd.audit.record import Record
from fastlymcpd.audit.sinks import Sink

RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    record: Record
    written: Future[bool] | None  # set if a caller waits for it


class Writer:
    """The first record starts the thread. `loss_report` makes the record that says how many were dropped."""

    def __init__(self, sink: Sink, max_queued: int, loss_report: Callable[[int], Record]) -> None:
        self._sink = sink
        self._max_queued = max_queued
        self._loss_report = loss_report
        self._thread = threading.Thread(target=self._run, name="audit", daemon=True)
        self._changed = threading.Condition()  # Guards the attributes below.
        self.dropped = 0
        self.in_outage = False
        self._queue: deque[Entry] = deque()
        self._being_written = 0
        self._reported = 0
        self._reopen_wanted = False
        self._closed = False

    def submit(self, record: Record, *, awaited: bool) -> Entry:
        entry = Entry(record, Future() if awaited else None)
        with self._changed:
            if not self._closed and len(self._queue) + self._being_written < self._max_queued:
                self._queue.append(entry)
                if awaited or not self.in_outage:  # In an outage, retry early only if a caller waits.
                    self._changed.notify()
                if self._thread.ident is None:
                    with contextlib.suppress(RuntimeError):  # Out of threads: the next event tries again.
                        self._thread.start()
                return entry
            self.dropped += 1
        if entry.written is not None:
            entry.written.set_result(False)
        self._start_outage("it is closed" if self._closed else "its queue is full")
        return entry

    def settle(self, entry: Entry) -> bool:
        """Ends the wait for an entry. Returns whether it was written, and drops it if it is still queued."""
        if entry.written is not None and entry.written.done():
            return entry.written.result()
        self._discard([entry])
        self._start_outage("it is not taking records")
        return False

    def reopen(self) -> None:
        with self._changed:
            self._reopen_wanted = True
            self._changed.notify()

    def close(self, timeout_seconds: float) -> None:
        with self._changed:
            if self._closed:
                return
            self._closed = True
            self._changed.notify()
        if self._thread.ident is None:
            self._sink.close()
            return
        self._thread.join(timeout_seconds)
        with self._changed:
            self.dropped += self._being_written
            self._discard(list(self._queue))
            lost = self.dropped - self._reported
        if lost:
            warn_without_blocking(f"{lost} audit records were lost, and the audit trail does not say so.")

    def _discard(self, entries: list[Entry]) -> None:
        with self._changed:
            for entry in entries:
                with contextlib.suppress(ValueError):  # The writer thread has already taken it.
                    self._queue.remove(entry)
                    self.dropped += 1
                    if entry.written is not None:
                        entry.written.set_result(False)

    def _start_outage(self, reason: str) -> None:
        with self._changed:
            if self.in_outage:
                return
            self.in_outage = True
            self._changed.notify()
        warn_without_blocking(f"The audit sink is failing: {reason}. Records may be lost until it recovers.")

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
            while not (self._queue or self.in_outage):
                if self._closed:
                    return False
                self._changed.wait()
            reopen, self._reopen_wanted = self._reopen_wanted, False
        if reopen:
            try:
                self._sink.reopen()
            except OSError as error:
                warn_without_blocking(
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
            lost = self.dropped - self._reported
        if lost:
            self._sink.write(self._loss_report(lost))
        with self._changed:
            self._reported += lost
            self.in_outage = self.dropped > self._reported


def warn_without_blocking(message: str) -> None:
    """Skips the warning if stderr is not writable: it may be the same pipe or journal as the blocked sink."""
    poller = select.poll()
    poller.register(2, select.POLLOUT)
    if poller.poll(0):
        log.warning("%s", message)
