"""The approval form, answered by real clients of both eras over HTTP and stdio, and by hand."""

import json
import os
import subprocess
from contextlib import AsyncExitStack, closing, contextmanager
from pathlib import Path

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp_types import ElicitResult

from tests.changes.approving import POLICY, Shop, to_apply
from tests.support.fastly import StandIn
from tests.support.server import COMMAND, MODERN, Server, rpc, tool_call, tool_reply

TRANSPORTS = pytest.mark.parametrize("transport", ["http", "stdio"])
YES = {"action": "accept", "content": {"confirm": "yes"}}
# Each answer, with the status that it leads to. Only the last changes the service.
ANSWERS = [
    ("cancel", None, "awaiting_approval"),
    ("accept", "", "awaiting_approval"),
    ("decline", None, "rejected"),
    ("accept", "yes", "applied"),
]


@pytest.fixture(scope="module")
def api():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return {"STATE_DIRECTORY": str(tmp_path_factory.mktemp("state"))}


@pytest.fixture(scope="module")
def server(api, shared_store):
    with Server(api, config=POLICY, env=shared_store) as server:
        yield server
        assert server.stop() == 0
        assert server.records("internal_error") == []
        assert "error: " not in server.stderr


@pytest.fixture
def shop(api):
    return Shop.open(api)


@pytest.fixture
def stdio(api, tmp_path):
    (config := tmp_path / "config.toml").write_text(POLICY)
    return [COMMAND, "stdio", "--config", str(config), "--api-url", api.url, "--realtime-url", api.url]


def activations(shop):
    return len(shop.api.received("PUT", f"/service/{shop.service.id}/version/2/activate"))


@TRANSPORTS
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_python_sdk(server, stdio, shop, transport, mode):
    async def answer(context, form):
        assert planned["summary"] in form.message
        (field,) = form.requested_schema["required"]
        return ElicitResult(action=action, content=None if typed is None else {field: typed})

    async def call(tool, **arguments):
        return json.loads((await client.call_tool(tool, arguments)).content[0].text)

    async with AsyncExitStack() as stack:
        if transport == "http":
            headers = {"Fastly-Key": shop.token.secret}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=60))
            target = streamable_http_client(server.url, http_client=http)
        else:
            env = os.environ | {"FASTLY_API_TOKEN": shop.token.secret}
            target = StdioServerParameters(command=stdio[0], args=stdio[1:], env=env)
        client = await stack.enter_async_context(Client(target, mode=mode, elicitation_callback=answer))
        for action, typed, status in ANSWERS:  # noqa: B007
            planned = to_apply(await call("plan", code=shop.activate))
            assert (await call("apply", **planned))["status"] == status
            assert shop.is_live == (status == "applied")


@pytest.mark.parametrize(
    ("flavour", "transport"),
    [
        *((flavour, "http") for flavour in ("sdk", "legacy", "modern")),
        *(pytest.param(flavour, "stdio", marks=pytest.mark.extended) for flavour in ("sdk", "legacy", "modern")),
    ],
)
def test_the_npm_clients(server, stdio, shop, transport, flavour):
    steps = json.dumps([{"code": shop.activate, "action": action, "typed": typed} for action, typed, _ in ANSWERS])
    command = ["node", Path(__file__).with_name("npm_approve.mjs"), flavour, steps]
    command += [server.url] if transport == "http" else stdio
    output = subprocess.check_output(command, env=os.environ | {"FASTLY_API_TOKEN": shop.token.secret})
    results = [{"status": status, "shown": [True]} for _, _, status in ANSWERS]
    assert json.loads(output) == {"results": results, "errors": []}
    assert activations(shop) == 1


def modern_apply(server, token, planned, capabilities=None, state=None, answer=YES):
    retry = {} if state is None else {"requestState": state, "inputResponses": {"approval": answer}}
    body, headers = rpc("tools/call", {"name": "apply", "arguments": planned, **retry}, revision=MODERN)
    declared = {"elicitation": {}} if capabilities is None else capabilities
    body["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"] = declared
    return server.post(token, (body, headers)).json


def status_of(message):
    return tool_reply(message).data["status"]


@pytest.mark.parametrize("capabilities", [{}, {"elicitation": {"url": {}}}])
def test_a_client_that_did_not_declare_forms_is_not_asked(server, shop, capabilities):
    planned = shop.plan(server)
    legacy = server.post(shop.token, tool_call("apply", **planned), server.initialize(shop.token, **capabilities))
    for (message,) in (legacy.messages, [modern_apply(server, shop.token, planned, capabilities)]):
        assert status_of(message) == "awaiting_approval"
        assert f"fastlymcpd approve {planned['change']}" in tool_reply(message).text


def test_a_2025_client_is_not_asked_without_its_session_id_or_a_stream(server, shop):
    call, session = tool_call("apply", **shop.plan(server)), server.initialize(shop.token, elicitation={})
    for headers in ({}, session | {"Accept": "application/json"}):
        assert [status_of(message) for message in server.post(shop.token, call, headers).messages] == [
            "awaiting_approval"
        ]


def test_a_2026_answer_is_good_for_one_change_and_one_token_and_only_once(server, shop):
    dismissed, planned = shop.plan(server), shop.plan(server)
    used, state = (modern_apply(server, shop.token, each)["result"]["requestState"] for each in (dismissed, planned))
    modern_apply(server, shop.token, dismissed, state=used, answer={"action": "cancel"})
    for token, change, brought in (
        (shop.token, dismissed, used),
        (shop.token, dismissed, state),
        (shop.token, planned, "made-up"),
        (shop.colleague(user_id=shop.token.user_id), planned, state),
    ):
        assert status_of(modern_apply(server, token, change, state=brought)) == "awaiting_approval"
    assert not shop.is_live
    for _ in range(2):
        assert status_of(modern_apply(server, shop.token, planned, state=state)) == "applied"
    assert activations(shop) == 1


@contextmanager
def open_form(server, shop, planned):
    """Yields a 2025 client's session header, the form's request id, and the messages that follow the form."""
    session = server.initialize(shop.token, elicitation={"form": {}})
    with closing(server.begin(shop.token, tool_call("apply", **planned), session)) as connection:
        messages = (json.loads(line[5:]) for line in connection.getresponse() if line.startswith(b"data:"))
        form = next(messages)
        assert form["method"] == "elicitation/create"
        yield session, form["id"], messages


def reply(form_id, **member):
    return json.dumps({"jsonrpc": "2.0", "id": form_id, **member}).encode()


def test_a_2025_answer_counts_only_from_the_caller_and_client_that_were_asked(server, shop):
    with open_form(server, shop, shop.plan(server)) as (session, form_id, rest):
        for token, headers in (
            (shop.colleague(user_id=shop.token.user_id), session),
            (shop.token, server.initialize(shop.token, elicitation={})),
            (shop.token, {}),
        ):
            assert server.post(token, reply(form_id, result=YES), headers).status == 202
        assert server.post(shop.token, reply(form_id, result={"action": "decline"}), session).status == 202
        assert [status_of(message) for message in rest] == ["rejected"]
    assert server.post(shop.token, reply(form_id, result=YES), session).status == 202
    assert not shop.is_live


@pytest.mark.parametrize(
    "member", [{"error": {"code": -32601, "message": "No forms."}}, {"result": {}}, {"result": {"action": "accept"}}]
)
def test_a_2025_client_that_fails_to_answer_leaves_the_change_waiting(server, shop, member):
    with open_form(server, shop, shop.plan(server)) as (session, form_id, rest):
        server.post(shop.token, reply(form_id, **member), session)
        assert [status_of(message) for message in rest] == ["awaiting_approval"]


def test_cancelling_the_call_makes_its_form_void(server, shop):
    planned = shop.plan(server)
    with open_form(server, shop, planned) as (session, form_id, rest):
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        server.post(shop.token, json.dumps(cancel).encode(), session)
        assert [message for message in rest if "result" in message] == []
    server.post(shop.token, reply(form_id, result=YES), session)
    assert shop.apply(server, planned)["status"] == "awaiting_approval"


def test_a_replica_that_stops_takes_its_2025_form_down_and_another_takes_the_2026_answer(
    api, server, shop, shared_store
):
    with Server(api, config=POLICY, env=shared_store) as leaving:
        planned = shop.plan(leaving)
        state = modern_apply(leaving, shop.token, planned)["result"]["requestState"]
        with open_form(leaving, shop, shop.plan(leaving)) as (_, form_id, rest):
            assert leaving.stop() == 0
            withdrawal, result = rest
    assert (withdrawal["method"], withdrawal["params"]) == ("notifications/cancelled", {"requestId": form_id})
    assert status_of(result) == "awaiting_approval"
    assert status_of(modern_apply(server, shop.token, planned, state=state)) == "applied"


def test_the_end_of_input_over_stdio_does_not_wait_for_an_answer(server, stdio, shop, shared_store):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {"elicitation": {}}}
    initialize = rpc("initialize", hello | {"clientInfo": {"name": "t", "version": "1"}}, id=0)
    lines = "".join(json.dumps(body) + "\n" for body, _ in (initialize, tool_call("apply", **shop.plan(server))))
    env = os.environ | shared_store | {"FASTLY_API_TOKEN": shop.token.secret}
    output = subprocess.check_output(stdio, input=lines, text=True, env=env, timeout=90)
    assert status_of(json.loads(output.splitlines()[-1])) == "awaiting_approval"
