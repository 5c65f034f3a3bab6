"""The store as `execute` uses it: a write never fails, nor waits long, because the store does."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from fastlymcpd.changes.model import Change, Step
from fastlymcpd.changes.store import Lease, Store, StoreError
from fastlymcpd.changes.summary import summarize

WRITE_PATIENCE_SECONDS = 2.0
CLOSE_PATIENCE_SECONDS = 5.0

T = TypeVar("T")

# The loop holds tasks weakly, and these may outlive their execution.
_running: set[asyncio.Task[Any]] = set()


class Journal:
    """One for each execution. What it stops waiting for goes on in the background."""

    def __init__(self, store: Store, change: Change) -> None:
        self._store = store
        self._change = change
        self._lease: asyncio.Task[Lease] | None = None
        self._saves: set[asyncio.Task[None]] = set()
        self._overdue: asyncio.Task[Any] | None = None
        self.problem = ""  # why the change is not stored whole

    async def reserved_by(self, key: str) -> str | None:
        """None also if the store can't say."""
        return await self._wait(_start(self._reserved_by(key)), WRITE_PATIENCE_SECONDS)

    async def save(self, step: Step) -> None:
        await self._wait(self.save_soon(step), WRITE_PATIENCE_SECONDS)

    def save_soon(self, step: Step) -> asyncio.Task[None]:
        self._lease = self._lease or _start(self._store.start(self._change.model_copy(update={"steps": []})))
        self._saves.add(task := _start(self._save(self._lease, step)))
        task.add_done_callback(self._saves.discard)
        return task

    async def close(self) -> None:
        """Stores the change's status, services and summary as they now are."""
        if self._lease:
            await self._wait(ending := _start(self._end(self._lease)), CLOSE_PATIENCE_SECONDS)
            if not ending.done():
                self.problem = self.problem or "The store of changes is not answering."

    async def _wait(self, task: asyncio.Task[T], seconds: float) -> T | None:
        if not self._overdue or self._overdue.done():
            await asyncio.wait([task], timeout=seconds)
            self._overdue = self._overdue if task.done() else task
        return task.result() if task.done() else None

    async def _reserved_by(self, key: str) -> str | None:
        with suppress(StoreError):
            return await self._store.reserved_by(key)
        return None

    async def _save(self, lease: asyncio.Task[Lease], step: Step) -> None:
        try:
            await (await lease).save([step])
        except StoreError as error:
            self.problem = self.problem or str(error)

    async def _end(self, lease: asyncio.Task[Lease]) -> None:
        change = self._change

        def end(stored: Change) -> None:
            stored.status, stored.services, stored.summary = change.status, change.services, change.summary
            stored.problems = [*change.problems, *filter(None, [self.problem])]

        await asyncio.gather(*self._saves)
        try:
            async with await lease as held:
                change.summary = await asyncio.to_thread(summarize, change)
                await held.update(end)
        except StoreError as error:
            self.problem = self.problem or str(error)


def _start(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    _running.add(task := asyncio.create_task(work))
    task.add_done_callback(_running.discard)
    return task
