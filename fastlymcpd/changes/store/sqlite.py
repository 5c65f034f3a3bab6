"""SQLite in the state directory, with the key that is made for it. One thread does all the work on these files."""

import asyncio
import os
import secrets
import sqlite3
import stat
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from fastlymcpd.changes.store.database import Row, Sql, Value
from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.changes.store.location import state_directory
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.credentials import STORE_KEY, RawCredential, StoreSecrets, parse_store_key
from fastlymcpd.linux.files import sync_directory
from fastlymcpd.linux.fsuid import access_files_as_owner

DATABASE_NAME = "changes.db"
_FILES = (STORE_KEY, *(DATABASE_NAME + suffix for suffix in ("", "-wal", "-shm", "-journal")))
_PRAGMAS = (
    "trusted_schema = OFF",
    "synchronous = FULL",
    "foreign_keys = ON",
    "journal_size_limit = 8388608",
)
_T = TypeVar("_T")


class Sqlite:
    now = "((julianday('now') - 2440587.5) * 86400)"
    lock_schema = "SELECT 1"  # a transaction that writes has the whole database already

    def __init__(
        self, settings: ChangesSettings, environ: Mapping[str, str], read_secrets: Callable[[], StoreSecrets]
    ) -> None:
        self._busy_seconds = min(settings.timeout_seconds + 1, 86400)  # so that the caller's deadline comes first
        self._environ = environ
        self._read_secrets = read_secrets
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="store")
        self._turn = asyncio.Lock()
        self._connection: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._directory: Path | None = None

    async def _call(self, work: Callable[[], _T]) -> _T:
        try:
            return await asyncio.wrap_future(self._thread.submit(work))
        except (sqlite3.Error, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            raise Unusable(f"{self._directory}: {reason}") from None

    @asynccontextmanager
    async def transaction(self, *, write: bool) -> AsyncIterator[Sql]:
        async with self._turn:
            try:
                await self._call(lambda: self._connect().execute("BEGIN IMMEDIATE" if write else "BEGIN").close())
                yield self
                await self.run("COMMIT")
            except BaseException:
                with suppress(RuntimeError):  # the thread has ended, and the connection with it
                    self._thread.submit(self._roll_back)
                raise

    async def run(self, statement: str, *values: Value) -> Sequence[Row]:
        return await self._call(lambda: self._current.execute(statement.replace("$", "?"), values).fetchall())

    async def run_many(self, statement: str, rows: Sequence[Sequence[Value]]) -> None:
        await self._call(lambda: self._current.executemany(statement.replace("$", "?"), rows).close())

    async def key(self, *, is_new: bool) -> bytes:
        # Our own thread may have given up root's access to a configured key.
        configured = (await asyncio.to_thread(self._read_secrets)).key
        return bytes.fromhex(configured or await self._call(lambda: self._own_key(is_new)))

    async def close(self) -> None:
        try:
            if self._directory:
                async with self._turn:
                    await asyncio.wrap_future(self._thread.submit(self._disconnect))
        finally:
            self._thread.shutdown(wait=False)

    @property
    def _current(self) -> sqlite3.Connection:
        assert self._connection
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        directory = self._directory = state_directory(self._environ)
        path = directory / DATABASE_NAME
        if self._connection and self._opened and path.exists() and os.path.samestat(self._opened, path.stat()):
            return self._connection
        self._disconnect()  # if the file was removed or replaced, what we wrote to it would be lost
        _enter(directory)
        if not path.exists():
            _create(path, _write_empty_database)
        path.chmod(0o600)  # SQLite gives its other files the same mode
        self._opened = path.stat()
        connection = sqlite3.connect(
            f"{path.as_uri()}?mode=rw", timeout=self._busy_seconds, isolation_level=None, uri=True
        )
        try:
            for pragma in _PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _roll_back(self) -> None:
        try:
            if self._connection:
                self._connection.rollback()
        except sqlite3.Error:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _own_key(self, is_new: bool) -> str:
        path = state_directory(self._environ) / STORE_KEY
        if not path.exists():
            if not is_new:
                raise Unusable(f"its key, {path}, is missing. Nothing is lost: put it back, or set changes.key_file")
            _create(path, lambda new: new.write_text(secrets.token_hex(32) + "\n"))
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), errors="replace") as file:
            try:
                return parse_store_key(RawCredential(file.read(4096), str(path)))
            except ConfigError as error:
                raise Unusable(str(error)) from None


def _enter(directory: Path) -> None:
    """Makes the directory if need be. In another user's, root's thread takes that user's access to files for good."""
    access_files_as_owner(directory)
    directory.mkdir(0o700, parents=True, exist_ok=True)
    for name in _FILES:
        with suppress(FileNotFoundError):
            if not stat.S_ISREG((directory / name).lstat().st_mode):
                raise Unusable(f"{directory / name} is a link or a special file; remove it")


def _create(path: Path, fill: Callable[[Path], object]) -> None:
    """The file appears whole and durable, with mode 0600. If another process makes it first, that one stays."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as new:
        fill(Path(new.name))
        os.fsync(new.fileno())
        with suppress(FileExistsError):
            os.link(new.name, path)
    sync_directory(path.parent)


def _write_empty_database(path: Path) -> None:
    """Sets the modes that are kept in the file. Two processes that both switch a file to WAL don't wait, but fail."""
    connection = sqlite3.connect(path, isolation_level=None)
    try:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL")
    finally:
        connection.close()
