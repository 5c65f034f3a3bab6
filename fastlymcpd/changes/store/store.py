"""The store's interface. Every method raises StoreError when the database can't be used."""

import asyncio
import secrets
from collections.abc import Callable
from contextlib import suppress

from fastlymcpd.changes.model import Change, Status
from fastlymcpd.changes.store import lease
from fastlymcpd.changes.store.controls import ControlSync
from fastlymcpd.changes.store.database import Database
from fastlymcpd.changes.store.errors import NoSuchChange, StoreError
from fastlymcpd.changes.store.lease import Lease
from fastlymcpd.changes.store.pruning import Pruner
from fastlymcpd.changes.store.transactions import Transactions
from fastlymcpd.config.changes import SQLITE, ChangesSettings
from fastlymcpd.incident.controls import Controls


class Store:
    def __init__(self, database: Database, settings: ChangesSettings) -> None:
        self._transactions = Transactions(database, settings)
        self._pruner = Pruner(self._transactions, settings)
        self._shared = settings.store != SQLITE
        self._leases: set[Lease] = set()
        self._lookup: tuple[set[str], asyncio.Task[dict[str, str]]] | None = None

    async def add(self, change: Change) -> None:
        async with self._transactions.begin(write=True) as tables:
            size = await tables.insert(change)
        self._pruner.prune_if_due(size)

    async def get(self, change_id: str) -> Change | None:
        if not _could_be_id(change_id):
            return None
        async with self._transactions.begin(write=False) as tables:
            return await tables.get(change_id)

    async def wrapper_key(self) -> bytes:
        async with self._transactions.begin(write=False) as tables:
            return tables.cipher.wrapper_key

    async def recent(
        self,
        *,
        author: str | None = None,
        customer: str | None = None,
        service: str | None = None,
        since: float | None = None,
        undoes: str | None = None,
        limit: int,
    ) -> list[Change]:
        """Newest first, without steps and diffs. `author` is an `Actor.id`, and `since` is in seconds since 1970."""
        async with self._transactions.begin(write=False) as tables:
            found = await tables.recent(author, customer, service, since, undoes, limit)
        self._pruner.prune_if_due()
        return found

    async def check(self) -> None:
        """Tries the database once, so that a fault is in the log before a caller meets it."""
        with suppress(StoreError):
            await self.reserved_by("")

    async def counts(self) -> dict[Status, int]:
        async with self._transactions.begin(write=False) as tables:
            counts = await tables.counts()
        self._pruner.prune_if_due()
        return counts

    async def update(self, change_id: str, edit: Callable[[Change], None]) -> Change:
        """An atomic read-modify-write. `edit` sees the steps but can't change them, and may raise to abort."""
        if not _could_be_id(change_id):
            raise NoSuchChange
        async with self._transactions.begin(write=True) as tables:
            await tables.lock(change_id)
            await tables.end_lapsed_lease(change_id)  # its holder must not go on with a change stored as interrupted
            return await tables.update(change_id, edit)

    async def lease(self, change_id: str) -> Lease | None:
        """None while someone else holds it. A change that was left running stays interrupted until it is updated."""
        if not _could_be_id(change_id):
            raise NoSuchChange
        holder = secrets.token_hex(16)
        async with self._transactions.begin(write=True) as tables:
            taken = await tables.take_lease(change_id, holder, lease.LEASE_SECONDS)
        return self._hold(change_id, holder) if taken else None

    async def start(self, change: Change) -> Lease:
        """Adds the change as running, with its lease."""
        change.status = Status.RUNNING
        holder = secrets.token_hex(16)
        async with self._transactions.begin(write=True) as tables:
            size = await tables.insert(change)
            await tables.set_lease(change.id, holder, lease.LEASE_SECONDS)
        self._pruner.prune_if_due(size)
        return self._hold(change.id, holder)

    def _hold(self, change_id: str, holder: str) -> Lease:
        held = Lease(self._transactions, self._pruner, change_id, holder)
        self._leases.add(held)
        held.keeper.add_done_callback(lambda _: self._leases.discard(held))
        return held

    async def reserved_by(self, key: str) -> str | None:
        """Look-ups that are waiting for the database share one transaction."""
        if self._lookup is None:
            keys: set[str] = set()
            self._lookup = keys, asyncio.create_task(self._look_up(keys))
        keys, holders = self._lookup
        keys.add(key)
        return (await asyncio.shield(holders)).get(key)

    async def _look_up(self, keys: set[str]) -> dict[str, str]:
        try:
            async with self._transactions.begin(write=False) as tables:
                self._lookup = None
                return await tables.holders(keys)
        finally:
            if self._lookup and self._lookup[0] is keys:
                self._lookup = None

    async def undone(self, original_id: str) -> set[int]:
        """The steps of a change that an undo has claimed."""
        async with self._transactions.begin(write=False) as tables:
            return set(await tables.undone(original_id))

    def control_sync(self, controls: Controls) -> ControlSync:
        return ControlSync(self._transactions, controls, shared=self._shared)

    async def prune(self) -> None:
        """Removes what is past the limits now. The store also does this by itself as it is used."""
        await self._pruner.prune()

    async def close(self) -> None:
        if self._lookup:  # shielded, so it outlives a caller that was cancelled
            self._lookup[1].cancel()
        try:
            await asyncio.gather(*(held.release() for held in self._leases))
            await self._pruner.finish()
        finally:
            await self._transactions.close()


def _could_be_id(text: str) -> bool:
    """An id may be a caller's text, and the drivers refuse a NUL or a lone surrogate."""
    return text.isascii() and text.isprintable()
