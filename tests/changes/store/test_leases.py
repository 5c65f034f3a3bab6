"""Leases, and what only their holder may do."""

import asyncio
import json
import sys

import pytest

from fastlymcpd.changes.model import Status, StepState
from fastlymcpd.changes.store import LeaseLost
from fastlymcpd.changes.store import lease as lease_module
from fastlymcpd.changes.store.tables import Tables
from tests.support.store import make_change, make_step, set_status


@pytest.fixture(autouse=True)
def long_leases(monkeypatch):
    """No lease lapses or is renewed by chance on a slow machine."""
    monkeypatch.setattr(lease_module, "LEASE_SECONDS", 600)


async def let_pass(place, seconds):
    await place.sql(f"UPDATE changes SET lease_until = lease_until - {seconds}")


async def test_one_of_many_gets_the_lease(store, replica):
    change = make_change()
    await store.add(change)
    (lease,) = filter(None, await asyncio.gather(*(each.lease(change.id) for each in (store, replica) * 4)))
    async with lease:
        await lease.update(set_status(Status.RUNNING))
        assert (await replica.get(change.id)).status is Status.RUNNING
    assert (await replica.get(change.id)).status is Status.INTERRUPTED
    with pytest.raises(LeaseLost):
        await lease.save([make_step(0)])
    assert await replica.lease(change.id)


async def test_a_holder_that_was_taken_over_can_write_nothing(place, store, replica):
    change = make_change()
    old = await store.start(change)
    await let_pass(place, 601)
    assert (await replica.counts())[Status.INTERRUPTED] == 1
    assert (await replica.recent(limit=1))[0].status is Status.INTERRUPTED
    new = await replica.lease(change.id)
    for attempt in (
        old.save([make_step(0)]),
        old.update(set_status(Status.APPLIED)),
        old.reserve(["draft"]),
        old.claim_undo(change.id, [0]),
        old.release_undo(change.id, [0]),
    ):
        with pytest.raises(LeaseLost):
            await attempt
    await old.release()
    assert await store.lease(change.id) is None
    assert await store.get(change.id) == change.model_copy(update={"status": Status.INTERRUPTED})
    await new.save([make_step(0)])


async def test_a_lapsed_lease_goes_on_only_if_nobody_acted_on_it(place, store, replica):
    change = make_change()
    lease = await store.start(change)
    await let_pass(place, 601)
    await lease.save([make_step(0)])
    assert (await replica.get(change.id)).status is Status.RUNNING
    await let_pass(place, 601)
    await replica.update(change.id, lambda _: None)
    with pytest.raises(LeaseLost):
        await lease.save([make_step(1)])


async def test_a_lease_renews_itself(place, store, monkeypatch):
    monkeypatch.setattr(lease_module, "LEASE_SECONDS", 0.1)
    await store.start(make_change())
    for _ in range(2):
        before = await place.sql("SELECT lease_until FROM changes")
        async with asyncio.timeout(30):
            while (after := await place.sql("SELECT lease_until FROM changes")) == before:
                await asyncio.sleep(0.02)
        assert after > before


KILLED = """
import asyncio, json, os, sys
from fastlymcpd.changes.store import lease, open_store
from fastlymcpd.config.changes import ChangesSettings
from tests.support.store import make_change, make_step

async def main():
    lease.LEASE_SECONDS = 600
    settings, environ = json.loads(sys.argv[1])
    async with open_store(ChangesSettings(**settings), environ) as store:
        held = await store.start(make_change(id="chg_killed"))
        await held.save([make_step(0, state="sending")])
        os.kill(os.getpid(), 9)

asyncio.run(main())
"""


@pytest.mark.slow
async def test_what_a_killed_holder_saved_is_there(place, store, pytestconfig):
    where = json.dumps([place.settings, place.environ])
    child = await asyncio.create_subprocess_exec(sys.executable, "-c", KILLED, where, cwd=pytestconfig.rootpath)
    assert await child.wait() == -9
    assert await store.lease("chg_killed") is None
    await let_pass(place, 601)
    assert await store.lease("chg_killed")
    change = await store.get("chg_killed")
    assert (change.status, change.steps[0].state) == (Status.INTERRUPTED, StepState.SENDING)


async def test_parallel_saves_share_a_commit_and_outlive_a_cancelled_one(store, replica, monkeypatch):
    commits, save = [], Tables.save
    monkeypatch.setattr(Tables, "save", lambda *arguments: commits.append(1) or save(*arguments))
    change, steps = make_change(), [make_step(index, service_id="shop") for index in range(500)]
    lease = await store.start(change)
    first, *others = (asyncio.create_task(lease.save([step])) for step in steps)
    await asyncio.sleep(0)
    first.cancel()
    await asyncio.gather(*others)
    assert len(commits) == 1
    steps[7].state = StepState.DONE
    await lease.save([steps[7]])
    assert (await replica.get(change.id)).steps == steps
    assert len(await replica.recent(service="shop", limit=5)) == 1


async def test_a_reservation_is_all_or_nothing_and_ends_with_its_change(store, replica):
    first, second = await store.start(make_change()), await replica.start(make_change())
    assert await first.reserve(["a", "b"]) is None
    assert await first.reserve(["a"]) is None
    assert await second.reserve(["c", "b"]) == first.change_id
    assert await asyncio.gather(*map(replica.reserved_by, "abc")) == [first.change_id, first.change_id, None]
    await first.update(set_status(Status.APPLIED))
    assert await second.reserve(["c", "b"]) is None
    assert [await store.reserved_by(key) for key in "abc"] == [None, second.change_id, second.change_id]


async def test_an_interrupted_change_keeps_its_reservations_for_an_hour(place, store):
    async with await store.start(make_change()) as lease:
        await lease.reserve(["draft"])
    await let_pass(place, 3000)
    assert await store.reserved_by("draft") == lease.change_id
    await let_pass(place, 601)
    assert await store.reserved_by("draft") is None


async def test_one_of_many_gets_a_reservation_and_one_an_undo(store, replica):
    original = make_change(status=Status.APPLIED)
    await store.add(original)
    leases = [await each.start(make_change()) for each in (store, replica) * 3]
    holders = await asyncio.gather(*(lease.reserve(["draft"]) for lease in leases))
    assert holders.count(None) == 1
    claims = await asyncio.gather(*(lease.claim_undo(original.id, [0, 1]) for lease in leases))
    assert claims.count(True) == 1

    winner, loser = leases[claims.index(True)], leases[claims.index(False)]
    assert await winner.claim_undo(original.id, [0, 1])
    assert not await loser.claim_undo(original.id, [2, 1])
    await loser.release_undo(original.id, [0])
    await winner.release_undo(original.id, [1])
    assert await store.undone(original.id) == {0}
    assert await loser.claim_undo(original.id, [2, 1])
    assert await replica.undone(original.id) == {0, 1, 2}
