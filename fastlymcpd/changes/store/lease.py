"""The sole right to apply a change. Each write through it checks, in its own transaction, that it is still held."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Self

from fastlymcpd.changes.model import Change, Step
from fastlymcpd.changes.store.errors import LeaseLost, StoreError
from fastlymcpd.changes.store.pruning import Pruner
from fastlymcpd.changes.store.tables import Tables
from fastlymcpd.changes.store.transactions import Transactions

LEASE_SECONDS = 6.0


@dataclass(slots=True)
class _Batch:
    """Steps that will share a commit."""

    steps: dict[int, Step] = field(default_factory=dict)
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    error: Exception | None = None


class Lease:
    """Renews itself from when it is taken until it is released, which leaving `async with` does."""

    def __init__(self, transactions: Transactions, pruner: Pruner, change_id: str, holder: str) -> None:
        self.change_id = change_id
        self._transactions = transactions
        self._pruner = pruner
        self._holder = holder
        self._batch: _Batch | None = None
        self._saver: asyncio.Task[None] | None = None
        self._released = asyncio.Event()
        self.keeper = asyncio.create_task(self._keep())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.release()

    async def release(self) -> None:
        """Never raises StoreError: a lease that can't be released lapses."""
        self._released.set()
        await asyncio.shield(self.keeper)

    async def _keep(self) -> None:
        while not self._released.is_set():
            try:
                await asyncio.wait_for(self._released.wait(), LEASE_SECONDS / 4)
            except TimeoutError:
                with suppress(StoreError):
                    async with self._fenced():
                        pass
        if self._saver:
            await self._saver
        with suppress(StoreError):
            async with self._fenced() as tables:
                await tables.set_lease(self.change_id, None, -1)

    @asynccontextmanager
    async def _fenced(self) -> AsyncIterator[Tables]:
        if self.keeper.done():
            raise LeaseLost(self.change_id)
        async with self._transactions.begin(write=True) as tables:
            await tables.renew_lease(self.change_id, self._holder, LEASE_SECONDS)
            yield tables

    async def save(self, steps: Iterable[Step]) -> None:
        """Returns once the steps are durable. Saves that arrive during a commit share the next one."""
        batch = self._batch = self._batch or _Batch()
        batch.steps.update((step.index, step) for step in steps)
        if self._saver is None or self._saver.done():
            # Use a separate task, so that cancelling one caller does not cancel the others' commit.
            self._saver = asyncio.create_task(self._save_batches())
        await batch.ended.wait()
        if batch.error:
            raise batch.error

    async def _save_batches(self) -> None:
        while batch := self._batch:
            self._batch = None
            batch.error = LeaseLost(self.change_id)  # stands if this task is cancelled
            try:
                async with self._fenced() as tables:
                    size = await tables.save(self.change_id, list(batch.steps.values()))
                batch.error = None
                self._pruner.prune_if_due(size)
            except Exception as error:
                batch.error = error
            finally:
                batch.ended.set()

    async def update(self, edit: Callable[[Change], None]) -> Change:
        async with self._fenced() as tables:
            return await tables.update(self.change_id, edit)

    async def reserve(self, keys: Sequence[str]) -> str | None:
        """Reserves all the keys, or else none and gives the id of a change that holds one."""
        async with self._fenced() as tables:
            return await tables.reserve(self.change_id, keys)

    async def unreserve(self, keys: Sequence[str]) -> None:
        async with self._fenced() as tables:
            await tables.unreserve(self.change_id, keys)

    async def claim_undo(self, original_id: str, steps: Sequence[int]) -> bool:
        """Claims all the steps for this change to undo, or none if another change has claimed one."""
        async with self._fenced() as tables:
            return await tables.claim_undo(self.change_id, original_id, steps)

    async def release_undo(self, original_id: str, steps: Sequence[int]) -> None:
        async with self._fenced() as tables:
            await tables.release_undo(self.change_id, original_id, steps)
