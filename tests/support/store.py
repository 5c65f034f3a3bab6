"""A place for a store of changes, on either database, and small changes to put in it."""

import sqlite3
from contextlib import closing, contextmanager

from fastlymcpd.changes.model import Actor, Change, Status, Step
from fastlymcpd.changes.store import open_store
from fastlymcpd.config.changes import ChangesSettings


class SqlitePlace:
    def __init__(self, directory):
        self.directory = directory
        self.settings = {}
        self.environ = {"STATE_DIRECTORY": str(directory)}

    def open(self, **settings):
        """Each store that is opened acts as another replica."""
        return open_store(ChangesSettings(**self.settings | settings), self.environ)

    def _connect(self):
        return closing(sqlite3.connect(self.directory / "changes.db", isolation_level=None))

    async def sql(self, statement):
        with self._connect() as connection:
            return connection.execute(statement).fetchall()

    def files(self):
        return list(self.directory.glob("changes.db*"))

    @contextmanager
    def hung(self):
        with self._connect() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def lost(self):
        away = self.directory.rename(self.directory.with_name("away"))
        self.directory.touch()
        try:
            yield
        finally:
            self.directory.unlink()
            away.rename(self.directory)


class PostgresPlace:
    open = SqlitePlace.open

    def __init__(self, cluster, settings):
        self.cluster = cluster
        self.settings = settings
        self.environ = {}
        self.hung, self.lost = cluster.frozen, cluster.stopped

    async def sql(self, statement):
        async with self.cluster.connect(self.settings["store"]) as connection:
            return [tuple(row) for row in await connection.fetch(statement)]

    def files(self):
        """The write-ahead log, which has every row that was committed."""
        return [path for path in (self.cluster.data / "pg_wal").iterdir() if path.is_file()]


def make_step(index, **fields):
    request = {"verb": "PUT", "origin": "api", "target": f"/item/{index}", "headers": {}, "body": None}
    return Step(**{"index": index, "operation": "Api.update", "effect": "live", "request": request} | fields)


def make_change(**fields):
    return Change(**{"origin": "plan", "status": Status.PLANNED, "author": Actor(id="user:ann")} | fields)


def set_status(status):
    return lambda change: setattr(change, "status", status)
