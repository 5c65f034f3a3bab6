"""Decides who executes next: limits overall, per customer and per token, with fair and bounded queues."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from fastlymcpd.sandbox.outcome import Outcome, Stopped
from fastlymcpd.tools.capacity import Capacity, Limit

_NOTHING_RAN = "Nothing ran. Try again shortly, with fewer calls at once."


class NotAdmitted(Exception):
    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.ending = Stopped(outcome, message, _NOTHING_RAN)


@dataclass(slots=True)
class _Share:
    """The server, a customer or a token. `parts` are the shares below it, in round-robin order."""

    whose: str
    limit: Limit
    running: int = 0
    waiting: int = 0
    parts: dict[str, "_Share"] = field(default_factory=dict)
    queue: deque[asyncio.Future[None]] = field(default_factory=deque)  # only a token's share has one

    @property
    def has_room(self) -> bool:
        return self.running < self.limit.running

    def admit_next(self) -> bool:
        """Gives a slot to the next waiter below, round-robin at each level."""
        if not (self.waiting and self.has_room):
            return False
        if self.queue:
            self.queue.popleft().set_result(None)
        elif (key := next((key for key, part in self.parts.items() if part.admit_next()), None)) is not None:
            self.parts[key] = self.parts.pop(key)
        else:
            return False
        self.waiting -= 1
        self.running += 1
        return True


class Admission:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._server = _Share("on this server", capacity.total)

    @property
    def running(self) -> int:
        return self._server.running

    @property
    def waiting(self) -> int:
        return self._server.waiting

    @asynccontextmanager
    async def slot(self, customer_id: str, token_id: str) -> AsyncIterator[None]:
        """Raises NotAdmitted when a queue is full or the wait too long."""
        customer = self._server.parts.setdefault(customer_id, _Share("for this account", self._capacity.per_customer))
        token = customer.parts.setdefault(token_id, _Share("for this token", self._capacity.per_token))
        shares = (token, customer, self._server)
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        token.queue.append(turn)
        for share in shares:
            share.waiting += 1
        try:
            self._server.admit_next()
            if not turn.done():
                await self._wait(turn, shares)
            yield
        finally:
            if not turn.done():
                token.queue.remove(turn)
            for share in shares:
                share.running -= turn.done()
                share.waiting -= not turn.done()
            for parent, key in ((customer, token_id), (self._server, customer_id)):
                if not (parent.parts[key].running or parent.parts[key].waiting):
                    del parent.parts[key]
            self._server.admit_next()

    async def _wait(self, turn: asyncio.Future[None], shares: tuple[_Share, ...]) -> None:
        if full := next((share for share in shares if share.waiting > share.limit.waiting), None):
            raise NotAdmitted(Outcome.QUEUE_FULL, f"Too many executions are running or already waiting {full.whose}.")
        # A plain await would cancel `turn` along with us, and we could not tell whether we had got a slot.
        await asyncio.wait([turn], timeout=self._capacity.wait_seconds)
        if not turn.done():
            raise NotAdmitted(
                Outcome.QUEUE_TIMEOUT, f"No execution slot came free in {self._capacity.wait_seconds:g} s."
            )
