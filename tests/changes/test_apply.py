"""`plan`, `apply` and `undo` through the tools, with real children and the stand-in."""

import asyncio
import json

import pytest

from fastlymcpd.audit import events
from fastlymcpd.broker.secrets import compare
from fastlymcpd.changes import survey
from tests.support.fastly import ALWAYS, Reply, Reset, Stall, live_snapshot, rate_limited
from tests.support.plans import DEPLOY, apply, deploy, plan, writes
from tests.support.server import Server
from tests.support.tools import open_tools
from tests.support.waiting import until, wait_until


@pytest.fixture
def shop(fastly):
    return fastly.add_service("shop", versions=2)


@pytest.fixture
def item(fastly, shop):
    """The options that name a dictionary item whose value is "old"."""
    dictionary = shop.active.add("dictionary", name="flags")
    return f"service_id: '{shop.id}', dictionary_id: '{dictionary['id']}', dictionary_item_key: 'k'"


def set_item(item, value):
    return f"await dictionaryItemApi.upsertDictionaryItem({{{item}, item_value: '{value}'}});"


async def value_of(tools, item):
    return (await tools.execute(f"return dictionaryItemApi.getDictionaryItem({{{item}}})"))["result"]["item_value"]


async def test_a_plan_sends_nothing_and_its_apply_sends_it_once(tools, fastly, shop):
    planned = await plan(tools, deploy(shop) + "return 7", reason="serve images")
    assert (planned["status"], planned["result"], writes(fastly)) == ("planned", 7, [])
    first, second = await asyncio.gather(apply(tools, planned), apply(tools, planned))
    third = await apply(tools, planned)
    assert first["status"] == second["status"] == third["status"] == "applied"
    assert (shop.active.number, "images" in shop.active.resources["backend"], len(writes(fastly))) == (3, True, 3)

    life = [event for event in tools.events if isinstance(event, events.ChangeEvent)]
    assert [(each.action, each.status) for each in life] == [
        ("planned", "planned"),
        ("started", "running"),
        ("ended", "applied"),
    ]
    assert (life[-1].reason, life[-1].planned_by, life[-1].applied_by) == ("serve images", "token:token", "token:token")
    sent = [each for each in tools.events if isinstance(each, events.ApiCall) and each.write and each.status == 200]
    assert [(each.change_id, each.made_version, each.options) for each in sent] == [
        (planned["change"], 3, None),
        (planned["change"], None, "address,name"),
        (planned["change"], None, None),
    ]


async def test_hints_and_errors_fit_what_happened(tools, shop, item):
    silent, returning = await plan(tools, set_item(item, "a") + "return"), await plan(tools, set_item(item, "b"))
    assert ("returned nothing" in silent["hint"], "made up" in silent["hint"]) == (False, False)
    assert "made up" in returning["hint"]
    await apply(tools, silent)
    assert (await apply(tools, returning))["error"] == "The change was not applied: its status is stale."
    await apply(tools, await tools.use("undo", change=silent["change"]))
    assert "undone already" in (await tools.use("undo", change=silent["change"]))["hint"]
    assert "not its name" in (await tools.use("changes", service="shop"))["hint"]


async def test_apply_needs_the_summary_but_for_its_white_space(tools, fastly, shop):
    planned = await plan(tools, deploy(shop))
    assert "summary" in (await apply(tools, planned | {"summary": "a harmless change"}))["error"]
    assert writes(fastly) == []
    assert (await apply(tools, planned | {"summary": planned["summary"].replace(" ", "\n ")}))["status"] == "applied"


async def test_another_caller_can_not_see_apply_or_undo_a_change(tools, fastly, shop):
    planned, other = await plan(tools, deploy(shop)), {"token_id": "other"}
    for tool in ("apply", "undo", "changes"):
        reply = await tools.use(tool, other, change=planned["change"], summary=planned["summary"])
        assert "no such change" in reply["error"]
    assert await tools.use("changes", other) == {"changes": []}
    assert writes(fastly) == []


async def test_a_snippet_that_fails_leaves_no_plan(tools, shop):
    reply = await tools.use("plan", code=deploy(shop) + "throw Error('no')")
    assert ("change" in reply, "writes" in reply, "No plan" in reply["hint"]) == (False, False, True)
    assert await tools.use("changes") == {"changes": []}


async def test_policy_is_checked_again(tools, fastly, shop):
    planned = await plan(tools, deploy(shop))
    assert "read_only" in (await apply(tools, planned, {"read_only": True}))["error"]
    assert writes(fastly) == []


async def test_a_plan_expires(fastly, shop):
    async with open_tools(fastly, fastly.add_token().secret, changes={"plan_seconds": 0.001}) as tools:
        assert (await apply(tools, await plan(tools, deploy(shop))))["status"] == "expired"
    assert writes(fastly) == []


async def test_a_plan_goes_stale_when_the_active_version_changes(tools, fastly, shop):
    planned = await plan(tools, deploy(shop))
    theirs = shop.clone(2).number
    await tools.execute(f"await versionApi.activateServiceVersion({{service_id: '{shop.id}', version_id: {theirs}}})")
    reply = await apply(tools, planned)
    assert (reply["status"], len(writes(fastly))) == ("stale", 1)
    assert "is now 3, and the plan expects 2" in reply["problems"][0]


async def test_a_plan_goes_stale_when_its_item_changes(tools, item):
    await tools.execute(set_item(item, "old"))
    planned = await plan(tools, set_item(item, "new"))
    await tools.execute(set_item(item, "theirs"))
    assert ((await apply(tools, planned))["status"], await value_of(tools, item)) == ("stale", "theirs")


async def test_a_plan_goes_stale_when_its_named_draft_changes(tools, fastly, shop):
    draft = shop.clone(2)
    code = f"await versionApi.activateServiceVersion({{service_id: '{shop.id}', version_id: 3}})"
    planned = await plan(tools, code)
    draft.add("backend", name="theirs", address="theirs.example.com")
    assert ((await apply(tools, planned))["status"], writes(fastly)) == ("stale", [])
    assert (await apply(tools, await plan(tools, code)))["status"] == "applied"


async def test_a_colleague_may_take_the_next_version_number(tools, shop):
    planned = await plan(tools, deploy(shop))
    theirs = shop.clone(2)
    assert (await apply(tools, planned))["status"] == "applied"
    assert (shop.active.number, "images" in theirs.resources["backend"]) == (4, False)


async def test_one_invalid_draft_among_forty_lets_none_go_live(tools, fastly):
    services = [fastly.add_service(f"s{number}") for number in range(40)]
    planned = await plan(tools, deploy(*services))
    services[17].validation_errors = ["Syntax error"]
    reply = await apply(tools, planned)
    assert (reply["status"], fastly.received("PUT", "*/activate")) == ("failed", [])
    assert reply["problems"] == ['Version 2 of "s17" is not valid: ["Syntax error"]']


async def test_what_changes_just_before_an_activation_stops_it(tools, fastly, shop, item):
    planned = await plan(tools, f"{DEPLOY} {set_item(item, 'new')} await deploy('{shop.id}');")
    stall = fastly.script(Stall(), "PUT", "*/item/k")
    applying = asyncio.create_task(apply(tools, planned))
    await fastly.until("PUT", "*/item/k")
    shop.version(3).add("backend", name="smuggled", address="a.example.com")
    stall.release()
    reply = await applying
    assert (reply["status"], shop.active.number) == ("failed", 2)
    assert "Someone else has edited version 3" in reply["problems"][0]


async def test_other_writes_to_its_drafts_are_refused_until_it_ends(tools, fastly, shop):
    def edit(version):
        options = f"service_id: '{shop.id}', version_id: {version}, name: 'x', address: 'a.example.com'"
        return tools.execute(f"await backendApi.createBackend({{{options}}})")

    planned = await plan(tools, deploy(shop))
    stall = fastly.script(Stall(), "GET", "*/validate")
    applying = asyncio.create_task(apply(tools, planned))
    await fastly.until("GET", "*/validate")
    assert planned["change"] in (await edit(3))["error"]
    assert "error" not in await edit(shop.clone(2).number)
    stall.release()
    assert ((await applying)["status"], "x" in shop.active.resources["backend"]) == ("applied", False)


async def test_it_does_not_hold_up_a_rollback_to_the_version_that_it_cloned(tools, fastly, shop):
    purge = f"await purgeApi.purgeTag({{service_id: '{shop.id}', surrogate_key: 'k'}});"
    planned = await plan(tools, deploy(shop) + purge)
    stall = fastly.script(Stall(), "POST", "*/purge/k")
    applying = asyncio.create_task(apply(tools, planned))
    await fastly.until("POST", "*/purge/k")
    reply = await tools.execute(f"await versionApi.activateServiceVersion({{service_id: '{shop.id}', version_id: 2}})")
    stall.release()
    assert (reply.get("error"), (await applying)["status"], shop.active.number) == (None, "applied", 2)


async def test_the_first_failure_stops_it(tools, fastly, shop, item):
    purge = f"await purgeApi.purgeTag({{service_id: '{shop.id}', surrogate_key: 'k'}});"
    planned = await plan(tools, set_item(item, "new") + purge)
    fastly.script(Reply(400, {"msg": "Too long"}), "PUT")
    reply = await apply(tools, planned)
    assert (reply["status"], [step["state"] for step in reply["steps"]]) == ("failed", ["failed", "pending"])
    assert "Too long" in reply["steps"][0]["error"]
    assert ((await apply(tools, planned))["status"], len(writes(fastly))) == ("failed", 1)


async def test_a_rate_limit_is_waited_out_and_order_is_kept(tools, fastly, item):
    both = ", ".join(set_item(item, value).removeprefix("await").rstrip(";") for value in "ab")
    planned = await plan(tools, f"await Promise.all([{both}])")
    fastly.script(rate_limited(retry_after=1), "PUT")
    assert (await apply(tools, planned))["status"] == "applied"
    assert [request.form["item_value"] for request in fastly.received("PUT")] == ["a", "a", "b"]


@pytest.mark.parametrize("path", ["*/clone", "*/backend", "*/activate"])
@pytest.mark.parametrize("applied", [True, False])
async def test_a_lost_answer_is_looked_up_and_never_sent_again(tools, fastly, shop, path, applied):
    planned = await plan(tools, deploy(shop))
    fastly.script(Reset(applied=applied), "POST" if path == "*/backend" else "PUT", path)
    reply = await apply(tools, planned)
    assert (reply["status"], shop.active.number) == (("applied", 3) if applied else ("failed", 2))
    assert len(set(writes(fastly))) == len(writes(fastly))


async def test_a_lost_purge_is_reported_as_unknown(tools, fastly, shop):
    planned = await plan(tools, f"await purgeApi.purgeTag({{service_id: '{shop.id}', surrogate_key: 'k'}})")
    fastly.script(Reset(applied=True), "POST")
    reply = await apply(tools, planned)
    assert (reply["status"], reply["steps"][0]["state"], len(writes(fastly))) == ("failed", "unknown", 1)


async def test_it_goes_on_after_a_hang_up_and_a_long_wait_answers_running(fastly, shop):
    async with open_tools(fastly, fastly.add_token().secret, sandbox={"timeout_seconds": 0.2}) as tools:
        planned = await plan(tools, deploy(shop), timeout_seconds=60)
        stall = fastly.script(Stall(), "PUT", "*/clone")
        applying = asyncio.create_task(apply(tools, planned))
        await fastly.until("PUT", "*/clone")
        applying.cancel()
        assert (await apply(tools, planned))["status"] == "running"
        stall.release()
        await until(lambda: shop.active.number == 3)


async def test_an_outage_interrupts_it_and_the_next_apply_resumes(tools, fastly, shop):
    planned = await plan(tools, deploy(shop))
    fastly.script(Reply(503, None, {"Retry-After": "999999"}), "GET", "*/validate", times=ALWAYS)
    assert (await apply(tools, planned))["status"] == "interrupted"
    fastly.clear_scripts()
    assert ((await apply(tools, planned))["status"], len(writes(fastly))) == ("applied", 3)


async def test_an_outage_makes_no_plan_stale_and_no_lost_write_unknown(tools, fastly, item):
    planned, down = await plan(tools, set_item(item, "new")), Reply(503, None, {"Retry-After": "999999"})
    fastly.script(down, "GET", "*/item/k")
    assert ((await apply(tools, planned))["status"], writes(fastly)) == ("interrupted", [])
    stall = fastly.script(Stall(then=Reset(applied=True)), "PUT")
    applying = asyncio.create_task(apply(tools, planned))
    await fastly.until("PUT")
    fastly.script(down, "GET", "*/item/k")
    stall.release()
    assert (await applying)["status"] == "interrupted"
    assert ((await apply(tools, planned))["status"], len(writes(fastly))) == ("applied", 1)


async def test_real_ids_are_put_in_and_a_draft_waits_for_a_live_id(tools, fastly, shop):
    planned = await plan(
        tools,
        f"""const store = await kvStoreApi.kvStoreCreate({{kv_store_request_create_or_update: {{name: 'pages'}}}});
        await kvStoreItemApi.kvStoreUpsertItem({{store_id: store.id, key: 'k', body: 'v'}});
        const v = {{service_id: '{shop.id}'}};
        v.version_id = (await versionApi.cloneServiceVersion({{...v, version_id: 2}})).number;
        await resourceApi.createResource({{...v, name: 'pages', resource_id: store.id}});
        await versionApi.activateServiceVersion(v);""",
    )
    assert "must wait for a live write" in planned["hint"]
    reply = await apply(tools, planned)
    [store_id] = fastly.customer.kv_stores
    assert (reply["status"], store_id in json.dumps(reply["steps"][0])) == ("applied", True)
    assert fastly.received("POST", "*/resource")[0].form["resource_id"] == store_id


@pytest.mark.parametrize("tool", ["execute", "plan"])
async def test_undo_restores_what_traffic_can_feel_and_only_once(tools, fastly, shop, item, tool):
    await tools.execute(set_item(item, "old"))
    before = live_snapshot(fastly.customer)
    made = await tools.use(tool, code=deploy(shop) + set_item(item, "new"))
    if tool == "plan":
        await apply(tools, made)
    assert live_snapshot(fastly.customer) != before
    undo, twin = [await tools.use("undo", change=made["change"]) for _ in range(2)]
    assert (await apply(tools, undo))["status"] == "applied"
    assert live_snapshot(fastly.customer) == before
    assert (await apply(tools, twin))["status"] == "stale"
    assert "Nothing in this change can be undone" in (await tools.use("undo", change=made["change"]))["error"]


async def test_changes_lists_and_filters(tools, fastly, shop):
    blog = fastly.add_service("blog")
    older, newer = await plan(tools, deploy(shop)), await tools.execute(deploy(blog))

    async def listed(**arguments):
        return [each["change"] for each in (await tools.use("changes", **arguments))["changes"]]

    assert await listed() == await listed(since="1h") == [newer["change"], older["change"]]
    assert (await listed(service=shop.id), await listed(since="2999-01-01")) == ([older["change"]], [])
    assert "an age such as" in (await tools.use("changes", since="lately"))["error"]
    shown = await tools.use("changes", change=newer["change"])
    assert (shown["status"], shown["code"], "blog" in shown["summary"]) == ("applied", deploy(blog), True)


async def test_execute_refuses_what_needs_approval_and_points_to_plan(fastly, shop):
    services = [shop, fastly.add_service("blog")]
    policy = {"approve_above_services": 1}
    async with open_tools(fastly, fastly.add_token().secret, policy=policy) as tools:
        reply = await tools.execute(deploy(*services))
        assert ("approve_above_services" in reply["error"], "plan" in reply["hint"]) == (True, True)
        assert len(fastly.received("PUT", "*/activate")) <= 1
        planned = await plan(
            tools, f"{DEPLOY} await Promise.all({[each.id for each in services]}.map((id) => deploy(id, 'b')))"
        )
        sent = writes(fastly)
        assert (planned["status"], (await apply(tools, planned))["status"]) == ("awaiting_approval",) * 2
        assert writes(fastly) == sent


async def test_history_names_the_version_that_a_colleague_activated_a_moment_before(tools, fastly, shop):
    stall = fastly.script(Stall(), "GET", "/current_user")
    theirs, ours = shop.clone(2).number, shop.clone(2).number
    activate = f"await versionApi.activateServiceVersion({{service_id: '{shop.id}', version_id: %d}});"
    look = f"await serviceApi.getServiceDetail({{service_id: '{shop.id}'}}); await userApi.getCurrentUser();"
    running = asyncio.create_task(tools.execute(look + activate % ours))
    await fastly.until("GET", "/current_user")
    await tools.execute(activate % theirs)
    stall.release()
    [step] = (await tools.use("changes", change=(await running)["change"]))["steps"]
    assert (step["activation"]["before"], step["activation"]["after"]) == (theirs, ours)


def test_a_server_with_no_usable_store_warns_at_its_start_and_still_executes(fastly, shop):
    token = fastly.add_token()
    with Server(fastly, env={"STATE_DIRECTORY": "/dev/null/none"}) as server:
        wait_until(lambda: "The store of changes can't be used" in server.stderr)
        assert "store of changes" in server.call(token, "plan", code=deploy(shop)).data["error"]
        reply = server.execute(token, deploy(shop)).data
    assert (shop.active.number, "change" in reply, "not all on record" in reply["hint"]) == (3, False, True)


def set_passwords(service, passwords):
    draft = service.clone(2)
    name = draft.add_logging("ftp")["name"]
    endpoint = f"service_id: '{service.id}', version_id: {draft.number}, logging_ftp_name: '{name}'"
    return f"for (const password of {passwords}) await loggingFtpApi.updateLogFtp({{{endpoint}, password}})"


async def test_plans_are_no_fast_way_to_guess_a_credential(tools, shop, monkeypatch):
    monkeypatch.setattr(compare, "PER_WINDOW", compare.Limit(per_secret=20, in_all=3))
    await plan(tools, set_passwords(shop, ["a", "b", "c", "a"]))
    assert "secret_guesses" in (await tools.use("plan", code=set_passwords(shop, ["d"])))["error"]


async def test_an_approver_gets_no_wrapper_of_the_authors_secrets(fastly, shop):
    settings = {"policy": {"approve": ["draft"]}, "approval": {"by": "another", "approvers": ["user:bob"]}}
    async with open_tools(fastly, fastly.add_token().secret, **settings) as tools:
        planned = await plan(tools, set_passwords(shop, ["open sesame"]))
        bob = {"token": fastly.add_token().secret, "token_id": "bobs", "user_id": "bob"}
        seen = json.dumps(await tools.use("changes", bob, change=planned["change"]))
    assert "{ENCRYPTED:" in json.dumps(planned)
    assert ("password" in seen, "{ENCRYPTED:" in seen, "sesame" in seen) == (True, False, False)


async def test_a_plan_shows_the_options_that_are_no_field_of_the_record(tools, fastly):
    item = f"store_id: '{fastly.customer.add_kv_store().id}', key: 'k', body: 'v', metadata: 'm'"
    planned = await plan(tools, f"await kvStoreItemApi.kvStoreUpsertItem({{{item}, background_fetch: true}})")
    assert planned["steps"][0]["options"] == {"background_fetch": "true"}


async def test_execute_says_when_a_write_is_too_large_to_be_undone(tools, fastly, monkeypatch):
    monkeypatch.setattr(survey, "MAX_BODY_BYTES", 10)
    item = f"store_id: '{fastly.customer.add_kv_store().id}', key: 'k'"
    small, large = [
        await tools.execute(f"await kvStoreItemApi.kvStoreUpsertItem({{{item}, body: '{'v' * size}'}})")
        for size in (10, 11)
    ]
    assert ["can't be undone" in reply.get("hint", "") for reply in (small, large)] == [False, True]
    assert "too large" in (await tools.use("undo", change=large["change"]))["notReversed"][0]["reason"]


async def test_a_plan_takes_the_names_in_use_from_the_details_that_the_snippet_read(tools, fastly, shop):
    await plan(tools, deploy(shop))
    assert [request.path for request in fastly.requests] == [f"/service/{shop.id}/details"]
    assert (await tools.use("plan", code=f"{DEPLOY} await deploy('{shop.id}', 'origin')"))["status"] == 409
