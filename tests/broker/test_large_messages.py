"""Large replies and requests, from a real child to the stand-in."""

import asyncio
import json

import pytest

from fastlymcpd.app import wiring
from fastlymcpd.broker.request.call import Call, Request
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Origin
from fastlymcpd.config.base import MIB
from fastlymcpd.resources.share import Resources
from fastlymcpd.resources.workers import ON_LOOP_BYTES
from fastlymcpd.sandbox.deadline import Deadline
from tests.support.calls import make_caller
from tests.support.fastly import ALWAYS, Reply
from tests.support.tools import open_tools
from tests.support.waiting import until

JSON = {"Content-Type": "application/json"}
AMPLE = {"timeout_seconds": 100}
TIGHT = {"reply_memory_mb": 4, "request_memory_mb": 1}


@pytest.fixture
def resources(monkeypatch):
    """Those of each server that the test opens."""
    made = []
    monkeypatch.setattr(wiring, "Resources", lambda *sizes: made.append(Resources(*sizes)) or made[-1])
    return made


def one_megabyte(fastly, verb="GET", path="/service", **options):
    fastly.script(Reply(200, json.dumps(["x" * 998] * 1000).encode(), JSON, **options), verb, path, times=ALWAYS)


@pytest.mark.slow
async def test_the_largest_things_that_users_bring_fit_by_default(fastly):
    store = fastly.customer.add_kv_store()
    keys = fastly.customer.add_kv_store(values={f"key-{number:06}": b"" for number in range(100_000)})
    versions = [{"number": number, "comment": "c" * 250} for number in range(400)]
    services = json.dumps([{"id": f"s{number}", "versions": versions} for number in range(100)]).encode()
    fastly.script(Reply(200, services, JSON, gzip=True), "GET", "/service")
    round_trip = """
        const item = {store_id: "%s", key: "k"}, body = %s;
        await kvStoreItemApi.kvStoreUpsertItem({...item, body});
        const back = await kvStoreItemApi.kvStoreGetItem(item);
        return [back.length, typeof back, back.at(-1)]"""
    async with open_tools(fastly, fastly.add_token().secret, sandbox=AMPLE) as tools:
        text = await tools.execute(round_trip % (store.id, """'"a"\\n'.repeat(25 * 2 ** 18)"""))
        assert text["result"] == [25 * MIB, "string", "\n"]
        binary = await tools.execute(round_trip % (store.id, "new Uint8Array(25 * 2 ** 20).fill(255, -1)"))
        assert binary["result"] == [25 * MIB, "object", 255]
        listed = await tools.execute(f"""
            let versions = 0, keys = new Set();
            for (const service of await serviceApi.listServices({{per_page: 100}})) versions += service.versions.length;
            const listing = fastly.paginate(kvStoreItemApi.kvStoreListItemKeys, {{store_id: "{keys.id}"}});
            for await (const key of listing) keys.add(key);
            return [versions, keys.size]""")
    assert listed["result"] == [40_000, 100_000]
    assert len(fastly.received("GET", f"*/{keys.id}/keys")) == 100


async def test_each_refusal_names_its_setting(fastly):
    one_megabyte(fastly)
    limits = {"max_response_bytes": 1000, "max_request_bytes": 1000, "max_calls": 1}
    async with open_tools(fastly, fastly.add_token().secret, api=limits) as tools:
        reply = await tools.execute("""
            const calls = [{}, {sort: "x".repeat(1000)}, {}].map(options => serviceApi.listServices(options));
            return (await Promise.allSettled(calls)).map(({reason}) => reason.message + reason.hint)""")
    assert [f"api.{name}" in text for name, text in zip(limits, reply["result"], strict=True)] == [True] * 3


async def test_large_reads_and_writes_at_once_wait_for_a_small_budget_and_keep_their_order(fastly, resources):
    one_megabyte(fastly, gzip=True)
    store = fastly.customer.add_kv_store()
    async with open_tools(fastly, fastly.add_token().secret, admission=TIGHT, sandbox=AMPLE) as tools:
        reply = await tools.execute(f"""
            const calls = [];
            for (let i = 0; i < 12; i++) {{
                const body = "x".repeat(i % 2 ? i : 1.2e6 + i);
                calls.push(serviceApi.listServices().then(list => list.length));
                calls.push(kvStoreItemApi.kvStoreUpsertItem({{store_id: "{store.id}", key: "k", body}}).then(() => 1));
            }}
            return Promise.all(calls)""")
    assert reply["result"] == [1000, 1] * 12
    assert [len(request.body) % 100 for request in fastly.received("PUT")] == list(range(12))
    assert (resources[0].replies.held_bytes, resources[0].requests.held_bytes) == (0, 0)


async def test_a_child_that_reads_nothing_holds_only_its_share_until_it_ends(fastly, resources):
    one_megabyte(fastly)
    async with open_tools(fastly, fastly.add_token().secret, admission=TIGHT, sandbox=AMPLE) as tools:
        replies = resources[0].replies
        stuck = asyncio.create_task(tools.execute("for (let i = 0; i < 10; i++) serviceApi.listServices(); for (;;);"))
        await until(lambda: replies.waiting >= 8)
        other = {"token": fastly.add_token().secret, "customer_id": "other"}
        assert (await tools.execute("return (await serviceApi.listServices()).length", **other))["result"] == 1000
        assert replies.waiting >= 8
        assert 0 < replies.held_bytes < 2 * MIB
        stuck.cancel()
        await until(lambda: (replies.held_bytes, replies.waiting) == (0, 0))


async def test_waiting_for_room_is_no_timeout_and_a_call_outside_a_session_keeps_nothing(fastly, brokers):
    one_megabyte(fastly, "POST")
    broker, replies = await brokers.broker(api={"write_timeout_seconds": 1}), brokers.resources.replies
    link = broker.link(make_caller("request", token=brokers.token.secret), Deadline(100))
    with replies.account("other", "other").hold(replies.total_bytes):
        sending = asyncio.create_task(
            link.send(Call.of(load_catalog(), Request("POST", Origin.API, "/service", {}, None)))
        )
        await until(lambda: replies.waiting)
        await asyncio.sleep(1.1)
    assert len(json.loads((await sending).body)) == 1000
    assert replies.held_bytes == 0


async def test_a_large_read_leaves_no_timer_on_its_connection(fastly, brokers):
    one_megabyte(fastly, gzip=True)
    run = await brokers.run(api={"read_timeout_seconds": 1})
    await run.call("ServiceApi.listServices")
    await asyncio.sleep(1.1)
    assert (await run.call("ServiceApi.createService", name="next"))["name"] == "next"


async def test_a_worker_seals_pages_and_refuses_as_the_loop_does(fastly, brokers):
    run, padding = await brokers.run(policy={"deny": ["*.createService"]}), "x" * ON_LOOP_BYTES
    pages = [[{"id": "a", "comment": padding + brokers.token.secret}], [{"id": "a"}, {"id": "b"}]]
    fastly.script(Reply(200, pages[0], {"Link": '</service?page=2>; rel="next"'}))
    fastly.script(Reply(200, pages[1]))
    items = await run.paginate("ServiceApi.listServices")
    assert [item["id"] for item in items] == ["a", "b"]
    assert brokers.token.secret not in items[0]["comment"]
    assert any("own API token" in hint for hint in run.session.hints)
    refusal = await run.failure("fastly.request", method="POST", path="/service", body={"comment": padding})
    assert (refusal.rule, run.writes) == ("policy.deny", [("ServiceApi.createService", "not_sent")])
