"""After a timeout or an error, the result says what is done and what is left."""

import pytest

from fastlymcpd.broker.call_log import Write
from fastlymcpd.tools.writes import list_writes
from tests.support.fastly import ALWAYS, Reply, Reset, Stall
from tests.support.tools import open_tools

DEPLOY = """const deploy = async (service_id, name) => {
  const v = {service_id, version_id: (await versionApi.cloneServiceVersion({service_id, version_id: 1})).number};
  await backendApi.createBackend({...v, name, address: "a.example.com"});
  await versionApi.activateServiceVersion(v);
};"""


async def test_an_error_says_what_went_live_and_which_drafts_were_left(tools, fastly):
    shop, blog = fastly.add_service("shop"), fastly.add_service("blog")
    reply = await tools.execute(f"{DEPLOY} await deploy('{shop.id}', 'a'); throw Error('stop')")
    assert reply["byService"] == [{"serviceId": shop.id, "activated": [2]}]
    reply = await tools.execute(
        f"""const service_id = '{blog.id}';
        await versionApi.cloneServiceVersion({{service_id, version_id: 1}});
        await dictionaryApi.createDictionary({{service_id, version_id: 2, name: "d"}});
        await dictionaryApi.createDictionary({{service_id, version_id: 2, name: "d"}});"""
    )
    clone, made, failed = reply["writes"]
    assert (clone["target"], clone["version"]) == (f"/service/{blog.id}/version/1/clone", 2)
    found = await tools.execute(f"return dictionaryApi.listDictionaries({{service_id: '{blog.id}', version_id: 2}})")
    assert (made["name"], made["id"]) == ("d", found["result"][0]["id"])
    assert (failed["name"], failed["status"], "id" in failed) == ("d", 409, False)
    assert reply["byService"] == [{"serviceId": blog.id, "draftsLeft": [2], "failed": 1}]


@pytest.mark.parametrize("fault", [Reset(applied=True), Stall(0, applied=True, then=Reply(502))])
async def test_a_version_that_may_be_live_is_not_called_a_draft(tools, fastly, fault):
    shop = fastly.add_service("shop")
    fastly.script(fault, "PUT", "*/activate")
    reply = await tools.execute(f"{DEPLOY} await deploy('{shop.id}', 'a')")
    assert shop.active.number == 2
    assert reply["byService"] == [{"serviceId": shop.id, "maybeActivated": [2], "unknown": 1}]


async def test_a_large_write_is_named_too(tools, fastly):
    shop = fastly.add_service("shop", active=False)
    options = f"service_id: '{shop.id}', version_id: 1, name: 'edge rules', content: '#'.repeat(100000)"
    reply = await tools.execute(f"await vclApi.createCustomVcl({{{options}}})")
    assert reply["writes"][0]["name"] == "edge rules"


async def test_a_timeout_in_a_wait_after_good_writes_says_how_to_go_on(tools, fastly):
    shop = fastly.add_service("shop")
    code = f"{DEPLOY} await deploy('{shop.id}', 'a'); await new Promise(done => setTimeout(done, 9000))"
    reply = await tools.use("execute", code=code, timeout_seconds=2)
    assert "It had made 3 calls." in reply["error"]
    assert reply["hint"].startswith("Do only what `writes` does not show as done.")
    assert "`timeout_seconds` gives more time" in reply["hint"]


async def test_a_timeout_says_what_was_pending(fastly):
    service = fastly.add_service("shop")
    fastly.script(Stall(2), "PUT", times=ALWAYS)
    clone = f"versionApi.cloneServiceVersion({{service_id: '{service.id}', version_id: 1}})"
    code = f"await Promise.all([1, 2, 3].map(() => {clone}))"
    async with open_tools(fastly, fastly.add_token().secret) as tools:
        reply = await tools.use("execute", code=code, timeout_seconds=1.5)
        stuck = await tools.use("execute", code="for (;;);", timeout_seconds=0.2)
    assert "after 1.5 s" in reply["error"]
    assert "2 VersionApi.cloneServiceVersion waiting for its turn" in reply["error"]
    assert "1 VersionApi.cloneServiceVersion waiting for Fastly" in reply["error"]
    assert "endless loop" not in reply["hint"]
    assert reply["byService"] == [{"serviceId": service.id, "draftsLeft": [2], "notSent": 2}]
    assert "endless loop" in stuck["hint"]
    assert "`timeout_seconds`" in stuck["hint"]


async def test_a_caller_may_ask_for_more_time(fastly):
    code = "await new Promise(done => setTimeout(done, 400)); return 1"
    async with open_tools(fastly, sandbox={"timeout_seconds": 0.2}) as tools:
        assert "timed out" in (await tools.use("execute", code=code))["error"]
        assert await tools.use("execute", code=code, timeout_seconds=120) == {"result": 1}
        assert await tools.use("execute", code=code, timeout_seconds="120") == {"result": 1}
        assert "0.2 s (up to 120" in tools.parts.toolbox.listed[1].description


@pytest.mark.parametrize("seconds", [0, -1, 121, float("nan")])
async def test_a_timeout_out_of_range_runs_nothing(tools, seconds):
    assert "at most 120" in (await tools.use("execute", code="return 1", timeout_seconds=seconds))["error"]


async def test_a_read_that_always_stalls_can_be_caught(tools, fastly):
    fastly.script(Stall(), "GET", "/service", times=ALWAYS)
    code = "try { await serviceApi.listServices() } catch (error) { return [error.message, error.hint] }"
    message, hint = (await tools.use("execute", code=code, timeout_seconds=4))["result"]
    assert "in time" in message
    assert "api.read_timeout_seconds" in hint


async def test_a_secret_in_a_target_is_encrypted(tools, fastly):
    key = "ghp_" + "aB3dE6gH9" * 4
    store = fastly.customer.add_kv_store()
    reply = await tools.execute(
        f"await kvStoreItemApi.kvStoreUpsertItem({{store_id: '{store.id}', key: '{key}', body: 'x'}})"
    )
    assert key not in str(reply)
    assert "{ENCRYPTED:" in reply["writes"][0]["target"]


def test_a_long_list_keeps_the_targets_of_what_is_left():
    writes = [Write("A.put", 200 if key < 900 else "not_sent", f"/keys/{key}") for key in range(1000)]
    done, *left = list_writes(writes, 10_000)
    assert done == {"call": "A.put", "status": 200, "count": 900}
    assert [entry["target"] for entry in left] == [f"/keys/{key}" for key in range(900, 1000)]
    assert list_writes(writes, 1000)[1]["firstTargets"][0] == "/keys/900"
