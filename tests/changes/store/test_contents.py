"""What the store keeps, finds, hides and removes."""

import asyncio
import base64
import secrets
import time

import pytest

from fastlymcpd.changes.model import Actor, Edit, PinnedDiff, ServiceState, Status
from fastlymcpd.changes.store import NoSuchChange, StoreError, schema
from fastlymcpd.changes.store.cipher import StoreCipher
from tests.support.store import make_change, make_step, set_status

DAY = 86400


def full_of(text):
    edit = Edit(kind="item", name=text, target=text, before={text: [text, 1.5, 2**70, None]}, after={"value": text})
    step = make_step(0, service_id=text, edits=[edit], reply={"value": text}, error=text)
    step.request |= {"target": text, "headers": {"X": text}, "body": text}
    return make_change(
        author=Actor(id=text, customer_id=text),
        **dict.fromkeys(("code", "reason", "summary", "undoes"), text),
        services={text: ServiceState(name=text)},
        diffs=[PinnedDiff(service_id=text, base=1, version=2, text=text)],
        steps=[step, *map(make_step, range(1, 12))],
    )


async def test_a_change_comes_back_exactly(store, replica):
    change = full_of("'); DROP TABLE changes; -- $1 ? \0 \ud800 é 🙂")
    await store.add(change)
    assert await replica.get(change.id) == change
    with pytest.raises(StoreError, match="already"):
        await replica.add(change)


async def test_a_deeply_nested_value_never_makes_a_change_unreadable(store):
    outcomes = set()
    for depth in (50, 120, 240, 250, 253, 254, 255, 256, 260, 2000):
        change = make_change(steps=[make_step(0)])
        for _ in range(depth):
            change.steps[0].reply = [change.steps[0].reply]
        try:
            await store.add(change)
        except StoreError as error:
            outcomes.add(str(error).replace(change.id, "it"))
            assert await store.get(change.id) is None
        else:
            outcomes.add("kept")
            assert (await store.get(change.id)).steps[0].reply == change.steps[0].reply
    assert outcomes == {"kept", "Change it has a value that is nested too deeply or is not JSON."}


async def test_an_unknown_id(store):
    for unknown in ("chg_0", "", "\0", "\ud800"):
        assert await store.get(unknown) is None
        with pytest.raises(NoSuchChange):
            await store.update(unknown, set_status(Status.APPLIED))
        with pytest.raises(NoSuchChange):
            await store.lease(unknown)


async def test_recent_filters_and_counts(store):
    now, bob = time.time(), Actor(id="user:bob", customer_id="acme")
    first = make_change(created=now - 30, services={"shop": ServiceState(name="Shop")}, status=Status.APPLIED)
    second = make_change(created=now - 20, author=bob, steps=[make_step(0, service_id="shop")])
    third = make_change(created=now - 10, author=bob, undoes=first.id)
    for change in (second, third, first):
        await store.add(change)

    async def found(limit=10, **filters):
        return [change.id for change in await store.recent(limit=limit, **filters)]

    assert await found() == [third.id, second.id, first.id]
    assert await found(limit=1) == await found(undoes=first.id) == await found(since=now - 15) == [third.id]
    assert await found(author="user:ann") == [first.id]
    assert await found(customer="acme") == [third.id, second.id]
    assert await found(service="shop") == [second.id, first.id]
    assert await found(service="shop", author=bob.id) == [second.id]
    assert await found(author="") == await found(service="%") == []
    assert (await store.recent(limit=2))[1] == second.model_copy(update={"steps": []})
    assert await store.counts() == dict.fromkeys(Status, 0) | {Status.PLANNED: 2, Status.APPLIED: 1}


async def test_replicas_that_start_and_update_at_once_lose_nothing(store, replica):
    await asyncio.gather(store.counts(), replica.counts())
    change = make_change(steps=[make_step(0)])
    await store.add(change)

    def note(current):
        current.problems.append(str(len(current.problems)))

    await asyncio.gather(*(each.update(change.id, note) for each in (store, replica) * 10))
    assert await store.get(change.id) == change.model_copy(update={"problems": [str(n) for n in range(20)]})


async def test_an_edit_that_raises_changes_nothing(store):
    change = make_change(steps=[make_step(0)])
    await store.add(change)

    def abort(current):
        current.status = Status.REJECTED
        raise KeyError(current.digest)

    with pytest.raises(KeyError, match=change.digest):
        await store.update(change.id, abort)
    assert await store.get(change.id) == change


@pytest.mark.parametrize("encrypted", [True, False])
async def test_no_canary_is_in_the_bytes_of_the_database(place, store, monkeypatch, encrypted):
    if not encrypted:
        monkeypatch.setattr(StoreCipher, "encrypt", lambda self, _id, _part, model: model.model_dump_json().encode())
    canary = secrets.token_hex(12)
    change = full_of(canary)
    async with await store.start(change) as lease:
        await lease.save(change.steps)
        await lease.reserve([canary])
        stored = b"".join(path.read_bytes() for path in place.files())
    assert change.id.encode() in stored
    forms = (canary.encode(), canary.encode().hex().encode(), base64.b64encode(canary.encode()))
    assert any(form in stored for form in forms) is not encrypted


async def test_contents_are_bound_to_their_row(place, store):
    ours, theirs, swapped = changes = [make_change(steps=[make_step(0), make_step(1)]) for _ in range(3)]
    for change in changes:
        await store.add(change)
    for change, source, part in ((ours, theirs, 0), (swapped, swapped, 1)):
        content = f"SELECT content FROM parts WHERE change_id = '{source.id}' AND part = {part}"
        await place.sql(f"UPDATE parts SET content = ({content}) WHERE change_id = '{change.id}' AND part = 0")
        with pytest.raises(StoreError, match="damaged or altered"):
            await store.get(change.id)
    await place.sql("UPDATE changes SET status = 'applied'")
    assert await store.get(theirs.id) == theirs


async def test_one_damaged_change_does_not_hide_the_others(place, store, caplog):
    good, damaged = make_change(), make_change()
    await store.add(good)
    await store.add(damaged)
    await place.sql(f"UPDATE parts SET content = 'x' WHERE change_id = '{damaged.id}'")
    assert await store.recent(limit=5) == [good]
    assert damaged.id in caplog.text


async def test_a_wrong_key_is_refused_and_loses_nothing(place, store, tmp_path):
    change = make_change()
    await store.add(change)
    (tmp_path / "other").write_text(secrets.token_hex(32))
    async with place.open(key_file=tmp_path / "other") as wrong:
        for attempt in (wrong.get(change.id), wrong.add(make_change()), wrong.prune()):
            with pytest.raises(StoreError, match="another store key"):
                await attempt
    assert await store.recent(limit=5) == [change]


async def test_a_migration_is_whole_and_an_older_version_then_refuses(place, store, monkeypatch):
    change = make_change()
    await store.add(change)
    add_column = "ALTER TABLE changes ADD COLUMN extra TEXT"
    with monkeypatch.context() as newer:
        newer.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, [add_column, "NOT SQL"]])
        async with place.open() as upgraded:
            with pytest.raises(StoreError, match="syntax"):
                await upgraded.counts()
            schema.MIGRATIONS[-1].pop()
            assert await upgraded.get(change.id) == change
    assert await place.sql("SELECT extra FROM changes") == [(None,)]
    for _ in ("while it is connected", "when it connects"):
        with pytest.raises(StoreError, match=f"schema is version {len(schema.MIGRATIONS) + 1}.*upgrade"):
            await store.add(make_change())


async def test_old_changes_are_removed_but_not_those_in_progress(place):
    old = [make_change(created=time.time() - 3 * DAY, steps=[make_step(0, service_id="shop")]) for _ in range(3)]
    running, interrupted, finished = old
    young = make_change(created=time.time() - DAY)
    async with place.open() as holder, await holder.start(running):
        await (await holder.start(interrupted)).release()
        await holder.add(finished)
        await holder.add(young)
        async with place.open(keep_days=2) as store:
            await store.counts()
        assert {change.id for change in await holder.recent(limit=9)} == {running.id, interrupted.id, young.id}
    for table in ("parts", "services"):
        assert await place.sql(f"SELECT 1 FROM {table} WHERE change_id = '{finished.id}'") == []


async def test_the_oldest_changes_make_room_but_not_a_running_one(place):
    running, *others = (make_change(code="x" * 300_000) for _ in range(7))
    async with place.open(max_mb=1) as store:
        await store.start(running)
        for change in others:
            await store.add(change)
        with pytest.raises(StoreError, match=r"changes\.max_mb"):
            await store.add(make_change(code="x" * 1_100_000))
    assert await place.sql("SELECT id FROM changes ORDER BY created") == [
        (each.id,) for each in (running, *others[-3:])
    ]
