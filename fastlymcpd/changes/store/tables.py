"""The store's queries, within one transaction."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from fastlymcpd.changes.model import Change, PinnedDiff, Status, Step
from fastlymcpd.changes.store.cipher import StoreCipher
from fastlymcpd.changes.store.database import Sql, Value
from fastlymcpd.changes.store.errors import LeaseLost, NoSuchChange, StoreError

INTERRUPTED_SECONDS = 3600  # how long an interrupted change keeps its reservations
_HEAD, _DIFFS = -2, -1  # the other parts of a change are its steps, by index
_PRUNE_BATCH = 500

log = logging.getLogger(__name__)


class _Diffs(BaseModel):
    diffs: list[PinnedDiff]


@dataclass(frozen=True, slots=True)
class Tables:
    sql: Sql
    cipher: StoreCipher
    now: str
    max_bytes: int

    @property
    def _status(self) -> str:
        return f"CASE WHEN status = 'running' AND lease_until <= {self.now} THEN 'interrupted' ELSE status END"

    @property
    def _in_progress(self) -> str:
        """The change is being applied, is about to be, or was interrupted a short while ago."""
        return f"""(status IN ('running', 'interrupted') AND lease_until > {self.now} - {INTERRUPTED_SECONDS}
            OR status IN ('planned', 'awaiting_approval') AND lease_until > {self.now})"""

    async def insert(self, change: Change) -> int:
        """Gives the number of bytes stored."""
        if await self.sql.run("SELECT 1 FROM changes WHERE id = $1", change.id):
            raise StoreError(f"Change {change.id} is already in the store.")
        await self.sql.run("INSERT INTO changes (id, created, status, author) VALUES ($1, 0, '', '')", change.id)
        return await self._write(change, change.steps)

    async def get(self, change_id: str) -> Change | None:
        rows = await self.sql.run(f"SELECT {self._status} FROM changes WHERE id = $1", change_id)
        if not rows:
            return None
        parts = await self.sql.run("SELECT part, content FROM parts WHERE change_id = $1 ORDER BY part", change_id)

        def decrypt() -> Change:
            stored = {row[0]: row[1] for row in parts}
            change = self._head(change_id, stored.pop(_HEAD, b""), rows[0][0])
            change.diffs = self.cipher.decrypt(change_id, _DIFFS, stored.pop(_DIFFS, b""), _Diffs).diffs
            change.steps = [self.cipher.decrypt(change_id, part, content, Step) for part, content in stored.items()]
            return change

        return await asyncio.to_thread(decrypt)

    def _head(self, change_id: str, content: bytes, status: str) -> Change:
        """The status column is not authenticated, so all that it may say is that the lease has lapsed."""
        change = self.cipher.decrypt(change_id, _HEAD, content, Change)
        if change.status is Status.RUNNING and status == Status.INTERRUPTED:
            change.status = Status.INTERRUPTED
        return change

    async def recent(
        self,
        author: str | None,
        customer: str | None,
        service: str | None,
        since: float | None,
        undoes: str | None,
        limit: int,
    ) -> list[Change]:
        conditions = [f"part = {_HEAD}", "created >= $2"]
        values: list[Value] = [max(limit, 0), float(since or 0)]
        for condition, value in (
            ("author = ${}", author),
            ("customer = ${}", customer),
            ("undoes = ${}", undoes),
            ("id IN (SELECT change_id FROM services WHERE service = ${})", service),
        ):
            if value is not None:
                values.append(self.cipher.index(value))
                conditions.append(condition.format(len(values)))
        rows = await self.sql.run(
            f"""SELECT id, content, {self._status} FROM changes JOIN parts ON change_id = id
            WHERE {" AND ".join(conditions)} ORDER BY created DESC, id LIMIT $1""",
            *values,
        )

        def decrypt() -> list[Change]:
            changes = []
            for row in rows:
                try:
                    changes.append(self._head(*row))
                except StoreError as error:
                    log.warning("%s", error)
            return changes

        return await asyncio.to_thread(decrypt)

    async def counts(self) -> dict[Status, int]:
        found = {
            row[0]: row[1] for row in await self.sql.run(f"SELECT {self._status}, count(*) FROM changes GROUP BY 1")
        }
        return {status: found.get(status, 0) for status in Status}

    async def lock(self, change_id: str) -> None:
        """Other writers of the change wait until this transaction ends. SQLite has no SELECT FOR UPDATE."""
        await self.sql.run("UPDATE changes SET status = status WHERE id = $1", change_id)

    async def _lock_store(self) -> None:
        await self.sql.run("UPDATE store SET version = version")

    async def update(self, change_id: str, edit: Callable[[Change], None]) -> Change:
        """The caller has locked the change."""
        change = await self.get(change_id)
        if change is None:
            raise NoSuchChange
        edit(change)
        await self._write(change, [])
        return change

    async def _write(self, change: Change, steps: Sequence[Step]) -> int:
        index, customer = self.cipher.index, change.author.customer_id
        await self.sql.run(
            "UPDATE changes SET created = $2, status = $3, author = $4, customer = $5, undoes = $6 WHERE id = $1",
            change.id,
            float(change.created),
            str(change.status),
            index(change.author.id),
            None if customer is None else index(customer),
            None if change.undoes is None else index(change.undoes),
        )
        await self._add_services(change.id, [*change.services, *(step.service_id for step in steps)])
        head = change.model_copy(update={"steps": [], "diffs": []})
        parts = {_HEAD: head, _DIFFS: _Diffs(diffs=change.diffs)} | {step.index: step for step in steps}
        return await self._put(change.id, parts)

    async def save(self, change_id: str, steps: Sequence[Step]) -> int:
        """Gives the number of bytes stored."""
        await self._add_services(change_id, [step.service_id for step in steps])
        return await self._put(change_id, {step.index: step for step in steps})

    async def _put(self, change_id: str, parts: dict[int, BaseModel]) -> int:
        rows = await asyncio.to_thread(
            lambda: [(change_id, part, self.cipher.encrypt(change_id, part, value)) for part, value in parts.items()]
        )
        size = sum(len(content) for _, _, content in rows)
        if size > self.max_bytes:
            raise StoreError(
                f"Change {change_id} needs {size:,} bytes, and the store holds {self.max_bytes:,}."
                " Split the change, or raise changes.max_mb."
            )
        await self.sql.run_many(
            "INSERT INTO parts VALUES ($1, $2, $3) ON CONFLICT (change_id, part) DO UPDATE SET content = $3",
            rows,
        )
        return size

    async def _add_services(self, change_id: str, services: Iterable[str | None]) -> None:
        if rows := [(change_id, self.cipher.index(service)) for service in set(services) if service]:
            await self.sql.run_many("INSERT INTO services VALUES ($1, $2) ON CONFLICT DO NOTHING", rows)

    async def take_lease(self, change_id: str, holder: str, seconds: float) -> bool:
        await self.lock(change_id)
        rows = await self.sql.run(f"SELECT lease_until > {self.now}, status FROM changes WHERE id = $1", change_id)
        if not rows:
            raise NoSuchChange
        held, status = rows[0]
        if held:
            return False
        if status == Status.RUNNING:  # store it as interrupted, or the new lease would make it read as running
            await self.update(change_id, lambda _: None)
        await self.set_lease(change_id, holder, seconds)
        return True

    async def set_lease(self, change_id: str, holder: str | None, seconds: float) -> None:
        await self.sql.run(
            f"UPDATE changes SET lease_holder = $2, lease_until = {self.now} + $3 WHERE id = $1",
            change_id,
            holder,
            float(seconds),
        )

    async def renew_lease(self, change_id: str, holder: str, seconds: float) -> None:
        """Also locks the change. A lease that lapsed can be renewed until someone takes it or its reservations end."""
        ours = "id = $1 AND lease_holder = $2"
        await self.sql.run(
            f"""UPDATE changes SET lease_until = {self.now} + $3
            WHERE {ours} AND lease_until > {self.now} - {INTERRUPTED_SECONDS}""",
            change_id,
            holder,
            float(seconds),
        )
        if not await self.sql.run(
            f"SELECT 1 FROM changes WHERE {ours} AND lease_until > {self.now} - {INTERRUPTED_SECONDS}",
            change_id,
            holder,
        ):
            raise LeaseLost(change_id)

    async def end_lapsed_lease(self, change_id: str) -> None:
        await self.sql.run(
            f"UPDATE changes SET lease_holder = NULL WHERE id = $1 AND lease_until <= {self.now}", change_id
        )

    async def holders(self, keys: Iterable[str]) -> dict[str, str]:
        """For each of the keys that is reserved, the change that holds it."""
        wanted = {self.cipher.index(key): key for key in keys}
        rows = await self.sql.run(
            f"SELECT name, id FROM reservations JOIN changes ON id = change_id WHERE {self._in_progress}"
        )
        return {wanted[name]: str(holder) for name, holder in rows if name in wanted}

    async def reserve(self, change_id: str, keys: Sequence[str]) -> str | None:
        await self._lock_store()
        names = {self.cipher.index(key) for key in keys}
        for name, holder in await self.sql.run(
            f"SELECT name, id FROM reservations JOIN changes ON id = change_id WHERE id <> $1 AND {self._in_progress}",
            change_id,
        ):
            if name in names:
                return str(holder)
        await self.sql.run_many(
            "INSERT INTO reservations VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET change_id = excluded.change_id",
            [(name, change_id) for name in names],
        )
        return None

    async def unreserve(self, change_id: str, keys: Sequence[str]) -> None:
        await self.sql.run_many(
            "DELETE FROM reservations WHERE name = $1 AND change_id = $2",
            [(self.cipher.index(key), change_id) for key in keys],
        )

    async def undone(self, original_id: str) -> dict[int, str]:
        """For each step that is claimed, the change that undoes it."""
        rows = await self.sql.run("SELECT step, undone_by FROM undone WHERE change_id = $1", original_id)
        return {row[0]: row[1] for row in rows}

    async def claim_undo(self, change_id: str, original_id: str, steps: Sequence[int]) -> bool:
        await self.lock(original_id)
        if not await self.sql.run("SELECT 1 FROM changes WHERE id = $1", original_id):
            raise NoSuchChange
        claimed = await self.undone(original_id)
        if any(claimed.get(step, change_id) != change_id for step in steps):
            return False
        await self.sql.run_many(
            "INSERT INTO undone VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            [(original_id, step, change_id) for step in steps],
        )
        return True

    async def release_undo(self, change_id: str, original_id: str, steps: Sequence[int]) -> None:
        await self.sql.run_many(
            "DELETE FROM undone WHERE change_id = $1 AND step = $2 AND undone_by = $3",
            [(original_id, step, change_id) for step in steps],
        )

    async def surplus(self, keep_seconds: float) -> list[str]:
        """The oldest of the changes that are past the age limit, or that newer ones leave no room for."""
        rows = await self.sql.run(
            f"""SELECT id FROM (
                SELECT changes.*, sum(size) OVER (ORDER BY created DESC, id) AS total FROM changes
                JOIN (SELECT change_id, sum(length(content)) AS size FROM parts GROUP BY change_id) AS sizes
                ON change_id = id) AS ranked
            WHERE (created < {self.now} - $1 OR total > $2) AND {self._removable}
            ORDER BY created LIMIT {_PRUNE_BATCH}""",
            float(keep_seconds),
            self.max_bytes,
        )
        return [row[0] for row in rows]

    async def remove(self, change_ids: Sequence[str]) -> None:
        await self.sql.run_many(
            f"DELETE FROM changes WHERE id = $1 AND {self._removable}", [(change_id,) for change_id in change_ids]
        )

    @property
    def _removable(self) -> str:
        return f"lease_until <= {self.now} AND NOT {self._in_progress}"
