"""Writes: sent once, in order, to their end, and always accounted for. Also the limits on calls."""

import asyncio
import gc
import itertools

import pytest

from fastlymcpd.broker import stages
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.locks import _Queue
from tests.support.fastly import ALWAYS, Reply, Reset, Stall, Truncate, rate_limited

UPDATE = "ServiceApi.updateService"
CLONE = "VersionApi.cloneServiceVersion"
CONFIG_ITEM = "ConfigStoreItemApi.createConfigStoreItem"
KEYS, ITEMS = "/resources/stores/kv/s/keys", "/resources/stores/config/s/item"


async def settle(run):
    """By the time a few reads have come back, any write that was free to go has arrived."""
    for _ in range(3):
        await run.call("TokensApi.getTokenCurrent")


@pytest.mark.parametrize(
    ("fault", "status", "advice"),
    [
        (Reset(applied=True), "unknown", "Read the resource"),
        (Reply(503), 503, "Read the resource"),
        (rate_limited(retry_after=0), 429, "rate limit"),
        (Truncate(), 200, "do not repeat it"),
    ],
    ids=range(4),
)
async def test_a_write_is_sent_once_whatever_becomes_of_it(fastly, run, draft, fault, status, advice):
    await settle(run)
    fastly.script(fault)
    assert advice in (await run.failure(CLONE, **draft)).hint
    assert len(fastly.received("PUT")) == 1
    assert run.writes == [(CLONE, status)]


async def test_a_write_that_never_left_is_not_sent(fastly, run, draft):
    fastly.stop()
    assert "was not sent" in str(await run.failure(CLONE, **draft))
    assert run.writes == [(CLONE, "not_sent")]


async def test_a_write_whose_reply_is_too_large_keeps_its_status(brokers, draft):
    run = await brokers.run(api={"max_response_bytes": 10})
    assert (await run.failure(CLONE, **draft)).status == 200
    assert run.writes == [(CLONE, 200)]


async def test_writes_lists_every_attempt_in_order_and_no_read(brokers, draft):
    run = await brokers.run()
    await run.call(f"{CLONE}WithHttpInfo", **draft)
    await run.call("ServiceApi.listServices")
    await run.failure(UPDATE, nmae="typo")
    await run.failure("fastly.request", method="delete", path="/service/none")
    await run.failure("fastly.request", method="POST", path="/no/such/thing")
    await run.failure("fastly.request", method="POST", path="https://example.com/")
    assert run.writes == [
        (CLONE, 200),
        (UPDATE, "not_sent"),
        ("ServiceApi.deleteService", 404),
        ("fastly.request", 404),
        ("fastly.request", "not_sent"),
    ]


async def test_writes_to_one_service_go_one_at_a_time_in_order(fastly, run, service):
    fastly.script(Stall(0.002), times=ALWAYS)
    comments = [str(number) for number in range(30)]
    await asyncio.gather(*(run.start(UPDATE, service_id=service.id, comment=comment) for comment in comments))
    assert [request.form["comment"] for request in fastly.requests] == comments
    assert all(one.answered_at <= other.arrived_at for one, other in itertools.pairwise(fastly.requests))


async def test_a_large_write_is_built_off_the_loop_and_still_keeps_its_place(fastly, run, service, monkeypatch):
    built_here, build_call = [], stages.build_call
    monkeypatch.setattr(stages, "build_call", lambda *args: built_here.append(args) or build_call(*args))
    comments = ["a b" * 100_000, "small"]
    await asyncio.gather(*(run.start(UPDATE, service_id=service.id, comment=comment) for comment in comments))
    assert [request.form["comment"] for request in fastly.requests] == comments
    assert len(built_here) == 1


def raw(verb, path):
    return "fastly.request", {"method": verb, "path": path}


@pytest.mark.parametrize(
    ("first", "second", "waits"),
    [
        (raw("PUT", "/service/a"), (CLONE, {"service_id": "a", "version_id": 1}), True),
        (raw("PUT", "/service/a"), raw("POST", "/service/a/unknown"), True),
        (raw("PUT", "/service/a"), raw("PUT", "/enabled-products/v1/fanout/services/a"), True),
        (raw("POST", "/ngwaf/v1/workspaces/w/rules"), raw("DELETE", "/ngwaf/v1/workspaces/w/lists/l"), True),
        (raw("PUT", "/resources/stores/kv/s/keys/a"), raw("PUT", "/resources/stores/kv/s/batch"), True),
        (raw("POST", "/service"), raw("POST", "/service"), False),
        (raw("PUT", f"{KEYS}/a"), raw("DELETE", f"{KEYS}/a"), True),
        (raw("PUT", f"{KEYS}/a"), raw("PUT", f"{KEYS}/b"), False),
        (raw("PUT", "/resources/stores/kv/s/batch"), raw("PUT", f"{KEYS}/a"), True),
        ((CONFIG_ITEM, {"config_store_id": "s", "item_key": "a"}), raw("DELETE", f"{ITEMS}/a"), True),
        ((CONFIG_ITEM, {"config_store_id": "s", "item_key": "a"}), raw("DELETE", f"{ITEMS}/b"), False),
        (raw("PUT", "/service/a"), raw("PUT", "/service/b"), False),
        (raw("POST", "/ngwaf/v1/workspaces/w/rules"), raw("POST", "/ngwaf/v1/workspaces/v/rules"), False),
        (raw("PUT", "/service/a"), ("PurgeApi.purgeTag", {"service_id": "a", "surrogate_key": "k"}), False),
        (raw("PUT", "/service/a"), raw("GET", "/service/a"), False),
    ],
)
async def test_which_calls_wait_for_another_executions_write(fastly, brokers, first, second, waits):
    broker = await brokers.broker()
    one, other = brokers.session(broker), brokers.session(broker, fastly.add_token())
    stall = fastly.script(Stall(then=Reply(200, {})), token=brokers.token)
    held = one.start(first[0], **first[1])
    await fastly.until()
    fastly.script(Reply(200, {}), times=ALWAYS)
    following = other.start(second[0], **second[1])
    if waits:
        await settle(other)
        assert [request.verb for request in fastly.requests[1:]] == ["GET"] * 3
    else:
        await following
    stall.release()
    assert await asyncio.gather(held, following) == [{}, {}]


@pytest.mark.parametrize("ids", [{}, {"customer_id": None}], ids=["known", "unknown"])
async def test_one_customer_can_not_hold_up_another_by_naming_its_service(fastly, brokers, draft, ids):
    broker, stranger = await brokers.broker(), fastly.add_token(fastly.add_customer())
    stall = fastly.script(Stall(), token=stranger)
    held = asyncio.create_task(brokers.session(broker, stranger, **ids).failure(CLONE, **draft))
    await fastly.until()
    assert (await brokers.session(broker, **ids).call(CLONE, **draft))["number"] == 2
    stall.release()
    assert (await held).status == 404


@pytest.mark.parametrize("cancel_first", [True, False])
async def test_closing_waits_for_the_sent_write_and_gives_up_the_rest(fastly, run, trail, draft, service, cancel_first):
    stall = fastly.script(Stall(), "PUT")
    fastly.script(Stall(), "GET")
    calls = [run.start(CLONE, **draft), run.start(CLONE, **draft), run.start("ServiceApi.listServices")]
    await fastly.until(count=2)
    for call in calls if cancel_first else ():
        call.cancel()
    closing = asyncio.create_task(run.session.close())
    await asyncio.wait(calls[1:])
    assert not closing.done()
    assert run.writes == [(CLONE, "unknown"), (CLONE, "not_sent")]
    stall.release()
    await closing
    assert run.writes == [(CLONE, 200), (CLONE, "not_sent")]
    assert len(service.versions) == 2
    ends = {record["callId"]: record["status"] for record in trail.records() if record["phase"] == "end"}
    assert ends == {1: 200, 2: "not_sent", 3: "unknown"}
    outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert all(isinstance(each, asyncio.CancelledError if cancel_first else CallError) for each in outcomes[1:])
    assert "has ended" in str(await run.failure(CLONE, **draft))


async def test_a_write_that_is_cancelled_at_any_moment_is_reported_as_it_was(fastly, brokers, service):
    broker, reported = await brokers.broker(), {}
    for turns in [*range(1, 60), None]:
        run = brokers.session(broker)
        call = run.start(UPDATE, service_id=service.id, comment=str(turns))
        for _ in range(turns or 0):
            await asyncio.sleep(0 if turns < 30 else 0.0001)
        if turns is None:
            await call
        call.cancel()
        await run.session.close()
        reported[str(turns)] = run.writes[0][1]
    arrived = [request.form["comment"] for request in fastly.requests]
    assert arrived == [comment for comment, status in reported.items() if status != "not_sent"]
    assert set(reported.values()) == {"not_sent", 200}


async def test_a_sent_write_outlives_the_deadline_and_one_that_is_waiting_does_not(fastly, brokers, draft):
    broker = await brokers.broker()
    stall = fastly.script(Stall())
    run = brokers.session(broker, seconds=2)
    sent = run.start(CLONE, **draft)
    await fastly.until()
    assert "was not sent" in str(await run.failure(CLONE, **draft))
    stall.release()
    assert (await sent)["number"] == 2
    assert run.writes == [(CLONE, 200), (CLONE, "not_sent")]


async def test_a_write_has_a_time_limit_of_its_own_and_then_frees_its_turn(fastly, brokers, draft):
    run = await brokers.run(api={"write_timeout_seconds": 1})
    fastly.script(Stall())
    assert "outcome is unknown" in str(await run.failure(CLONE, **draft))
    await run.call(CLONE, **draft)
    assert run.writes == [(CLONE, "unknown"), (CLONE, 200)]


async def test_no_queue_is_kept_for_a_resource_once_its_writes_are_done(brokers):
    def locks():
        gc.collect()
        return sum(type(each) is _Queue for each in gc.get_objects())

    run = await brokers.run()
    await run.failure(UPDATE, service_id="first")
    before = locks()
    for number in range(20):
        await run.failure(UPDATE, service_id=str(number))
    assert locks() <= before + 1


async def test_calls_beyond_the_concurrency_limit_queue(fastly, brokers):
    broker = await brokers.broker(api={"max_concurrent_calls": 3})
    stall = fastly.script(Stall(), path="/service", times=ALWAYS)
    run = brokers.session(broker)
    calls = [run.start("ServiceApi.listServices") for _ in range(10)]
    await fastly.until(count=3)
    await settle(brokers.session(broker))
    assert len(fastly.received(path="/service")) == 3
    stall.release()
    assert await asyncio.gather(*calls) == [[]] * 10


async def test_calls_over_the_limit_are_refused_and_their_records_are_bounded(fastly, brokers, trail, draft):
    run = await brokers.run(api={"max_calls": 3})
    outcomes = await asyncio.gather(*(run.start(CLONE, **draft) for _ in range(50)), return_exceptions=True)
    assert all("api.max_calls" in str(error) for error in outcomes[3:])
    assert (len(fastly.requests), run.session.calls_made) == (3, 50)
    assert [status for _, status in run.writes] == [200] * 3 + ["not_sent"] * 3
    assert len(trail.records()) == 9
    assert run.session.hints == ["Calls after the first 6 were not sent, and are not listed in `writes`."]


async def test_a_write_that_waits_for_its_turn_holds_no_slot(fastly, brokers, service):
    run = await brokers.run(api={"max_concurrent_calls": 2})
    stall = fastly.script(Stall(), "PUT")
    writes = [run.start(UPDATE, service_id=service.id, comment=str(number)) for number in range(10)]
    await fastly.until()
    await run.call("ServiceApi.listServices")
    await run.call("PurgeApi.purgeTag", service_id=service.id, surrogate_key="k")
    stall.release()
    await asyncio.gather(*writes)


async def test_each_write_waits_for_at_most_one_of_a_busy_colleague(fastly, brokers, service):
    broker = await brokers.broker()
    busy, other = brokers.session(broker), brokers.session(broker)
    fastly.script(Stall(0.005), times=ALWAYS)
    queued = [busy.start(UPDATE, service_id=service.id, comment="b") for _ in range(20)]
    await fastly.until()
    for _ in range(4):
        await other.call(UPDATE, service_id=service.id, comment="o")
    await asyncio.gather(*queued)
    assert "".join(request.form["comment"] for request in fastly.requests).strip("b") == "obobobo"


async def test_keys_go_in_parallel_and_each_keys_writes_in_order(fastly, run):
    store = {"store_id": fastly.customer.add_kv_store().id}
    stall = fastly.script(Stall(), "PUT", times=50)
    writes = [
        run.start("KvStoreItemApi.kvStoreUpsertItem", **store, key=str(key), body=value)
        for key in range(50)
        for value in "abc"
    ]
    await fastly.until(count=50)
    assert {request.body for request in fastly.requests} == {b"a"}
    stall.release()
    await asyncio.gather(*writes)
    for key in range(50):
        assert [each.body for each in fastly.received(path=f"*/keys/{key}")] == [b"a", b"b", b"c"]


async def test_a_stalled_read_is_tried_again(fastly, brokers):
    run = await brokers.run(api={"read_timeout_seconds": 0.3})
    fastly.script(Stall())
    assert await run.call("ServiceApi.listServices") == []
