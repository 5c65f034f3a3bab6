"""`execute` from its argument to its result, with real children and the stand-in."""

import asyncio
import hashlib
import json
import re
from pathlib import Path

import psutil
import pytest

from fastlymcpd.audit import events
from fastlymcpd.tools import execute
from fastlymcpd.tools.toolbox import UnknownTool
from tests.support.calls import make_caller
from tests.support.fastly import Reply, Stall, random_text
from tests.support.tools import open_tools
from tests.support.waiting import until

PURGE = "PurgeApi.purgeTag"


@pytest.fixture
def purge(fastly):
    return f"purgeApi.purgeTag({{service_id: '{fastly.add_service('shop').id}', surrogate_key: 'k'}})"


def statuses(reply):
    return [{"call": write["call"], "status": write["status"]} for write in reply["writes"]]


async def record(tools):
    return (await until(lambda: [event for event in tools.events if isinstance(event, events.Execution)]))[0]


async def test_a_result_has_nothing_else_in_it(tools):
    result = await tools.call("execute", "return {a: 'é', b: 1e21}")
    assert (result.text, result.is_error) == ('{"result":{"a":"é","b":1e+21}}', False)


async def test_an_error_has_upstreams_fields(tools):
    result = await tools.call("execute", "console.warn('hm')\nawait serviceApi.getService({service_id: 'none'})")
    reply = json.loads(result.text)
    assert result.is_error
    assert (reply["error"], reply["status"], reply["line"]["number"]) == ("HTTP 404 Not Found", 404, 2)
    assert reply["console"] == [{"level": "warn", "text": "hm"}]
    assert "user-code:2" in reply["stack"]
    assert json.loads(reply["body"])["msg"]


@pytest.mark.parametrize("arguments", [{}, {"code": 1}, {"code": None}, {"command": "ls"}])
async def test_a_bad_argument_gets_plain_text(tools, arguments):
    result = await tools.parts.toolbox.call("execute", arguments, make_caller("", **tools.caller))
    assert result.is_error
    assert result.text.startswith("Input validation error")


@pytest.mark.parametrize(
    "extra",
    [
        *({name: True} for name in ("dry_run", "dryRun", "DRYRUN", "--dry-run", "isDryRun", "read_only", "whatIf")),
        *({name: True} for name in ("preview", "simulate", "check_mode", "validateOnly", "noop", "require_approval")),
        *({name: False} for name in ("confirm", "apply", "commit", "allow_writes", "execute")),
        {"mode": "dry-run"},
        {"options": {"dryRun": "yes"}},
    ],
    ids=json.dumps,
)
async def test_an_unknown_safety_switch_refuses_the_call(tools, fastly, purge, extra):
    arguments = {"code": f"await {purge}", **extra}
    result = await tools.parts.toolbox.call("execute", arguments, make_caller("", **tools.caller))
    assert result.is_error
    assert "nothing ran" in json.loads(result.text)["error"]
    assert fastly.received("POST") == []


async def test_other_unknown_arguments_are_ignored(tools, fastly, purge):
    extra = {"toolCallId": "a", "sessionId": "b", "action": "sendMessage", "chatInput": "a dry run", "latest": True}
    extra |= {"run_id": "c", "description": "test the purge", "mode": "async", "explanation": "x"}
    result = await tools.parts.toolbox.call(
        "execute", {"code": f"await {purge}", **extra}, make_caller("", **tools.caller)
    )
    assert json.loads(result.text)["writes"][0]["status"] == 200


async def test_an_unknown_tool(tools):
    with pytest.raises(UnknownTool):
        await tools.parts.toolbox.call("run", {}, make_caller("", **tools.caller))


async def test_blank_code(tools):
    assert "empty" in (await tools.execute(" \n"))["error"]


async def test_a_token_with_no_known_account_can_search_but_not_execute(tools):
    assert not (await tools.call("search", "purge", customer_id=None)).is_error
    assert "/current_customer" in (await tools.execute("return 1", customer_id=None))["hint"]
    found = await record(tools)
    assert (found.decision, found.outcome, found.queue_ms) == ("refused", "identity_unavailable", None)


async def test_the_audit_record_has_the_codes_hash_and_cost(tools):
    code = "const a = new Uint8Array(1e8).fill(1); return a.length"
    await tools.execute(code)
    found = await record(tools)
    assert (found.decision, found.outcome) == ("admitted", "ok")
    assert found.code_sha256 == hashlib.sha256(code.encode()).hexdigest()
    assert found.cpu_ms > 0
    assert found.peak_memory_bytes > 1e8


async def test_read_only_tool_refuses_what_execute_does(fastly, tools, purge):
    refused = json.loads((await tools.call("execute_read_only", f"await {purge}")).text)
    assert (statuses(refused), fastly.customer.purges) == ([{"call": PURGE, "status": "not_sent"}], [])
    assert statuses(await tools.execute(f"await {purge}")) == [{"call": PURGE, "status": 200}]


@pytest.mark.parametrize(
    ("then", "words"),
    [
        ("for (;;);", "timed out"),
        ("const a = []; for (;;) a.push(new Array(1e5).fill(1.5))", "out of memory"),
        ("for (;;) console.log('word '.repeat(100))", "Output too large"),
        ("throw new Error('late')", "late"),
        ("return Array(1e5).fill('word')", "preview"),
    ],
)
async def test_writes_and_console_are_reported_whatever_else_fails(fastly, token, purge, then, words):
    async with open_tools(fastly, token, sandbox={"timeout_seconds": 3 if words == "timed out" else 60}) as tools:
        result = await tools.call("execute", f"console.log('first'); await {purge}; {then}")
    reply = json.loads(result.text)
    assert words in reply.get("error", "") + reply.get("hint", "")
    assert statuses(reply) == [{"call": PURGE, "status": 200}]
    assert reply["console"][0]["text"] == "first"
    assert len(result.text.encode()) <= 100_000


async def test_a_write_that_outlasts_the_wait_is_unknown_and_still_ends(fastly, token, purge, monkeypatch):
    monkeypatch.setattr(execute, "LAST_WRITE_SECONDS", 0.05)
    stall = fastly.script(Stall(), "POST")
    async with open_tools(fastly, token, sandbox={"timeout_seconds": 2}) as tools:
        assert statuses(await tools.execute(f"await {purge}")) == [{"call": PURGE, "status": "unknown"}]
        stall.release()
    assert [event.status for event in tools.events if isinstance(event, events.ApiCall)] == [None, 200]


async def test_cancelling_kills_the_child_and_frees_the_slot(fastly, tools, purge):
    stall = fastly.script(Stall(), "POST")
    running = asyncio.create_task(tools.execute(f"await {purge}; await {purge}"))
    await fastly.until("POST")
    running.cancel()
    assert (await record(tools)).outcome == "cancelled"
    assert tools.parts.toolbox.load().running == 0
    stall.release()
    await until(lambda: fastly.customer.purges)
    assert len(fastly.received("POST")) == 1


async def test_a_long_execution_reports_progress(fastly, tools, monkeypatch):
    monkeypatch.setattr(execute, "PROGRESS_SECONDS", 0.1)
    stall, reports = fastly.script(Stall(), "GET"), []

    async def progress(done, message):
        reports.append(done)
        if "1 API calls" in message and len(reports) > 2:
            stall.release()

    assert not (await tools.call("execute", "return await serviceApi.listServices()", progress)).is_error
    assert reports == sorted(set(reports))


async def test_eight_parallel_calls_from_one_agent(tools):
    replies = await asyncio.gather(*(tools.execute(f"return {number}") for number in range(8)))
    assert replies == [{"result": number} for number in range(8)]


async def test_a_401_is_passed_on_even_when_caught(fastly, tools):
    fastly.script(Reply(401, {"msg": "expired"}), "GET")
    assert (await tools.call("execute", "await serviceApi.listServices().catch(() => {})")).token_rejected
    assert not (await tools.call("execute", "throw {status: 401}")).token_rejected


def memory_of(pid):
    with Path(f"/proc/{pid}/mem").open("rb", buffering=0) as memory:
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE):
            memory.seek(int(start, 16))
            yield memory.read(int(end, 16) - int(start, 16))


async def test_the_child_never_holds_the_token(fastly, token, tools):
    name = random_text(12)
    fastly.script(Reply(200, {"name": name, "echo": token}, {"X-Echo": token}), "GET", "/service")
    stall = fastly.script(Stall(), "GET", "/current_user")
    code = "const seen = await serviceApi.listServicesWithHttpInfo(); await userApi.getCurrentUser(); return seen"
    running = asyncio.create_task(tools.execute(code))
    await fastly.until("GET", "/current_user")
    runner = "runner/main.js"
    children = [child for child in psutil.Process().children(recursive=True) if runner in " ".join(child.cmdline())]
    try:
        # Arguments, the environment and all that came on stdin are in there.
        regions = [region for child in children for region in memory_of(child.pid)]
    except PermissionError:
        pytest.skip("this user may not read its children's memory")
    finally:
        stall.release()
    assert any(name.encode() in region for region in regions)
    assert not any(token.encode(form) in region for region in regions for form in ("ascii", "utf-16-le"))
    assert (await running)["result"]["data"]["name"] == name


@pytest.mark.parametrize(
    ("code", "fix"),
    [("serviceApi.getService('id')", "getService({ service_id })"), ("fastly.request('/service')", "{ method, path")],
)
async def test_a_positional_argument_gets_the_right_form(tools, code, fix):
    assert fix in (await tools.execute(f"await {code}"))["hint"]
