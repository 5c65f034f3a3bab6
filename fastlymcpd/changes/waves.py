"""Finds which of a plan's writes were made in parallel.

A snippet that gets each reply at once looks sequential, whatever it does. So the replies to writes that go live are
held back until the snippet has nothing else to do, and then released together. Writes that arrive between two releases
can't have seen each other's replies, and so they are one wave.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

QUIET_SECONDS = 0.025
# While a snippet makes one call at a time, this is only long enough to notice that it has begun to make several.
SEQUENTIAL_SECONDS = 0.002
# A snippet that polls is never quiet. Releasing early is safe: it only makes more waves.
MAX_WAIT_SECONDS = 2.0


class Waves:
    def __init__(self) -> None:
        self._current = 0
        self._outstanding = 0
        self._waiting = 0
        self._parallel = False
        self._released = asyncio.Event()
        self._first_wait = 0.0
        self._timer: asyncio.TimerHandle | None = None

    @contextmanager
    def call(self) -> Iterator[int]:
        """Surrounds each call, and gives the wave in which it arrived."""
        self._outstanding += 1
        self._parallel |= self._outstanding > 1
        self._schedule()
        try:
            yield self._current
        finally:
            self._outstanding -= 1
            self._schedule()

    async def hold_back(self) -> None:
        """Inside `call`, waits for the end of the wave."""
        if not self._waiting:
            self._first_wait = asyncio.get_running_loop().time()
        self._waiting += 1
        self._schedule()
        await self._released.wait()

    def _schedule(self) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._waiting:
            return
        loop = asyncio.get_running_loop()
        when = self._first_wait + MAX_WAIT_SECONDS
        if self._outstanding <= self._waiting:
            when = min(when, loop.time() + (QUIET_SECONDS if self._parallel else SEQUENTIAL_SECONDS))
        self._timer = loop.call_at(when, self._release)

    def _release(self) -> None:
        self._current += 1
        self._parallel = self._outstanding > 1
        self._waiting = 0
        self._released.set()
        self._released = asyncio.Event()
