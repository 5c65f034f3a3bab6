"""A database that is lost, hung, full or not to be had gives StoreError, and the store recovers with it."""

import asyncio
import secrets
import sys
from contextlib import suppress

import pytest

from fastlymcpd.changes.store import StoreError
from tests.support.store import make_change, make_step


async def recovered(store):
    async with asyncio.timeout(30):
        while True:
            with suppress(StoreError):
                return await store.add(make_change())
            await asyncio.sleep(0.02)


async def test_a_lost_database_warns_once_and_comes_back(place, store, caplog):
    change = make_change()
    lease = await store.start(change)
    await lease.save([make_step(0)])
    with place.lost():
        for attempt in (store.get(change.id), store.add(make_change()), store.counts(), lease.save([make_step(1)])):
            with pytest.raises(StoreError, match="can't be used"):
                await attempt
    assert len(caplog.records) == 1
    await lease.save([make_step(2)])
    assert [step.index for step in (await store.get(change.id)).steps] == [0, 2]


async def test_a_hung_database_holds_up_one_caller_until_its_timeout(place):
    async with place.open(timeout_seconds=1) as store:
        await recovered(store)
        with place.hung():
            with pytest.raises(StoreError, match="no answer within 1 seconds"):
                await store.add(make_change(id="chg_hung"))
            # With no time at all, this fails only if it does not wait.
            with pytest.raises(StoreError, match="no answer"):
                async with asyncio.timeout(0):
                    await store.add(make_change())
        await recovered(store)
        assert await store.get("chg_hung") is None


async def test_a_cancelled_caller_leaves_no_transaction_open(store, replica):
    change = make_change()
    await store.add(change)
    update = asyncio.create_task(store.update(change.id, lambda current: update.cancel()))
    await asyncio.wait([update])
    assert update.cancelled()
    for each in (replica, store):
        await each.update(change.id, lambda current: current.problems.append("edited"))
    assert (await store.get(change.id)).problems == ["edited", "edited"]


async def test_a_closed_store_has_released_its_leases(place, replica):
    change = make_change()
    async with place.open() as store:
        await store.start(change)
    assert await replica.lease(change.id)
    with pytest.raises(StoreError, match="stopping"):
        await store.get(change.id)


@pytest.mark.parametrize("problem", ["no key", "bad key", "wrong password", "no driver"])
async def test_postgres_says_what_it_lacks_and_quotes_no_secret(postgres_place, tmp_path, monkeypatch, caplog, problem):
    secret = secrets.token_hex(9)
    (tmp_path / "secret").write_text(secret)
    settings, message = {
        "no key": ({"key_file": None}, "openssl rand -hex 32"),
        "bad key": ({"key_file": tmp_path / "secret"}, "64 hex digits"),
        "wrong password": ({"password_file": tmp_path / "secret"}, "password authentication failed"),
        "no driver": ({}, r"fastlymcpd\[postgres\]"),
    }[problem]
    if problem == "no driver":
        monkeypatch.setitem(sys.modules, "asyncpg", None)
    async with postgres_place.open(**settings) as store:
        with pytest.raises(StoreError, match=message) as caught:
            await store.counts()
    assert not any(text in caplog.text + str(caught.value) for text in (secret, postgres_place.cluster.password))


async def test_postgres_takes_no_password_from_the_environment(postgres_place, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", postgres_place.cluster.password)
    async with postgres_place.open(password_file=None) as store:
        with pytest.raises(StoreError, match="password"):
            await store.counts()
