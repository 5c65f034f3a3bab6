"""A 2025 client's `notifications/cancelled` over HTTP stops its own execution, and nobody else's."""

import asyncio
import json
import os
import subprocess
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.fastly import ALWAYS, Stall
from tests.support.server import read_response, tool_call, tool_reply


@pytest.fixture
def service(api, token):
    return api.add_service("shop", token.customer)


@pytest.fixture
def code(service):
    purge = f"purgeApi.purgeTag({{service_id: '{service.id}', surrogate_key: 'k'}})"
    return f"await serviceApi.listServices(); await {purge}; return 1"


@pytest.fixture
def stall(api, token):
    return api.script(Stall(), "GET", "/service", token=token, times=ALWAYS)


def purges(api, service):
    return len(api.received("POST", f"/service/{service.id}/purge/k"))


def cancellation(request_id):
    message = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request_id}}
    return json.dumps(message).encode()


@pytest.mark.parametrize(
    ("accept", "meta"),
    [
        ("text/event-stream", {"progressToken": 1}),
        ("application/json, text/event-stream", None),
        ("application/json", None),
    ],
)
def test_it_stops_the_execution_and_ends_the_response(server, api, token, code, stall, accept, meta):
    session = server.initialize(token)
    call = tool_call("execute", code=code, id="a", meta=meta)
    with closing(server.begin(token, call, session | {"Accept": accept})) as connection:
        api.wait_for("GET", "/service", token=token)
        assert server.post(token, cancellation("a"), session).status == 202
        response = read_response(connection)
    answers = [message for message in response.messages if "id" in message]
    if accept == "application/json":
        assert [(answer["id"], answer["error"]["message"]) for answer in answers] == [
            ("a", "The request was cancelled.")
        ]
    else:
        assert (response.status, answers) == (200, [])
    assert server.wait_for("execution", tokenId=token.id)[0]["outcome"] == "cancelled"
    assert server.post(token, cancellation("a"), session).status == 202


def test_only_the_same_caller_client_and_id_cancel(server, api, token, code, stall):
    session, made_up = server.initialize(token), {"Mcp-Session-Id": "shared"}
    calls = [server.begin(token, tool_call("execute", code=code, id=1), each) for each in (session, made_up, {})]
    api.wait_for("GET", "/service", token=token, count=3)
    for sender, request_id, headers in (
        (api.add_token(token.customer, user_id=token.user_id), 1, session),
        (token, 1, server.initialize(token)),
        (token, 1, made_up),
        (token, 1, {}),
        (token, 2, session),
        (token, True, session),
        (token, [1], session),
    ):
        assert server.post(sender, cancellation(request_id), headers).status == 202
    stall.release()
    for connection in calls:
        with closing(connection):
            assert tool_reply(read_response(connection).json).data["result"] == 1


@pytest.mark.parametrize("flavour", ["sdk", "legacy"])
def test_the_npm_clients(server, api, token, service, code, stall, flavour):
    command = ["node", Path(__file__).with_name("npm_cancel.mjs"), flavour, code, server.url]
    env = os.environ | {"FASTLY_API_TOKEN": token.secret}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as clients:
        try:
            api.wait_for("GET", "/service", token=token, count=2)
            clients.stdin.write(b"\n")
            assert server.wait_for("execution", tokenId=token.id)[0]["outcome"] == "cancelled"
        finally:
            stall.release()
        report = json.loads(clients.stdout.read())
    assert (report["results"][0], json.loads(report["results"][1])["result"]) == ("cancelled", 1)
    assert (report["errors"], purges(api, service)) == ([], 1)


async def test_the_python_sdk(server, api, token, service, code, stall):
    async with (
        httpx2.AsyncClient(headers={"Fastly-Key": token.secret}, timeout=60) as http,
        Client(streamable_http_client(server.url, http_client=http), mode="legacy") as leaving,
        Client(streamable_http_client(server.url, http_client=http), mode="legacy") as staying,
    ):
        cancelled, kept = (
            asyncio.create_task(each.call_tool("execute", {"code": code})) for each in (leaving, staying)
        )
        await asyncio.to_thread(api.wait_for, "GET", "/service", token=token, count=2)
        cancelled.cancel()
        (ended,) = await asyncio.to_thread(server.wait_for, "execution", tokenId=token.id)
        stall.release()
        assert (ended["outcome"], (await kept).is_error) == ("cancelled", False)
        assert not (await leaving.call_tool("execute", {"code": "return 1"})).is_error
    assert purges(api, service) == 1
