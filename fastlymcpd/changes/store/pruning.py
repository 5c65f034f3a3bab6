"""Keeps the store within its limits of age and size, in the background."""

import asyncio
import time
from contextlib import suppress

from fastlymcpd.changes.store.errors import StoreError
from fastlymcpd.changes.store.transactions import Transactions
from fastlymcpd.config.base import MIB
from fastlymcpd.config.changes import ChangesSettings

_INTERVAL_SECONDS = 600


class Pruner:
    """Is due at first, and again after ten minutes or once a twentieth of the size limit has been written."""

    def __init__(self, transactions: Transactions, settings: ChangesSettings) -> None:
        self._transactions = transactions
        self._keep_seconds = settings.keep_days * 86400
        self._slack_bytes = settings.max_mb * MIB // 20
        self._written = 0
        self._next_at = 0.0
        self._task: asyncio.Task[None] | None = None

    def prune_if_due(self, bytes_written: int = 0) -> None:
        self._written += bytes_written
        if self._is_due() and (self._task is None or self._task.done()):
            self._task = asyncio.create_task(self._run())

    def _is_due(self) -> bool:
        return self._written > self._slack_bytes or time.monotonic() >= self._next_at

    async def _run(self) -> None:
        while self._is_due():
            self._written, self._next_at = 0, time.monotonic() + _INTERVAL_SECONDS
            with suppress(StoreError):  # it has been logged
                await self.prune()

    async def prune(self) -> None:
        while True:
            async with self._transactions.begin(write=False) as tables:
                surplus = await tables.surplus(self._keep_seconds)
            if not surplus:
                return
            async with self._transactions.begin(write=True) as tables:
                await tables.remove(surplus)

    async def finish(self) -> None:
        """Waits for a run in progress. Otherwise a short command would never prune."""
        if self._task:
            await self._task
