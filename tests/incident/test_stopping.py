"""Freezes, blocks, cancels and a reload's policy, against real snippets and applies in this process."""

import asyncio
import json
from dataclasses import replace

import pytest

from fastlymcpd.audit.events import CallerBlocked
from fastlymcpd.broker.gate import is_named
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.changes.history import ROOT, actor_of
from fastlymcpd.config.policy import PolicySettings
from tests.support.calls import make_caller
from tests.support.fastly import Stall, live_snapshot, rate_limited
from tests.support.plans import apply, deploy, plan, writes
from tests.support.tools import open_tools
from tests.support.waiting import until

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(fastly):
    return fastly.add_service("shop")


def purge(service, key="k"):
    return f"await purgeApi.purgeTag({{service_id: '{service.id}', surrogate_key: '{key}'}});"


async def stalled(fastly, work, verb, path, **options):
    """Starts the work, and returns once Fastly holds that request."""
    stall = fastly.script(Stall(**options), verb, path)
    task = asyncio.create_task(work)
    await fastly.until(verb, path)
    return task, stall


def reload_with(tools, **policy):
    tools.parts.changes.adopt(Policy(PolicySettings(**policy), load_catalog()))


async def as_root(tools, tool, **arguments):
    caller = replace(make_caller("r", **tools.caller | {"token_id": "root's"}), operator=True)
    return json.loads((await tools.parts.toolbox.call(tool, arguments, caller)).text)


async def test_a_freeze_refuses_writes_and_says_who_and_why_until_it_is_lifted(tools, fastly, shop, operator):
    await operator("freeze", "--reason", "INC-7")
    raw = f"await fastly.request({{method: 'POST', path: '/service/{shop.id}/unheard-of'}})"
    for code in (purge(shop), raw):
        error = (await tools.execute(code))["error"]
        assert all(part in error for part in ("refused by freeze", "olga", "INC-7")), error
    assert (await tools.execute("return (await serviceApi.listServices()).length"))["result"] == 1
    planned = await plan(tools, purge(shop))
    assert "INC-7" in (await apply(tools, planned))["error"]
    assert writes(fastly) == []
    assert {event.rule for event in tools.events if getattr(event, "decision", "") == "refused"} == {"freeze"}

    await operator("unfreeze", "--reason", "over")
    assert (await apply(tools, planned))["status"] == "applied"
    assert len(writes(fastly)) == 1
    records = operator.records("control")
    assert [(each["action"], each["operator"], each["reason"]) for each in records] == [
        ("freeze", "olga", "INC-7"),
        ("unfreeze", "olga", "over"),
    ]
    assert records[0]["controlId"] == records[1]["controlId"]


@pytest.mark.parametrize("stop", ["nothing", "freeze", "block", "cancel", "reload"])
async def test_a_running_snippet_sends_no_further_write(tools, fastly, shop, operator, stop):
    """Both the writes that it had queued, and those that it makes later."""
    code = f"""const v = {{service_id: '{shop.id}', version_id: {shop.clone(1).number}}};
        const add = (name) => backendApi.createBackend({{...v, name, address: 'example.com'}});
        await Promise.allSettled(['a', 'b', 'c'].map(add));
        {purge(shop)}"""
    running, stall = await stalled(fastly, tools.execute(code), "POST", "*/backend")
    if stop == "reload":
        reload_with(tools, read_only=True)
    elif stop == "cancel":
        cancelling = asyncio.create_task(operator("cancel", "--all"))
        await until(lambda: tools.parts.jobs.views()[0].state == "stopping")
    elif stop != "nothing":
        await operator(stop, *["token:token"] * (stop == "block"))
    stall.release()
    reply = await running
    if stop == "cancel":
        await cancelling
    assert len(writes(fastly)) == (4 if stop == "nothing" else 1)
    assert {"nothing": "", "reload": "policy.read_only"}.get(stop, stop) in reply.get("error", "")
    assert reply["writes"][0]["status"] == 200


@pytest.mark.parametrize("stop", ["freeze", "block", "cancel"])
async def test_an_apply_is_interrupted_and_resumes_after_the_lift(tools, fastly, shop, operator, stop):
    planned = await plan(tools, deploy(shop))
    running, stall = await stalled(fastly, apply(tools, planned), "POST", "*/backend")
    target = {"freeze": [], "block": ["token:token"], "cancel": [planned["change"]]}[stop]
    stopping = asyncio.create_task(operator(stop, *target, "--reason", "INC-7"))
    await until(lambda: stopping.done() or tools.parts.jobs.views()[0].state == "stopping")
    stall.release()
    reply = await running
    await stopping
    assert (reply["status"], "INC-7" in reply["problems"][0], shop.active.number) == ("interrupted", True, 1)
    if stop != "cancel":
        await operator(f"un{stop}", *target)
    assert (await apply(tools, planned))["status"] == "applied"
    assert (shop.active.number, len(writes(fastly))) == (2, 3)


async def test_root_ends_an_apply_that_a_freeze_interrupted_and_undoes_what_it_sent(tools, fastly, shop, operator):
    at_first = live_snapshot(fastly.customer)
    planned = await plan(tools, deploy(shop) + purge(shop))
    running, stall = await stalled(fastly, apply(tools, planned), "PUT", "*/activate")
    await operator("freeze")
    stall.release()
    assert ((await running)["status"], shop.active.number) == ("interrupted", 2)

    await tools.parts.changes.approvals.reject(ROOT, planned["change"])
    undo = await as_root(tools, "undo", change=planned["change"])
    assert (await as_root(tools, "apply", change=undo["change"], summary=undo["summary"]))["status"] == "applied"
    await operator("unfreeze")
    assert (await apply(tools, planned))["status"] == "rejected"
    assert (live_snapshot(fastly.customer), fastly.customer.purges) == (at_first, [])


@pytest.mark.parametrize("policy", [{"read_only": True}, {"deny": ["*.activate*"]}, {"approve": ["live"]}], ids=str)
async def test_a_reload_stops_an_apply_that_its_policy_would_not_allow(tools, fastly, shop, policy):
    running, stall = await stalled(fastly, apply(tools, await plan(tools, deploy(shop))), "POST", "*/backend")
    reload_with(tools, **policy)
    stall.release()
    reply = await running
    assert (reply["status"], shop.active.number) == ("interrupted", 1)
    assert f"policy.{next(iter(policy))}" in reply["problems"][0]


async def test_a_reload_that_asks_for_approval_binds_a_running_snippet(tools, fastly, shop):
    running, stall = await stalled(fastly, tools.execute(deploy(shop)), "POST", "*/backend")
    reload_with(tools, approve=["live"])
    stall.release()
    assert ("needs approval" in (await running)["error"], shop.active.number) == (True, 1)


async def test_a_write_that_waits_for_its_connection_is_stopped_too(tools, fastly, shop, operator, monkeypatch):
    connect = asyncio.get_running_loop().create_connection

    async def freeze_first(*arguments, **options):
        await operator("freeze")
        return await connect(*arguments, **options)

    monkeypatch.setattr(asyncio.get_running_loop(), "create_connection", freeze_first)
    reply = await tools.execute(purge(shop))
    assert ("refused by freeze" in reply["error"], writes(fastly)) == (True, [])


async def test_a_freeze_of_one_service_leaves_only_writes_that_are_surely_anothers(tools, fastly, shop, operator):
    blog, docs = fastly.add_service("blog"), fastly.add_service("docs")
    await operator("freeze", "--service", shop.id, "--service", docs.id)
    await operator("unfreeze", "--service", docs.id)
    attempts = [
        purge(shop),
        "await purgeApi.purgeSingleUrl({cached_url: 'www.example.com/a'});",
        purge(blog),
        purge(docs),
    ]
    code = "".join(f"try {{ {each} out.push('sent') }} catch (e) {{ out.push(e.message) }}" for each in attempts)
    frozen, by_url, *others = (await tools.execute(f"const out = []; {code} return out"))["result"]
    assert (f"freeze of service {shop.id}" in frozen, "not confined" in by_url, others) == (True, True, ["sent"] * 2)

    # No part of a change is begun if another part is frozen.
    assert "Nothing was sent" in (await apply(tools, await plan(tools, deploy(blog, shop))))["error"]
    assert len(writes(fastly)) == 2


async def test_under_a_freeze_root_can_undo_and_do_nothing_else(tools, fastly, shop, operator):
    at_first = live_snapshot(fastly.customer)
    change = (await tools.execute(deploy(shop)))["change"]
    await operator("freeze")
    assert "freeze" in (await apply(tools, await tools.use("undo", change=change)))["error"]
    assert "freeze" in (await as_root(tools, "execute", code=purge(shop)))["error"]
    other = await as_root(tools, "plan", code=purge(shop))
    assert "freeze" in (await as_root(tools, "apply", change=other["change"], summary=other["summary"]))["error"]

    await operator("block", "token:root's")  # root may have only the token of whoever is blocked
    caller = replace(make_caller("r", **tools.caller | {"token_id": "root's"}), operator=True)
    undo = await tools.parts.changes.undo(change, caller)
    done = await tools.parts.changes.apply(undo.id, undo.summary, caller, ask=None, progress=None, wait_seconds=None)
    assert (done.status, live_snapshot(fastly.customer)) == ("applied", at_first)


async def test_a_block_refuses_every_tool_of_one_caller(tools, fastly, operator):
    ann, bob = {"token_id": "a", "user_id": "ann", "login": "ann@example.com"}, {"token_id": "b", "user_id": "bob"}
    await operator("block", "user:ann", "--reason", "lost laptop")
    for tool, arguments in {"execute": {"code": "return 1"}, "search": {"query": "purge"}, "changes": {}}.items():
        assert "lost laptop" in (await tools.use(tool, ann, **arguments))["error"]
    assert [each.tool for each in tools.events if isinstance(each, CallerBlocked)] == ["execute", "search", "changes"]
    assert {each.attribution.login for each in tools.events if isinstance(each, CallerBlocked)} == {ann["login"]}
    read = "return (await serviceApi.listServices()).length"
    assert (await tools.execute(read, **bob))["result"] == 0
    assert "block" in (await tools.execute(read, token_id=None))["error"]  # which could be ann's
    await operator("unblock", "user:ann")
    assert (await tools.execute(read, **ann))["result"] == 0


def test_a_block_takes_any_name_of_a_principal():
    fields = {"user_id": "u", "token_id": "t", "subject": "urn:s", "key": "ci", "groups": ("cdn", "web")}
    principal = make_caller("r", "x", login="Ann@example.com", **fields).principal
    assert len(principal.names) == 6
    for name in (*principal.names, principal.label, "login:ann@EXAMPLE.com", "ann@example.com", "u", "t", "ci", "web"):
        assert is_named(principal, name), name
    for name in ("user:t", "group:ci", "key:c", "ann", "login:u", "subject:urn", "group"):
        assert not is_named(principal, name), name


def test_a_block_finds_a_login_however_its_accents_are_encoded():
    principal = make_caller("r", "x", login="Zoe\u0308@example.com").principal
    assert all(is_named(principal, name) for name in ("zo\xeb@example.com", "login:ZO\xcb@example.com"))


@pytest.mark.parametrize("blocked", ["subject:cat", "subject:bob", "group:leads", "bob@example.com"])
async def test_what_a_blocked_approver_approved_needs_approval_again(fastly, token, shop, operator, blocked):
    approval = {"by": "another", "approvers": ["group:leads"]}
    async with open_tools(fastly, token, policy={"approve": ["purge"]}, approval=approval) as tools:
        names = {"subject": "bob", "login": "bob@example.com", "groups": ("leads",)}
        bob = actor_of(make_caller("r", "x", customer_id=tools.caller["customer_id"], **names))
        planned, changes = await plan(tools, purge(shop)), tools.parts.changes
        digest = (await changes.store.get(planned["change"])).digest
        await changes.approvals.approve(bob, planned["change"], digest)
        await operator("block", blocked)
        if blocked != "subject:cat":
            assert ((await apply(tools, planned))["status"], writes(fastly)) == ("awaiting_approval", [])
            await changes.approvals.approve(ROOT, planned["change"], digest)
        assert (await apply(tools, planned))["status"] == "applied"


async def test_ps_lists_what_runs_and_cancel_stops_just_one(tools, fastly, shop, operator):
    assert await operator("ps") == "Nothing is running.\n"
    endless = f"{purge(shop)} {purge(shop)} for (;;) {{}}"
    snippet = asyncio.create_task(tools.execute(endless, login="ann\x1b[2J@example.com"))
    await fastly.until("POST", "*/purge/k", count=2)
    planned = await plan(tools, purge(shop, "limited"))
    fastly.script(rate_limited(retry_after=3000), "POST", "*/limited")
    applying = asyncio.create_task(apply(tools, planned))
    await fastly.until("POST", "*/limited")

    heading, first, second = (line.split() for line in (await operator("ps")).splitlines())
    assert heading == ["ID", "KIND", "WHO", "SECONDS", "WRITES", "STATE"]
    assert (first[1], first[2].isprintable(), first[3].isdigit(), first[4:]) == (
        "execute",
        True,
        True,
        ["2", "running"],
    )
    assert second[:3] == [planned["change"], "apply", "token:token"]

    await operator("cancel", first[0], "--reason", "looping")
    reply = await snippet
    assert ("olga" in reply["error"], "looping" in reply["error"], reply["change"]) == (True, True, first[0])
    assert [job["id"] for job in json.loads(await operator("ps", "--json"))["jobs"]] == [planned["change"]]
    await operator("cancel", planned["change"])
    assert (await applying)["status"] == "interrupted"
    assert [(each["kind"], each["operator"]) for each in operator.records("cancel")] == [
        ("execute", "olga"),
        ("apply", "olga"),
    ]
    again = await asyncio.to_thread(operator.run, "cancel", first[0])
    assert (again.status, "was not found" in again.log) == (1, True)
