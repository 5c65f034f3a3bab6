"""The tables, and the migrations that make them. Add a migration at the end, and never edit a released one.

`parts` holds all that is secret, encrypted: a change's own fields, its diffs, and each step. The other tables repeat
what queries need. Authors, customers, services and reservations are keyed hashes there.
"""

from fastlymcpd.changes.store.cipher import StoreCipher
from fastlymcpd.changes.store.database import Database, Sql
from fastlymcpd.changes.store.errors import Unusable

_CHANGE = "TEXT NOT NULL REFERENCES changes (id) ON DELETE CASCADE"

MIGRATIONS = [
    [
        """CREATE TABLE changes (
            id TEXT PRIMARY KEY, created DOUBLE PRECISION NOT NULL, status TEXT NOT NULL, author TEXT NOT NULL,
            customer TEXT, undoes TEXT, lease_holder TEXT, lease_until DOUBLE PRECISION NOT NULL DEFAULT 0)""",
        "CREATE INDEX changes_by_age ON changes (created)",
        "CREATE INDEX changes_by_author ON changes (author, created)",
        f"""CREATE TABLE parts (
            change_id {_CHANGE}, part INTEGER NOT NULL, content BYTEA NOT NULL, PRIMARY KEY (change_id, part))""",
        f"CREATE TABLE services (change_id {_CHANGE}, service TEXT NOT NULL, PRIMARY KEY (change_id, service))",
        "CREATE INDEX services_by_service ON services (service)",
        f"CREATE TABLE reservations (name TEXT PRIMARY KEY, change_id {_CHANGE})",
        "CREATE INDEX reservations_by_change ON reservations (change_id)",
        f"""CREATE TABLE undone (
            change_id {_CHANGE}, step INTEGER NOT NULL, undone_by TEXT NOT NULL, PRIMARY KEY (change_id, step))""",
    ],
    ["CREATE TABLE controls (name TEXT PRIMARY KEY, content BYTEA NOT NULL)"],  # freezes and blocks, encrypted
]


async def prepare(database: Database) -> StoreCipher:
    """Brings the schema up to date, in one transaction. With the wrong key or a newer schema it changes nothing."""
    async with database.transaction(write=True) as sql:
        await sql.run(database.lock_schema)
        await sql.run("CREATE TABLE IF NOT EXISTS store (version INTEGER NOT NULL, key_check TEXT NOT NULL)")
        is_new = not await sql.run("SELECT 1 FROM store")
        cipher = StoreCipher(await database.key(is_new=is_new))
        if is_new:
            await sql.run("INSERT INTO store VALUES (0, $1)", cipher.key_check)
        for migration in MIGRATIONS[await check(sql, cipher) :]:
            for statement in migration:
                await sql.run(statement)
            await sql.run("UPDATE store SET version = version + 1")
    return cipher


async def check(sql: Sql, cipher: StoreCipher) -> int:
    """Gives the schema's version, if this process can use the database."""
    rows = await sql.run("SELECT version, key_check FROM store")
    if len(rows) != 1:
        raise Unusable("its table `store` is damaged; restore the database from a backup")
    version, key_check = rows[0]
    if version > len(MIGRATIONS):
        raise Unusable(
            f"its schema is version {version}, and this fastlymcpd knows only up to {len(MIGRATIONS)}; upgrade it"
        )
    if key_check != cipher.key_check:
        raise Unusable("it was written under another store key. Nothing is lost: set changes.key_file to that key")
    return int(version)
