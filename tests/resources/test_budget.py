import asyncio
import random

import pytest

from fastlymcpd.config.base import MIB
from fastlymcpd.resources.budget import ALLOWANCE_BYTES, SMALL_BYTES, Budget


@pytest.fixture(autouse=True)
async def cancel_waiters():
    yield
    for task in asyncio.all_tasks():
        if task.get_name() == "waiter":
            task.cancel()
    await settle()


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def ask(account, size):
    """The hold, and the task that ends once it has room."""
    hold = account.hold()
    granted = asyncio.create_task(hold.reserve(size), name="waiter")
    await settle()
    return hold, granted


@pytest.mark.parametrize(
    ("names", "most_mib"),
    [(lambda _: None, 40), (lambda _: ("greedy", "token"), 60), (lambda number: ("greedy", f"token{number}"), 90)],
    ids=["an execution", "a token", "a customer"],
)
async def test_nobody_takes_it_all(names, most_mib):
    budget = Budget(120 * MIB)
    execution = budget.account("greedy", "token")
    for number in range(20):
        await ask(budget.account(*names(number)) if names(number) else execution, 10 * MIB)
    assert budget.held_bytes == most_mib * MIB
    assert (await ask(budget.account("other", "other's"), 30 * MIB))[1].done()


async def test_a_large_message_is_not_starved_by_smaller_ones():
    budget = Budget(10 * MIB)
    first, _ = await ask(budget.account("a", "a"), MIB)
    _, large = await ask(budget.account("b", "b"), 50 * MIB)
    _, later = await ask(budget.account("c", "c"), MIB)
    first.close()
    await settle()
    assert (large.done(), later.done()) == (True, False)


async def test_small_messages_pass_a_full_budget_up_to_their_allowance():
    budget = Budget(MIB)
    await ask(budget.account("a", "a"), MIB)
    account, count = budget.account("b", "b"), ALLOWANCE_BYTES // SMALL_BYTES
    assert [(await ask(account, SMALL_BYTES))[1].done() for _ in range(count + 1)] == [True] * count + [False]


async def test_any_mix_with_cancellations_finishes_within_the_budget_and_leaves_nothing():
    budget, rng, held = Budget(16 * MIB), random.Random(1), []
    accounts = [budget.account(f"customer{number % 2}", f"token{number % 4}") for number in range(8)]

    async def use():
        with rng.choice(accounts).hold() as hold:
            await hold.reserve(size := rng.choice([1, SMALL_BYTES, MIB, 5 * MIB, 16 * MIB]))
            held.append(budget.held_bytes)
            hold.resize(size // 2)
            await settle()
        hold.resize(MIB)

    tasks = [asyncio.create_task(use()) for _ in range(200)]
    for task in rng.sample(tasks, 60):
        await asyncio.sleep(0)
        task.cancel()
    await asyncio.wait(tasks)
    assert len([task.result() for task in tasks if not task.cancelled()]) >= 140
    assert max(held) == 16 * MIB
    assert (budget.held_bytes, budget.waiting) == (0, 0)
    assert {account.allowance_left for account in accounts} == {ALLOWANCE_BYTES}
