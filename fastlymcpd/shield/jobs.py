"""Runs the shield's work off the event loop, and shares the time evenly among callers.

A job can cost seconds. So that it delays nobody else, each caller runs one job at a time, and those jobs are scheduled
round-robin. Only the job whose turn it is competes with the event loop for the GIL.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from fastlymcpd.shield.meter import Meter

MAX_CALLERS_AT_ONCE = 64
TURN_SECONDS = 0.01
SLICE_SECONDS = 0.0005
YIELD_SECONDS = 0.00001

_Result = TypeVar("_Result")

_threads = ThreadPoolExecutor(MAX_CALLERS_AT_ONCE, thread_name_prefix="shield")
# A lock lives only while a job holds it or waits for it.
_queues: WeakValueDictionary[str | None, asyncio.Lock] = WeakValueDictionary()
_turn = threading.Lock()
_next_turn = threading.Lock()


async def run_job(caller: str | None, job: Callable[[Meter], _Result]) -> _Result:
    """If this is cancelled, the job stops within SLICE_SECONDS."""
    meter = _YieldingMeter()
    async with _queues.setdefault(caller, asyncio.Lock()):
        try:
            return await asyncio.get_running_loop().run_in_executor(_threads, meter.run, job)
        finally:
            meter.cancelled = True


class _YieldingMeter(Meter):
    def __init__(self) -> None:
        super().__init__()
        self._slice_end = self._turn_end = 0.0
        self.cancelled = False

    def run(self, job: Callable[[Meter], _Result]) -> _Result:
        self._wait_for_turn()
        try:
            return job(self)
        finally:
            _turn.release()

    def step(self) -> None:
        super().step()
        if (now := time.monotonic()) <= self._slice_end:
            return
        if self.cancelled:
            raise CancelledError
        if now > self._turn_end:
            _turn.release()
            self._wait_for_turn()
        # Left alone, a busy thread keeps the GIL for 5 ms after each of the loop's system calls. This hands it back.
        time.sleep(YIELD_SECONDS)
        self._slice_end = time.monotonic() + SLICE_SECONDS

    def _wait_for_turn(self) -> None:
        # A lock is not fair: without the outer one, a job that gave up its turn would take it straight back.
        with _next_turn:
            _turn.acquire()
        self._turn_end = time.monotonic() + TURN_SECONDS
