"""One execution's access to the budgets and the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from fastlymcpd.resources.budget import Account, Budget
from fastlymcpd.resources.workers import Workers

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Share:
    replies: Account
    requests: Account
    workers: Workers
    principal_id: str

    async def run(self, size: int, job: Callable[[], T]) -> T:
        """As `Workers.run`."""
        return await self.workers.run(self.principal_id, size, job)


class Resources:
    """Requests have a budget of their own: a call holds its request while it waits for room for its reply."""

    def __init__(self, reply_bytes: int, request_bytes: int, workers: int) -> None:
        self.replies = Budget(reply_bytes)
        self.requests = Budget(request_bytes)
        self._workers = Workers(workers)

    def share(self, customer_id: str, principal_id: str) -> Share:
        ids = customer_id, principal_id
        return Share(self.replies.account(*ids), self.requests.account(*ids), self._workers, principal_id)

    def close(self) -> None:
        self._workers.close()
