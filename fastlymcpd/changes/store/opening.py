"""Chooses the database from the settings."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from fastlymcpd.changes.store.cipher import StoreCipher
from fastlymcpd.changes.store.database import Database
from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.changes.store.location import store_secrets
from fastlymcpd.changes.store.postgres import Postgres
from fastlymcpd.changes.store.sqlite import Sqlite
from fastlymcpd.changes.store.store import Store
from fastlymcpd.config.changes import SQLITE, ChangesSettings
from fastlymcpd.config.credentials import StoreSecrets


@asynccontextmanager
async def open_store(
    settings: ChangesSettings, environ: Mapping[str, str], secrets: StoreSecrets | None = None
) -> AsyncIterator[Store]:
    """Never fails, and touches nothing until the store is used. `secrets` is given if the supervisor has read them."""
    environ = dict(environ)

    def read_secrets() -> StoreSecrets:
        found = secrets or store_secrets(settings, environ)
        if found.error:
            raise Unusable(found.error)
        return found

    database: Database = (
        Sqlite(settings, environ, read_secrets) if settings.store == SQLITE else Postgres(settings, read_secrets)
    )
    store = Store(database, settings)
    try:
        yield store
    finally:
        await store.close()


async def read_wrapper_key(
    store: Store, settings: ChangesSettings, environ: Mapping[str, str], secrets: StoreSecrets | None = None
) -> bytes:
    """The server's secret for the wrappers of callers who sign in. Raises StoreError.

    It comes from the store's key, which replicas share and which outlives a token. A configured key needs no database.
    """
    key = (secrets or store_secrets(settings, environ)).key
    return StoreCipher(bytes.fromhex(key)).wrapper_key if key else await store.wrapper_key()
