"""When an execution's time runs out."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

# With its pauses, an execution lasts at most this many times its limit.
MAX_STRETCH = 2


class Deadline:
    """The clock can be paused while the server does work of its own that the snippet must wait for."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self.seconds = seconds
        self.passed: asyncio.Future[None] = self._loop.create_future()  # for asyncio.wait; never cancel it
        self._at = self._loop.time() + seconds
        self._latest = self._loop.time() + seconds * MAX_STRETCH
        self._pauses = 0
        self._paused_at = 0.0
        self._timer = self._loop.call_at(self._at, self._expire)

    @property
    def remaining(self) -> float:
        now = self._loop.time()
        return min(self._at - (self._paused_at if self._pauses else now), self._latest - now)

    @contextmanager
    def paused(self) -> Iterator[None]:
        if not self._pauses:
            self._paused_at = self._loop.time()
            self._expire_at(self._latest)
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            if not self._pauses:
                self._at = min(self._at + self._loop.time() - self._paused_at, self._latest)
                self._expire_at(self._at)

    def close(self) -> None:
        self._timer.cancel()

    def _expire_at(self, when: float) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_at(when, self._expire)

    def _expire(self) -> None:
        if not self.passed.done():
            self.passed.set_result(None)
