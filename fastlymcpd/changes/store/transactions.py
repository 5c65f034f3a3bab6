"""Gives out transactions with a deadline, and tracks whether the database is usable."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from fastlymcpd.changes.store import schema
from fastlymcpd.changes.store.cipher import StoreCipher
from fastlymcpd.changes.store.database import Database
from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.changes.store.tables import Tables
from fastlymcpd.config.base import MIB
from fastlymcpd.config.changes import ChangesSettings

log = logging.getLogger(__name__)


class Transactions:
    def __init__(self, database: Database, settings: ChangesSettings) -> None:
        self._database = database
        self._seconds = settings.timeout_seconds
        self._max_bytes = settings.max_mb * MIB
        self._cipher: StoreCipher | None = None
        self._preparing = asyncio.Lock()
        self._probe: asyncio.Task[None] | None = None
        self._failing: set[bool] = set()  # of `write`: with a full disk, reads work and writes fail
        self._closed = False

    @asynccontextmanager
    async def begin(self, *, write: bool) -> AsyncIterator[Tables]:
        """After a timeout, fails at once until the database answers, so that callers don't each wait in turn."""
        if self._closed:
            raise Unusable("the server is stopping")
        try:
            if self._probe and not self._probe.done():
                raise self._no_answer()
            try:
                async with self._begin(write=write) as tables:
                    yield tables
            except TimeoutError:
                if not self._closed and (self._probe is None or self._probe.done()):
                    self._probe = asyncio.create_task(self._wait_for_answer())
                raise self._no_answer() from None
        except Unusable as error:
            self._cipher = None
            if not self._failing:
                log.warning("%s", error)
            self._failing.add(write)
            raise
        if self._failing and (write or True not in self._failing):
            self._failing.clear()
            log.info("The store of changes is usable again.")

    @asynccontextmanager
    async def _begin(self, *, write: bool) -> AsyncIterator[Tables]:
        async with asyncio.timeout(self._seconds):
            async with self._preparing:
                cipher = self._cipher = self._cipher or await schema.prepare(self._database)
            async with self._database.transaction(write=write) as sql:
                await schema.check(sql, cipher)  # a newer replica may have migrated it
                yield Tables(sql, cipher, self._database.now, self._max_bytes)

    async def _wait_for_answer(self) -> None:
        while True:
            with suppress(TimeoutError):
                with suppress(Unusable):
                    async with self._begin(write=False):
                        pass
                return

    def _no_answer(self) -> Unusable:
        return Unusable(f"the database gave no answer within {self._seconds:g} seconds")

    async def close(self) -> None:
        self._closed = True
        if self._probe:
            self._probe.cancel()
            await asyncio.wait([self._probe])
        with suppress(TimeoutError):
            async with asyncio.timeout(self._seconds):
                await self._database.close()
