"""Keeps a few children ready, so that an execution does not wait for Node to start. None is handed out twice."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable

from fastlymcpd.sandbox.child import Child, LaunchError

# Starting Node takes a core for longer than most snippets run, so let the execution that took a child go first.
_REFILL_DELAY_SECONDS = 0.01
# While most of the pool is ready, the refill waits for that execution to end, or this long.
_LAZY_REFILL_SECONDS = 1
_RETRY_SECONDS = 1
_FAILURES_TOLERATED = 2  # in a row; one lost child or spawner should fail no request

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, start: Callable[[], Awaitable[Child]], size: int, max_starting: int) -> None:
        self._start = start
        self._size = size
        self._max_starting = max_starting
        self._loop = asyncio.get_running_loop()
        self._ready: deque[Child] = deque()
        self._starting: set[asyncio.Task[Child]] = set()
        self._waiting: deque[asyncio.Future[Child]] = deque()  # bounded by the admission limits
        self._timer: asyncio.TimerHandle | None = None
        self._failures = 0
        self._closed = False
        self._refill()

    @property
    def ready_children(self) -> int:
        return len(self._ready)

    @property
    def healthy(self) -> bool:
        return self._failures <= _FAILURES_TOLERATED + self._max_starting

    async def take(self) -> Child:
        """The caller must close the child. Raises LaunchError when children can't be started."""
        while self._ready:
            child = self._ready.popleft()
            self._refill_in(_LAZY_REFILL_SECONDS if len(self._ready) > self._size / 2 else _REFILL_DELAY_SECONDS)
            if not (child.exit.done() or child.stdout.at_eof()):
                return child
            child.close()
        waiter = self._loop.create_future()
        self._waiting.append(waiter)
        self._refill()
        try:
            return await waiter  # type: ignore[no-any-return]
        except asyncio.CancelledError:
            if waiter in self._waiting:
                self._waiting.remove(waiter)
            elif not waiter.cancelled() and waiter.exception() is None:
                self._offer(waiter.result())
            raise

    async def close(self) -> None:
        self._closed = True
        self._fail_waiters(LaunchError("the server is stopping"))
        for task in self._starting:
            task.cancel()
        await asyncio.gather(*self._starting, return_exceptions=True)
        while self._ready:
            self._ready.popleft().close()

    def _refill(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        wanted = max(self._size, self._failures > 0) + len(self._waiting) - len(self._ready)
        while not self._closed and len(self._starting) < min(wanted, self._max_starting):
            task = asyncio.ensure_future(self._start())
            self._starting.add(task)
            task.add_done_callback(self._started)

    def _refill_in(self, seconds: float) -> None:
        when = self._loop.time() + seconds
        if self._timer:
            when = min(when, self._timer.when())
            self._timer.cancel()
        self._timer = self._loop.call_at(when, self._refill)

    def _started(self, task: asyncio.Task[Child]) -> None:
        self._starting.discard(task)
        if task.cancelled():
            return
        if error := task.exception():
            self._failed(error)
            return
        if not self.healthy:
            log.warning("Node children start again")
        self._failures = 0
        child = task.result()
        child.exit.add_done_callback(lambda _: self._died(child))
        self._offer(child)
        if self._waiting:
            self._refill()
        elif len(self._ready) + len(self._starting) < self._size:
            self._refill_in(_REFILL_DELAY_SECONDS)

    def _failed(self, error: BaseException) -> None:
        was_healthy = self.healthy
        self._failures += 1
        if self.healthy:
            self._refill()
            return
        if was_healthy:
            log.error("can't start Node children, so executions fail: %s", error)
        self._fail_waiters(error)
        self._refill_in(_RETRY_SECONDS)

    def _fail_waiters(self, error: BaseException) -> None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(LaunchError(str(error)))

    def _offer(self, child: Child) -> None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_result(child)
                return
        if self._closed:
            child.close()
        else:
            self._ready.append(child)

    def _died(self, child: Child) -> None:
        if child in self._ready:
            self._ready.remove(child)
            child.close()
        self._refill_in(_REFILL_DELAY_SECONDS)
