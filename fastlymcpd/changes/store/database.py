"""What the store needs from a database. Its SQL is the same for each, with $1, $2 for parameters."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

Value = str | int | float | bytes | None
Row = Sequence[Any]


class Sql(Protocol):
    """An open transaction."""

    async def run(self, statement: str, *values: Value) -> Sequence[Row]: ...

    async def run_many(self, statement: str, rows: Sequence[Sequence[Value]]) -> None: ...


class Database(Protocol):
    """Connects on first use, and again after a failure. Raises the driver's errors as `Unusable`."""

    now: str  # SQL for the database's clock, in seconds since 1970
    lock_schema: str  # SQL that makes other migrations wait until the transaction ends

    def transaction(self, *, write: bool) -> AbstractAsyncContextManager[Sql]:
        """Commits durably unless the block raises. One that only reads sees a single snapshot."""

    async def key(self, *, is_new: bool) -> bytes:
        """The store key. `is_new` says that nothing has been encrypted yet."""

    async def close(self) -> None: ...
