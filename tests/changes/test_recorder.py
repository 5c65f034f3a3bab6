"""The recorder behind a real session, in front of the stand-in and a real store."""

import asyncio
import sqlite3

import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes import journal
from fastlymcpd.changes.model import Activation, Status, StepState
from fastlymcpd.changes.services import draft_key
from fastlymcpd.changes.store import open_store
from fastlymcpd.config.changes import ChangesSettings
from tests.support.fastly import Reply, Reset, Stall
from tests.support.senders import at, executing, planning, recording
from tests.support.store import make_change


@pytest.fixture
async def store(tmp_path):
    async with open_store(ChangesSettings(), {"STATE_DIRECTORY": str(tmp_path / "state")}) as store:
        yield store


@pytest.fixture
async def run(broker, brokers, store):
    return recording(broker, brokers.token, store)


@pytest.fixture
def item(shop):
    return {"service_id": shop.id, "dictionary_id": shop.flags, "dictionary_item_key": "a"}


def reads(fastly):
    return [request.path for request in fastly.requests if request.verb == "GET"]


async def test_a_release_is_stored_and_costs_one_read_just_before_its_activation(fastly, run, store, shop):
    draft = at(shop, (await run.cloneServiceVersion(**at(shop, 3)))["number"])
    await run.createBackend(**draft, name="b", address="b.example.com")
    assert reads(fastly) == []
    shop.activate(2)
    await run.activateServiceVersion(**draft)
    await run.sender.close(failed=False)
    stored = await store.get(run.change.id)
    assert (stored.status, stored.services[shop.id].name, run.sender.stored) == (Status.APPLIED, "shop", True)
    assert [(step.effect, step.state) for step in stored.steps] == [("draft", "done")] * 2 + [("live", "done")]
    assert (stored.steps[0].new_version.actual, stored.steps[2].activation) == (4, Activation(before=2, after=4))
    assert "shop" in stored.summary
    assert reads(fastly) == [f"/service/{shop.id}"]


async def test_a_step_is_stored_before_it_is_sent(fastly, run, store, item):
    stall = fastly.script(Stall(), "PATCH")
    write = asyncio.create_task(run.updateDictionaryItem(**item, item_value="2"))
    await fastly.until("PATCH", "*")
    stored = await store.get(run.change.id)
    stall.release()
    await write
    assert (stored.status, stored.steps[0].state) == (Status.RUNNING, StepState.SENDING)
    assert stored.steps[0].edits[0].before == {"item_value": "1"}


@pytest.mark.parametrize(
    ("fault", "state"), [(Reply(400, {}), "failed"), (Reply(502, {}), "unknown"), (Reset(applied=True), "unknown")]
)
async def test_a_write_that_fails_is_stored_as_refused_or_unknown(fastly, run, store, item, fault, state):
    fastly.script(fault, "PATCH")
    with pytest.raises(CallError):
        await run.updateDictionaryItem(**item, item_value="2")
    await run.sender.close(failed=True)
    stored = await store.get(run.change.id)
    assert (stored.status, stored.steps[0].state) == (Status.FAILED, state)


async def test_parallel_writes_to_one_target_each_keep_what_they_replaced(run, shop, item):
    await asyncio.gather(*(run.updateDictionaryItem(**item, item_value=value) for value in "234"))
    assert [step.edits[0].before["item_value"] for step in run.steps] == ["1", "2", "3"]
    assert shop.items[shop.flags]["a"] == "4"


async def test_a_write_that_is_overtaken_reads_again(fastly, broker, brokers, run, shop, item):
    stall = fastly.script(Stall(), "PATCH")
    batch = {"items": [{"op": "upsert", "item_key": "a", "item_value": "theirs"}]}
    theirs = asyncio.create_task(
        executing(broker, brokers.token).bulkUpdateDictionaryItem(
            service_id=shop.id, dictionary_id=shop.flags, bulk_update_dictionary_list_request=batch
        )
    )
    await fastly.until("PATCH", "*/items")
    ours = asyncio.create_task(run.updateDictionaryItem(**item, item_value="ours"))
    await fastly.until("GET", "*/item/a")
    stall.release()
    await asyncio.gather(theirs, ours)
    assert run.steps[0].edits[0].before == {"item_value": "theirs"}


async def test_parallel_kv_writes_cost_one_read_each(fastly, run):
    kv = fastly.customer.add_kv_store(values={"k0": b"old"})
    await asyncio.gather(*(run.kvStoreUpsertItem(store_id=kv.id, key=f"k{n}", body="new") for n in range(20)))
    assert len(reads(fastly)) == 20
    assert [edit.before for step in run.steps for edit in step.edits if edit.before] == [{"value": "old"}]


async def test_a_denied_read_only_leaves_the_earlier_value_unknown(brokers, store, shop, item):
    denied = ["DictionaryItemApi.getDictionaryItem", "ServiceApi.getService"]
    run = recording(await brokers.broker(policy={"deny": denied}), brokers.token, store)
    await run.updateDictionaryItem(**item, item_value="2")
    await run.updateBackend(**at(shop, shop.clone(3).number), backend_name="web", port=1)
    await run.activateServiceVersion(**at(shop, 4))
    assert "refused" in run.steps[0].edits[0].unread
    assert (run.steps[1].effect, run.steps[2].activation) == (Effect.LIVE, None)
    assert (shop.items[shop.flags]["a"], shop.active.number) == ("2", 4)


@pytest.mark.parametrize("record", [True, False])
async def test_the_check_sees_an_edit_of_a_staged_version_as_live(fastly, broker, brokers, store, shop, record):
    def check(call, effect):
        if effect is Effect.LIVE and "activate" not in call.name:
            raise CallError("needs approval")

    run = recording(broker, brokers.token, store, check, record=record, exact_effects=True)
    shop.clone(3), shop.stage(shop.clone(3).number)
    limiters = [shop.version(number).add("rate-limiters", name="r")["id"] for number in (4, 5)]
    await run.updateBackend(**at(shop, 4), backend_name="web", port=1)
    await run.updateRateLimiter(rate_limiter_id=limiters[0], rps_limit=1)
    own = at(shop, (await run.cloneServiceVersion(**at(shop, 3)))["number"])
    results = await asyncio.gather(
        run.updateRateLimiter(rate_limiter_id=limiters[1], rps_limit=1),
        run.updateBackend(**at(shop, 5), backend_name="web", port=1),
        return_exceptions=True,
    )
    results += await asyncio.gather(
        run.activateServiceVersionEnvironment(**own, environment_name="staging"),
        run.updateBackend(**own, backend_name="web", port=1),
        return_exceptions=True,
    )
    assert [isinstance(result, CallError) for result in results] == [True, True, False, True]
    assert [version.resources["backend"]["web"]["port"] for version in shop.versions[3:]] == [1, 80, 80]


@pytest.mark.parametrize("record", [True, False])
async def test_a_reserved_draft_refuses_writes_until_its_change_ends(fastly, broker, brokers, store, shop, record):
    run, draft = recording(broker, brokers.token, store, record=record), at(shop, shop.clone(3).number)
    async with await store.start(make_change(id="chg_other")) as lease:
        await lease.reserve([draft_key(fastly.customer.id, shop.id, 4)])
        for refused in (
            run.updateBackend(**draft, backend_name="web", port=1),
            run.activateServiceVersion(**draft),
            run.call("fastly.request", method="PUT", path=f"/service/{shop.id}/version/04/unheard-of"),
        ):
            with pytest.raises(CallError, match="chg_other is being applied"):
                await refused
        assert {request.verb for request in fastly.requests} <= {"GET"}
        await lease.update(lambda change: setattr(change, "status", Status.APPLIED))
    await run.updateBackend(**draft, backend_name="web", port=1)


async def test_with_recording_off_nothing_is_read_or_stored(fastly, broker, brokers, store, shop, item):
    run = recording(broker, brokers.token, store, record=False)
    await run.updateDictionaryItem(**item, item_value="2")
    await run.activateServiceVersion(**at(shop, shop.clone(3).number))
    await run.sender.close(failed=False)
    assert (reads(fastly), await store.recent(limit=1), run.sender.stored, run.sender.hints) == ([], [], False, [])


async def test_with_no_usable_store_writes_go_on_with_one_hint(broker, brokers, tmp_path, shop, item):
    (tmp_path / "file").touch()
    async with open_store(ChangesSettings(), {"STATE_DIRECTORY": str(tmp_path / "file")}) as store:
        run = recording(broker, brokers.token, store)
        await run.updateDictionaryItem(**item, item_value="2")
        await run.activateServiceVersion(**at(shop, shop.clone(3).number))
        await run.sender.close(failed=False)
    assert (shop.active.number, run.sender.stored, len(run.sender.hints)) == (4, False, 1)


async def test_writes_do_not_wait_for_a_store_that_hangs(run, store, tmp_path, shop, item, monkeypatch):
    monkeypatch.setattr(journal, "WRITE_PATIENCE_SECONDS", 0.01)
    await store.add(make_change())
    blocker = sqlite3.connect(next((tmp_path / "state").glob("*.db")), isolation_level=None)
    blocker.execute("BEGIN IMMEDIATE")
    for value in "23":
        await run.updateDictionaryItem(**item, item_value=value)
    await run.sender.close(failed=False)
    assert (shop.items[shop.flags]["a"], len(run.sender.hints)) == ("3", 1)
    blocker.close()
    await asyncio.gather(*journal._running)
    assert [step.state for step in (await store.get(run.change.id)).steps] == ["done", "done"]


async def test_a_new_credential_is_not_kept(fastly, run):
    await run.createAccessKey(access_key={"description": "d", "permission": "read-only-admin"})
    [key] = fastly.customer.records["/resources/object-storage/access-keys"].values()
    assert key["secret_key"] not in run.change.model_dump_json()


async def test_a_marker_from_a_plan_is_not_written(fastly, broker, brokers, run, item):
    made = await planning(broker, brokers.token).kvStoreCreate(kv_store_request_create_or_update={"name": "s"})
    with pytest.raises(CallError, match="placeholder id"):
        await run.updateDictionaryItem(**item, item_value=made["id"])
    assert fastly.requests == []
