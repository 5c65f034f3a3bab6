"""PostgreSQL through asyncpg, which is an extra and is imported on first use."""

import asyncio
import importlib
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fastlymcpd.changes.store.database import Row, Sql, Value
from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.credentials import StoreSecrets

if TYPE_CHECKING:
    from asyncpg import Connection, Record

_MAX_CONNECTIONS = 8
_IDLE_SECONDS = 120  # a firewall may silently drop an older connection, and using it would then hang


@dataclass(frozen=True, slots=True)
class _Transaction:
    connection: "Connection[Record]"

    async def run(self, statement: str, *values: Value) -> Sequence[Row]:
        with _as_unusable():
            return [tuple(row) for row in await self.connection.fetch(statement, *values)]

    async def run_many(self, statement: str, rows: Sequence[Sequence[Value]]) -> None:
        with _as_unusable():
            await self.connection.executemany(statement, rows)


class Postgres:
    """Keeps its own idle connections: asyncpg's pool waits for a hung server when it takes a cancelled one back."""

    now = "CAST(extract(epoch FROM clock_timestamp()) AS DOUBLE PRECISION)"
    lock_schema = "SELECT pg_advisory_xact_lock(hashtext('fastlymcpd schema'))"

    def __init__(self, settings: ChangesSettings, read_secrets: Callable[[], StoreSecrets]) -> None:
        self._url = settings.store
        self._read_secrets = read_secrets
        self._slots = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._idle: list[tuple[Connection[Record], float]] = []  # with when each was last used, oldest first
        # The server ends a transaction whose replica has frozen or vanished, and so frees its locks.
        milliseconds = min(int(settings.timeout_seconds * 1000) + 1000, 2**31 - 1)
        limits = ("statement_timeout", "idle_in_transaction_session_timeout")
        self._limits = "; ".join(f"SET LOCAL {name} = {milliseconds}" for name in limits)

    @asynccontextmanager
    async def transaction(self, *, write: bool) -> AsyncIterator[Sql]:
        mode = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        async with self._slots:
            connection = await self._begin(f"BEGIN ISOLATION LEVEL {mode}; {self._limits}")
            try:
                yield _Transaction(connection)
            except (Unusable, asyncio.CancelledError):
                connection.terminate()  # rolls back, with no wait for the server
                raise
            except BaseException:
                await self._end(connection, "ROLLBACK")
                raise
            await self._end(connection, "COMMIT")

    async def _end(self, connection: "Connection[Record]", statement: str) -> None:
        try:
            with _as_unusable():
                await connection.execute(statement)
        except BaseException:
            connection.terminate()
            raise
        self._idle.append((connection, time.monotonic()))

    async def _begin(self, statement: str) -> "Connection[Record]":
        """An idle connection may have been dropped unnoticed, so its failure only moves on to the next."""
        while self._idle and self._idle[0][1] < time.monotonic() - _IDLE_SECONDS:
            self._idle.pop(0)[0].terminate()
        while True:
            was_idle = bool(self._idle)
            connection = self._idle.pop()[0] if was_idle else await self._connect()
            try:
                with _as_unusable():
                    await connection.execute(statement)
            except BaseException as error:
                connection.terminate()
                if not (was_idle and isinstance(error, Unusable)):
                    await self.close()  # if it hung, the other idle ones would too
                    raise
            else:
                return connection

    async def _connect(self) -> "Connection[Record]":
        try:
            await asyncio.to_thread(importlib.import_module, "asyncpg")
        except ImportError:
            raise Unusable("PostgreSQL needs its driver; install fastlymcpd[postgres]") from None
        import asyncpg

        password = (await asyncio.to_thread(self._read_secrets)).password
        with _as_unusable():
            # With None, the driver would take a password from the environment or from ~/.pgpass.
            return await asyncpg.connect(
                self._url, password=password or "", server_settings={"application_name": "fastlymcpd"}
            )

    async def key(self, *, is_new: bool) -> bytes:
        if key := (await asyncio.to_thread(self._read_secrets)).key:
            return bytes.fromhex(key)
        raise Unusable(
            "PostgreSQL needs a store key that all replicas share."
            " Make one with `openssl rand -hex 32`, and name its file in changes.key_file"
        )

    async def close(self) -> None:
        while self._idle:
            self._idle.pop()[0].terminate()


@contextmanager
def _as_unusable() -> Iterator[None]:
    """asyncpg's errors share no base class, and it lets through those of sockets, TLS and its URL parser."""
    try:
        yield
    except Exception as error:
        reason = str(error).partition("\n")[0] or type(error).__name__  # later lines may quote a row
        raise Unusable(f"PostgreSQL: {reason}") from None
