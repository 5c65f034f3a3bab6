"""The planner behind a real session, in front of the stand-in."""

import asyncio
import base64
import copy
import json
import re

import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.build import build_method_call
from fastlymcpd.catalog.model import Effect
from fastlymcpd.catalog.usage import Usage
from fastlymcpd.changes import waves
from fastlymcpd.changes.held.responses import json_response
from fastlymcpd.changes.held.shapes import blank
from fastlymcpd.changes.markers import MARKER, needs, resolve
from fastlymcpd.changes.model import Actor, Change, Status
from fastlymcpd.changes.planner import Planner
from fastlymcpd.shield.scanner import holds_secret
from tests.support.fastly import ALWAYS, Reply, Stall, snapshot
from tests.support.options import CALLABLE, CATALOG
from tests.support.senders import at, executing, planning


@pytest.fixture
async def plan(broker, brokers):
    return planning(broker, brokers.token)


async def status_of(call):
    try:
        await call
    except CallError as error:
        return error.status
    return "ok"


async def two_passes(api, shop):
    seen = []
    for name in ("first", "second"):
        active = (await api.getServiceDetail(service_id=shop.id))["active_version"]
        seen.append((active["number"], {each["name"]: each["port"] for each in active["backends"]}))
        draft = at(shop, (await api.cloneServiceVersion(**at(shop, active["number"])))["number"])
        web = await api.getBackend(**draft, backend_name="web")
        await api.updateBackend(**draft, backend_name="web", port=web["port"] + 1)
        await api.createBackend(**draft, name=name, address="new.example.com", port=443)
        await api.createDomain(**draft, name=f"{name}.example.com")
        seen.append([web["version"], (await api.validateServiceVersion(**draft))["status"]])
        await api.activateServiceVersion(**draft)
    seen.append([each["version"] for each in await api.listServices()])
    seen.append([each["name"] for each in await api.listServiceDomains(service_id=shop.id)])
    seen.append([(each["active"], each["locked"]) for each in await api.listServiceVersions(service_id=shop.id)])
    return seen


async def draft_records(api, shop):
    draft = at(shop, (await api.cloneServiceVersion(**at(shop, 3)))["number"])
    await api.updateBackend(**draft, backend_name="web", name="www", use_ssl=True)
    await api.createDirector(**draft, name="d")
    await api.createDirectorBackend(**draft, director_name="d", backend_name="www")
    for name in "xy":
        await api.createCustomVcl(**draft, name=name, content=f"# {name}")
        await api.setCustomVclMain(**draft, vcl_name=name)
    await api.updateServiceSettings(**draft, general_default_ttl=60)
    snippet = await api.createSnippet(**draft, name="s", type="recv", content="# a", dynamic="1")
    before = await api.getSnippetDynamic(service_id=shop.id, id=snippet["id"])
    await api.updateSnippetDynamic(service_id=shop.id, id=snippet["id"], content=before["content"] + "b")
    limiter = await api.createRateLimiter(**draft, name="r", rps_limit=10)
    await api.updateRateLimiter(rate_limiter_id=limiter["id"], rps_limit=20)
    later = at(shop, (await api.cloneServiceVersion(**draft))["number"])
    await api.deleteBackend(**draft, backend_name="www")
    return [
        await status_of(api.getBackend(**later, backend_name="web")),
        await status_of(api.getBackend(**draft, backend_name="www")),
        (await api.getBackend(**later, backend_name="www"))["use_ssl"],
        sorted(each["name"] for each in await api.listBackends(**later)),
        (await api.getDirector(**later, director_name="d"))["backends"],
        [each["main"] for each in await api.listCustomVcl(**later)],
        (await api.getServiceSettings(**later))["general.default_ttl"],
    ]


async def caught_errors(api, shop):
    flags = {"service_id": shop.id, "dictionary_id": shop.flags}
    draft = at(shop, (await api.cloneServiceVersion(**at(shop, 3)))["number"])
    batch = [{"op": "upsert", "item_key": "c", "item_value": "3"}, {"op": "delete", "item_key": "missing"}]
    calls = [
        lambda: api.createBackend(**at(shop, 3), name="b", address="b.example.com"),
        lambda: api.createBackend(**draft, name="web", address="b.example.com"),
        lambda: api.updateBackend(**draft, backend_name="missing", port=1),
        lambda: api.createBackend(**at(shop, 9), name="b", address="b.example.com"),
        lambda: api.deactivateServiceVersion(**draft),
        lambda: api.deleteService(service_id=shop.id),
        lambda: api.cloneServiceVersion(service_id="missing", version_id=1),
        lambda: api.createDictionaryItem(**flags, item_key="a", item_value="2"),
        lambda: api.bulkUpdateDictionaryItem(**flags, bulk_update_dictionary_list_request={"items": batch}),
        lambda: api.deleteDictionaryItem(**flags, dictionary_item_key="a"),
        lambda: api.deleteDictionaryItem(**flags, dictionary_item_key="a"),
        lambda: api.activateServiceVersion(**draft),
        lambda: api.deleteBackend(**draft, backend_name="web"),
    ]
    return [await status_of(call()) for call in calls]


async def items(api, shop):
    flags = {"service_id": shop.id, "dictionary_id": shop.flags}
    for _ in range(2):
        value = (await api.getDictionaryItem(**flags, dictionary_item_key="a"))["item_value"]
        await api.updateDictionaryItem(**flags, dictionary_item_key="a", item_value=value + "!")
    batch = [{"op": "create", "item_key": f"k/{n}", "item_value": str(n)} for n in range(5)]
    await api.bulkUpdateDictionaryItem(**flags, bulk_update_dictionary_list_request={"items": batch})
    await api.deleteDictionaryItem(**flags, dictionary_item_key="k/1")
    return [(await api.getDictionaryItem(**flags, dictionary_item_key=key))["item_value"] for key in ("a", "k/2")]


async def new_store(api, _shop):
    store = {"store_id": (await api.kvStoreCreate(kv_store_request_create_or_update={"name": "s"}))["id"]}
    seen = [(await api.kvStoreGet(**store))["name"], (await api.kvStoreListItemKeys(**store))["data"]]
    await api.kvStoreUpsertItem(**store, key="a", body="1")
    await api.kvStoreUpsertItem(**store, key="a", body="2", append=True)
    seen += [await status_of(api.kvStoreUpsertItem(**store, key="a", body="3", add=True))]
    seen += [await api.kvStoreGetItem(**store, key="a")]
    await api.kvStoreUpsertBatch(**store, items=[{"key": "b", "text": "4"}])
    await api.kvStoreDeleteItem(**store, key="a")
    return [*seen, await status_of(api.kvStoreGetItem(**store, key="a")), await api.kvStoreGetItem(**store, key="b")]


async def new_service(api, _shop):
    service = {"service_id": (await api.createService(name="blog"))["id"]}
    first = service | {"version_id": 1}
    seen = [await api.listBackends(**first), (await api.getServiceSettings(**first))["general.default_ttl"]]
    await api.createDomain(**first, name="blog.example.com")
    await api.activateServiceVersion(**first)
    second = service | {"version_id": (await api.cloneServiceVersion(**first))["number"]}
    dictionary = await api.createDictionary(**second, name="d")
    await api.createDictionaryItem(**service, dictionary_id=dictionary["id"], item_key="k", item_value="v")
    seen += [await status_of(api.getProductFanout(**service))]
    await api.enableProductFanout(**service)
    details = await api.getServiceDetail(**service)
    domains = [each["name"] for each in details["active_version"]["domains"]]
    product = (await api.getProductFanout(**service))["product"]["id"]
    return [*seen, details["name"], details["version"]["number"], domains, product]


@pytest.mark.parametrize("job", [two_passes, draft_records, caught_errors, items, new_store, new_service])
async def test_a_plan_sees_and_leaves_what_execute_does(fastly, broker, plan, shop, job):
    twin = copy.deepcopy(fastly.customer)
    planned = await job(plan, shop)
    assert plan.sender.failure is None
    assert {request.verb for request in fastly.requests} <= {"GET"}
    assert not [request.path for request in fastly.requests if re.search("planned|/version/[45]", request.path)]
    assert planned == await job(executing(broker, fastly.add_token(twin)), shop)
    await plan.send_steps()
    assert snapshot(fastly.customer) == snapshot(twin)


async def test_steps_follow_their_clone_when_a_colleague_takes_its_number(plan, shop):
    draft = at(shop, (await plan.cloneServiceVersion(**at(shop, 3)))["number"])
    await plan.updateBackend(**draft, backend_name="web", port=443)
    await plan.activateServiceVersion(**draft)
    assert [(step.effect, needs(plan.change, step)) for step in plan.steps] == [
        (Effect.DRAFT, set()),
        (Effect.DRAFT, {0}),
        (Effect.LIVE, {0}),
    ]
    assert [(edit.before, edit.after) for edit in plan.steps[1].edits] == [({"port": 80}, {"port": 443})]
    assert (plan.change.services[shop.id].name, plan.steps[2].activation.before, plan.change.diffs) == ("shop", 3, [])
    assert {status for _, status in plan.writes} == {"held"}
    shop.clone(3)
    await plan.send_steps()
    assert [version.resources["backend"]["web"]["port"] for version in shop.versions[3:]] == [80, 443]
    assert shop.active.number == 5


async def test_an_edit_is_live_if_its_version_is_or_may_be_running(fastly, brokers, plan, shop):
    draft, staged = shop.clone(3), shop.stage(shop.clone(3).number)
    await plan.updateBackend(**at(shop, draft.number), backend_name="web", port=1)
    await plan.updateBackend(**at(shop, staged.number), backend_name="web", port=1)
    await plan.activateServiceVersionEnvironment(**at(shop, draft.number), environment_name="staging")
    await plan.updateBackend(**at(shop, draft.number), backend_name="web", port=2)
    await plan.call("fastly.request", method="POST", path=f"/service/{shop.id}/unheard-of")
    assert [step.effect for step in plan.steps] == ["draft", "live", "live", "live", "irreversible"]

    blind = planning(await brokers.broker(policy={"deny": ["ServiceApi.getService"]}), brokers.token)
    await blind.updateBackend(**at(shop, draft.number), backend_name="web", port=1)
    assert blind.steps[0].effect is Effect.LIVE
    with pytest.raises(CallError, match="needs the service's versions"):
        await blind.cloneServiceVersion(**at(shop, 3))
    assert blind.sender.failure


@pytest.mark.parametrize("cloned", [False, True])
async def test_activating_anything_but_a_copy_of_the_active_version_pins_its_diff(plan, shop, cloned):
    shop.clone(3).add("backend", name="stranger", address="stranger.example.com")
    number = (await plan.cloneServiceVersion(**at(shop, 4)))["number"] if cloned else 4
    await plan.activateServiceVersion(**at(shop, number))
    [diff] = plan.change.diffs
    assert (diff.base, diff.version) == (3, 4)
    assert "+- name: stranger" in diff.text


async def test_no_plan_activates_a_version_whose_diff_it_cannot_show(fastly, plan, shop):
    fastly.script(Reply(403, {"msg": "no"}), "GET", "*/diff/*", times=ALWAYS)
    assert await status_of(plan.activateServiceVersion(**at(shop, 2))) is None
    assert "what would go live" in str(plan.sender.failure)


async def test_a_version_that_is_not_a_number_cannot_be_planned(plan, shop):
    with pytest.raises(CallError, match="not a version's number"):
        await plan.call("fastly.request", method="PUT", path=f"/service/{shop.id}/version/3x/activate")
    assert plan.steps == []


async def test_reads_that_miss_held_writes_say_so(fastly, plan, shop):
    flags = {"service_id": shop.id, "dictionary_id": shop.flags}
    draft = at(shop, (await plan.cloneServiceVersion(**at(shop, 3)))["number"])
    await plan.createBackend(**draft, name="b", address="b.example.com")
    await plan.listBackends(**draft)
    await plan.listDictionaryItems(**flags)
    assert plan.sender.hints == []
    await plan.upsertDictionaryItem(**flags, dictionary_item_key="b", item_value="2")
    await plan.listDictionaryItems(**flags)
    await plan.getCustomVclGenerated(**draft)
    await plan.diffServiceVersions(service_id=shop.id, from_version_id=3, to_version_id=4)
    assert "put off until apply" in (await plan.validateServiceVersion(**draft))["msg"]
    assert [hint.split()[0].rpartition(".")[2] for hint in plan.sender.hints] == [
        "listDictionaryItems",
        "getCustomVclGenerated",
        "diffServiceVersions",
        "Validation",
    ]
    assert not [request.path for request in fastly.requests if re.search(r"/4\b", request.path)]


async def test_reading_what_only_fastly_could_work_out_fails_the_plan(plan):
    await plan.call("fastly.request", method="PATCH", path="/unheard-of/1", body={"a": 1})
    with pytest.raises(CallError, match="only Fastly can say"):
        await plan.call("fastly.request", path="/unheard-of/1")
    assert plan.sender.failure


async def test_a_rate_limiter_cannot_be_edited_through_a_clone_that_is_held(plan, shop):
    shop.clone(3).add("rate-limiters", name="r")
    draft = at(shop, (await plan.cloneServiceVersion(**at(shop, 4)))["number"])
    [limiter] = await plan.listRateLimiters(**draft)
    with pytest.raises(CallError, match="a clone gives this record a new id"):
        await plan.updateRateLimiter(rate_limiter_id=limiter["id"], rps_limit=5)


async def test_the_plan_rests_on_what_the_snippet_read(fastly, plan, shop):
    item = {"service_id": shop.id, "dictionary_id": shop.flags, "dictionary_item_key": "a"}
    await plan.getServiceDetail(service_id=shop.id)
    await plan.getDictionaryItem(**item)
    shop.items[shop.flags]["a"] = "a colleague's"
    await plan.updateDictionaryItem(**item, item_value="2")
    await plan.cloneServiceVersion(**at(shop, 3))
    assert plan.steps[0].edits[0].before == {"item_value": "1"}
    assert [each.target for each in fastly.requests[2:]] == [f"/service/{shop.id}/version/3/dictionary"]  # for its name


async def test_a_write_that_the_snippet_abandons_fails_the_plan(fastly, plan, shop):
    stall = fastly.script(Stall(), "GET")
    abandoned = plan.start("VersionApi.cloneServiceVersion", **at(shop, 3))
    await fastly.until("GET", "/service/*")
    await plan.session.close()
    stall.release()
    await asyncio.gather(abandoned, return_exceptions=True)
    assert plan.sender.failure.hint == "Await every write."


async def test_parallel_chains_are_one_wave_and_cost_two_reads_each(fastly, plan, monkeypatch):
    monkeypatch.setattr(waves, "MAX_WAIT_SECONDS", 60)
    services = [fastly.add_service(f"s{n}") for n in range(12)]

    async def chain(service):
        draft = at(service, (await plan.cloneServiceVersion(**at(service, 1)))["number"])
        await plan.createBackend(**draft, name="b", address="b.example.com")
        await plan.activateServiceVersion(**draft)
        await plan.purgeTag(service_id=service.id, surrogate_key="k")

    await asyncio.gather(*map(chain, services))
    assert {(step.effect, step.wave) for step in plan.steps} == {("draft", 0), ("live", 0), ("purge", 1)}
    assert len(fastly.requests) == 2 * len(services)
    for key in "ab":
        await plan.purgeTag(service_id=services[0].id, surrogate_key=key)
    assert [step.wave for step in plan.steps[-2:]] == [2, 3]


async def test_parallel_writes_to_one_target_are_held_in_order(plan, shop):
    item = {"service_id": shop.id, "dictionary_id": shop.flags, "dictionary_item_key": "a"}
    await asyncio.gather(*(plan.updateDictionaryItem(**item, item_value=value) for value in "234"))
    batch = {"items": [{"op": "upsert", "item_key": key, "item_value": "5"} for key in "abcde"]}
    await plan.bulkUpdateDictionaryItem(
        service_id=shop.id, dictionary_id=shop.flags, bulk_update_dictionary_list_request=batch
    )
    assert [step.edits[0].before["item_value"] for step in plan.steps] == ["1", "2", "3", "4"]


async def make_store(plan):
    return (await plan.kvStoreCreate(kv_store_request_create_or_update={"name": "s"}))["id"]


async def test_markers_are_filled_in_wherever_they_are_passed_on_whole(fastly, plan, shop):
    marker = await make_store(plan)
    assert not holds_secret(marker)
    await plan.kvStoreUpsertItem(store_id=marker, key=f"{marker}/a", body=f"<{marker}>", metadata=marker)
    await plan.kvStoreUpsertBatch(store_id=marker, items=[{"key": "b", "text": f"<{marker}>"}])
    await plan.upsertDictionaryItem(
        service_id=shop.id, dictionary_id=shop.flags, dictionary_item_key="store", item_value=marker
    )
    assert [needs(plan.change, step) for step in plan.steps] == [set(), {0}, {0}, {0}]
    with pytest.raises(CallError, match="did not give"):
        resolve(CATALOG, plan.change, plan.steps[1])
    await plan.send_steps()
    [store] = fastly.customer.kv_stores.values()
    assert store.values == dict.fromkeys([f"{store.id}/a", "b"], f"<{store.id}>".encode())
    assert [*store.metadata.values(), shop.items[shop.flags]["store"]] == [store.id] * 2


async def test_a_new_credential_stays_sealed_and_can_go_into_a_secret_store(fastly, plan):
    store = fastly.customer.add_secret_store()
    key = await plan.createAccessKey(access_key={"description": "d", "permission": "read-only-admin"})
    assert not MARKER.search(key["secret_key"])
    assert (await plan.getAccessKey(access_key=key["access_key"]))["description"] == "d"
    await plan.createSecret(store_id=store.id, secret={"name": "s", "secret": key["secret_key"]})
    await plan.send_steps()
    assert store.values["s"].decode() == plan.steps[0].reply["secret_key"]


@pytest.mark.parametrize(
    "mangle",
    [
        lambda marker: marker[:8],
        lambda marker: marker[:-1],
        lambda marker: marker[3:],
        str.upper,
        lambda marker: marker.replace("~", "_"),
        lambda marker: marker[:-11] + "a" * 8 + "~id",
        *(lambda marker, pad=pad: base64.b64encode(f"{pad}{marker}".encode()).decode() for pad in ("", "x", "xx")),
    ],
)
async def test_a_mangled_marker_fails_the_plan(fastly, plan, mangle):
    marker = await make_store(plan)
    with pytest.raises(CallError, match="placeholder id"):
        await plan.kvStoreUpsertItem(store_id=marker, key="k", body=mangle(marker))
    with pytest.raises(CallError, match="placeholder id"):
        await plan.kvStoreGet(store_id=mangle(marker))
    assert plan.sender.failure
    assert (len(plan.steps), fastly.requests) == (1, [])


async def test_every_example_that_writes_can_be_planned(monkeypatch):
    """In an account that has whatever an example names, and nothing that it makes."""
    monkeypatch.setattr(waves, "SEQUENTIAL_SECONDS", 0)
    usage, problems = Usage(CATALOG), {}
    for each in (each for each in CALLABLE if each.writes):
        call = build_method_call(CATALOG, each, usage.options(each))

        async def read(asked, each=each, call=call):
            if asked.name == "ServiceApi.getService":
                stage = call.path_values.get("environment_name", "production")
                running = [{"name": stage, "active_version": 1}] * each.method.startswith("deactivate")
                return json_response({"name": "shop", "versions": [{"number": 1}], "environments": running})
            if asked.name == "DiffApi.diffServiceVersions":
                return json_response({"diff": ""})
            if each.verb == "POST" or asked.path != call.path:
                return json_response({}, 403)
            return json_response(blank(CATALOG, asked.operation.return_type))

        change = Change(origin="plan", status=Status.PLANNED, author=Actor(id="root"))
        response = await Planner(CATALOG, change, read).hold(call)
        fields = {field.name for field in CATALOG.fields(each.return_type)}
        reply = json.loads(response.body) if "json" in response.headers.get("content-type", "") else {}
        if response.status >= 300 or len(change.steps) != 1:
            problems[each.name] = response.body
        elif each.verb != "DELETE" and each.api_class != "VersionApi" and not fields <= reply.keys():
            problems[each.name] = fields - reply.keys()
        elif each.verb == "POST" and "id" in fields and not reply["id"]:
            problems[each.name] = "no id"
    assert problems == {}
