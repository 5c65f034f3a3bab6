"""Exchanges freezes and blocks with the store, so that they reach every replica. Its table only ever grows."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastlymcpd.changes.store.errors import StoreError
from fastlymcpd.changes.store.tables import Tables
from fastlymcpd.changes.store.transactions import Transactions
from fastlymcpd.incident.control import LIFTED, SET, Control, active_ids
from fastlymcpd.incident.controls import Controls

POLL_SECONDS = 0.25

log = logging.getLogger(__name__)


class ControlSync:
    """`shared` says that other hosts may write to the store. Otherwise it is used only when this host has news."""

    def __init__(self, transactions: Transactions, controls: Controls, *, shared: bool) -> None:
        self._transactions = transactions
        self._controls = controls
        self._shared = shared
        self._stored: set[str] | None = None  # the names of the store's records, after an exchange that worked
        self._unsaved: list[Control] = []
        self._logged: dict[str, Control] = {}

    async def exchange(self) -> None:
        """Afterwards this host and the store have the same controls in force. Raises StoreError or OSError."""
        controls = self._controls
        controls.active()
        try:
            if self._stored is None or not controls.records.keys() <= self._stored or await self._store_has_news():
                await self._merge()
        except StoreError:
            self._stored = None
            raise
        if self._unsaved:
            await asyncio.to_thread(controls.save, self._unsaved)
            self._unsaved = []

    @asynccontextmanager
    async def following(self, *, eagerly: bool) -> AsyncIterator[None]:
        """Keeps exchanging. Unless `eagerly`, a store that is not shared is left alone until there is a control."""
        if self._shared:
            await self._try()  # a new replica must not write before it has asked
        elif not eagerly:
            self._stored = set()
        task = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS * (3 if self._controls.store_error else 1))
            await self._try()

    async def _try(self) -> None:
        self._log_changes()
        problem, was_unsaved = "", bool(self._unsaved)
        try:
            await self.exchange()
        except StoreError as error:
            problem = str(error) if self._shared else ""
        except OSError as error:
            if not was_unsaved:
                log.warning("a freeze, block or lift from the store is in force, but can't be saved here: %s", error)
        self._controls.store_error = problem

    def _log_changes(self) -> None:
        active = {control.id: control for control in self._controls.active()}
        for control_id in active.keys() - self._logged.keys():
            log.warning("in force: %s", _one_line(active[control_id]))
        for control_id in self._logged.keys() - active.keys():
            lift = self._controls.records.get(f"{control_id}.{LIFTED}")
            log.info("no longer in force: %s", _one_line(lift or self._logged[control_id]))
        self._logged = active

    async def _store_has_news(self) -> bool:
        if not self._shared:
            return False
        async with self._transactions.begin(write=False) as tables:
            return bool((await tables.sql.run("SELECT count(*) FROM controls"))[0][0] != len(self._stored or ()))

    async def _merge(self) -> None:
        controls = self._controls
        async with self._transactions.begin(write=False) as tables:
            stored = {row[0] for row in await tables.sql.run("SELECT name FROM controls")}
            here = {control.id for control in controls.active()}
            wanted = {f"{each}.{SET}" for each in active_ids(stored)} | {f"{each}.{LIFTED}" for each in here}
            found = [await _get(tables, name) for name in (wanted & stored) - controls.records.keys()]
        # Before the write, so that a store that only answers reads still delivers a freeze.
        controls.remember(arrived := list(filter(None, found)))
        self._unsaved += arrived
        with suppress(OSError):  # `exchange` tries again, and reports it
            await asyncio.to_thread(controls.save, self._unsaved)
            self._unsaved = []
        ours = list(controls.records.values())
        if missing := [record for record in ours if record.name not in stored]:
            async with self._transactions.begin(write=True) as tables:
                rows = [(record.name, tables.cipher.encrypt(record.name, 0, record)) for record in missing]
                await tables.sql.run_many("INSERT INTO controls VALUES ($1, $2) ON CONFLICT DO NOTHING", rows)
        self._stored = stored | {record.name for record in missing}
        await asyncio.to_thread(controls.prune, ours)


async def _get(tables: Tables, name: str) -> Control | None:
    """One damaged row must not keep the others from arriving."""
    rows = await tables.sql.run("SELECT content FROM controls WHERE name = $1", name)
    try:
        return tables.cipher.decrypt(name, 0, rows[0][0], Control)
    except StoreError:
        log.error("the store's record %a of a freeze or block is damaged, and is ignored. Run its command again.", name)
        return None


def _one_line(control: Control) -> str:
    return str(control).encode("unicode_escape").decode()
