"""A budget of bytes that callers wait for.

Nobody waits while holding bytes for the same message, so a budget can't deadlock. Nor can one caller take all of it:
an execution, a principal and a customer may each grow only in proportion to what would be left for the others.
"""

import asyncio
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

from fastlymcpd.config.base import KIB, MIB

# Each execution may hold this much in small messages outside the budget, so ordinary calls never wait for large ones.
ALLOWANCE_BYTES = MIB
SMALL_BYTES = 64 * KIB

# How much each may hold for every byte left free. Alone, they get a third, a half and three quarters of the budget.
_EXECUTION_RATIO, _PRINCIPAL_RATIO, _CUSTOMER_RATIO = 0.5, 1.0, 3.0


@dataclass(frozen=True, slots=True)
class _Group:
    key: Hashable
    ratio: float


class Budget:
    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = total_bytes
        self.held_bytes = 0
        self._by_group: Counter[_Group] = Counter()
        self._waiters: dict[Hold, tuple[int, asyncio.Future[None]]] = {}  # oldest first
        self._grant_is_due = False

    @property
    def waiting(self) -> int:
        return len(self._waiters)

    def account(self, customer_id: str, principal_id: str) -> "Account":
        """One for each execution."""
        execution, principal = _Group(object(), _EXECUTION_RATIO), _Group(principal_id, _PRINCIPAL_RATIO)
        return Account(self, (execution, principal, _Group(customer_id, _CUSTOMER_RATIO)))

    async def wait_for(self, hold: "Hold", size: int) -> None:
        """A message larger than the whole budget goes through when nothing else is held."""
        granted: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[hold] = min(size, self.total_bytes), granted
        self._grant_soon()
        try:
            await granted
        finally:
            if self._waiters.pop(hold, None):
                self._grant_soon()

    def charge(self, groups: tuple[_Group, ...], change: int) -> None:
        self.held_bytes += change
        for group in groups:
            self._by_group[group] += change
            if not self._by_group[group]:
                del self._by_group[group]
        if change < 0:
            self._grant_soon()

    def _grant_soon(self) -> None:
        # Not at once: a message that one stage has just released is counted again by the next before anything awaits.
        if self._waiters and not self._grant_is_due:
            self._grant_is_due = True
            asyncio.get_running_loop().call_soon(self._grant)

    def _grant(self) -> None:
        """A waiter is overtaken only from outside a group that is over its share, so small ones can't starve it."""
        self._grant_is_due = False
        full: set[_Group] = set()
        for hold, (size, granted) in list(self._waiters.items()):
            groups = hold.account.groups
            if granted.cancelled() or not full.isdisjoint(groups):
                continue
            left = self.total_bytes - self.held_bytes - size
            if over := next((each for each in groups if self._is_over_share(each, size, left)), None):
                full.add(over)
            elif left < 0:
                return
            else:
                del self._waiters[hold]
                hold.resize(size)
                granted.set_result(None)

    def _is_over_share(self, group: _Group, size: int, left: int) -> bool:
        held = self._by_group[group]
        return held > 0 and held + size > group.ratio * left


@dataclass(slots=True)
class Account:
    budget: Budget
    groups: tuple[_Group, ...]  # the narrowest first
    allowance_left: int = ALLOWANCE_BYTES

    def hold(self, size: int = 0) -> "Hold":
        hold = Hold(self)
        hold.resize(size)
        return hold


class Hold:
    """The bytes of one message. Use it in a `with`, or close it."""

    def __init__(self, account: Account) -> None:
        self.account = account
        self._from_allowance = self._from_budget = 0
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def reserve(self, size: int) -> None:
        """For a message that is yet to be read. Gives up what it held, and waits for room."""
        self.resize(0)
        if self._fits_allowance(size):
            self.resize(size)
        else:
            await self.account.budget.wait_for(self, size)

    def resize(self, size: int) -> None:
        """For a message that is in memory already, so it never waits. Once closed, it holds nothing."""
        account, size = self.account, 0 if self._closed else size
        account.allowance_left += self._from_allowance
        self._from_allowance = size if self._fits_allowance(size) else 0
        account.allowance_left -= self._from_allowance
        if change := size - self._from_allowance - self._from_budget:
            self._from_budget += change
            account.budget.charge(account.groups, change)

    def close(self) -> None:
        self._closed = True
        self.resize(0)

    def _fits_allowance(self, size: int) -> bool:
        return size <= min(SMALL_BYTES, self.account.allowance_left)
