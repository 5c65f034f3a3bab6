"""Other people's MCP clients against the real server, over HTTP and stdio, in both protocol eras."""

import json
import os
import subprocess
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.fastly import Stall
from tests.support.nodes import node_path
from tests.support.server import COMMAND, LEGACY, MODERN, rpc

pytestmark = pytest.mark.extended

HERE = Path(__file__).parent
NPM_COMMANDS = HERE.parents[1] / "node_modules" / ".bin"
TOOLS = ["search", "execute", "inspect", "execute_read_only", "plan", "apply", "undo", "changes"]
NAMES = "return (await serviceApi.listServices()).map((service) => service.name)"
NEED_THE_SUITES_OWN_TOOLS = {
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    "sep-2575-http-server-no-independent-requests-on-stream",
    "sep-2575-server-no-log-without-loglevel",
}
TRANSPORTS = pytest.mark.parametrize("transport", ["http", "stdio"])


@pytest.fixture
def stdio(api):
    return [COMMAND, "stdio", "--config", os.devnull, "--api-url", api.url, "--realtime-url", api.url]


@pytest.fixture
def stall(api, token):
    """Holds the listing of the account's one service, until the client has seen progress."""
    api.add_service("shop", token.customer)
    return api.script(Stall(), "GET", "/service", token=token)


@TRANSPORTS
@pytest.mark.parametrize(("mode", "revision"), [("legacy", LEGACY), ("auto", MODERN)])
async def test_the_python_sdk(server, stdio, token, stall, transport, mode, revision):
    async def on_progress(*_):
        stall.release()

    async with AsyncExitStack() as stack:
        if transport == "http":
            http = await stack.enter_async_context(httpx2.AsyncClient(headers={"Fastly-Key": token.secret}, timeout=60))
            target = streamable_http_client(server.url, http_client=http)
        else:
            env = {"FASTLY_API_TOKEN": token.secret, "STATE_DIRECTORY": os.environ["STATE_DIRECTORY"]}
            target = StdioServerParameters(command=stdio[0], args=stdio[1:], env=env)
        client = await stack.enter_async_context(Client(target, mode=mode))
        assert client.protocol_version == revision
        assert [tool.name for tool in (await client.list_tools()).tools] == TOOLS
        result = await client.call_tool("execute", {"code": NAMES}, progress_callback=on_progress)
        assert (result.is_error, result.content[0].text) == (False, '{"result":["shop"]}')
        assert (await client.call_tool("execute", {"code": "throw 1"})).is_error
        with pytest.raises(MCPError, match="Unknown tool"):
            await client.call_tool("nothing", {})


@TRANSPORTS
@pytest.mark.parametrize(("flavour", "revision"), [("sdk", None), ("legacy", LEGACY), ("modern", MODERN)])
def test_the_npm_clients(server, stdio, token, stall, transport, flavour, revision):
    command = ["node", HERE / "npm_client.mjs", flavour, NAMES, *([server.url] if transport == "http" else stdio)]
    with subprocess.Popen(
        command, env=os.environ | {"FASTLY_API_TOKEN": token.secret}, stdout=subprocess.PIPE
    ) as client:
        assert client.stdout.readline() == b"progress\n"
        stall.release()
        report = json.loads(client.stdout.readlines()[-1])
    assert report.pop("revision", None) == revision
    assert report == {"tools": TOOLS, "text": '{"result":["shop"]}', "failed": [False, True], "errors": []}


def test_ajv_compiles_every_schema_and_it_checks_each_argument(server, token):
    tools = server.post(token, rpc("tools/list")).json["result"]["tools"]
    of_2020 = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object"}
    schemas = {tool["name"]: tool["inputSchema"] for tool in tools} | {"of 2020": of_2020}
    output = subprocess.check_output(["node", HERE / "npm_ajv.mjs"], input=json.dumps(schemas).encode())
    problems = json.loads(output)
    assert "no schema with key or ref" in problems.pop("of 2020")[0]
    assert problems == {name: [] for name in TOOLS}


def inspector(tmp_path, entry, era, *arguments):
    (tmp_path / "servers.json").write_text(json.dumps({"mcpServers": {"fastly": entry}}))
    command = [node_path("node24"), NPM_COMMANDS / "mcp-inspector", "--cli", "--config", tmp_path / "servers.json"]
    command += ["--server", "fastly", "--stored-auth-only", "--protocol-era", era, *arguments]
    env = os.environ | {"HOME": str(tmp_path), "MCP_INSPECTOR_SECRET_STORE": "memory"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@TRANSPORTS
@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_the_inspector(server, stdio, token, tmp_path, transport, era):
    if transport == "http":
        entry = {"type": "http", "url": server.url, "headers": {"Fastly-Key": token.secret}}
    else:
        entry = {"command": stdio[0], "args": stdio[1:], "env": {"FASTLY_API_TOKEN": token.secret}}
    call = ["--method", "tools/call", "--tool-name", "execute", "--tool-arg", f"code={NAMES}"]
    assert inspector(tmp_path, entry, era, *call)["content"][0]["text"] == '{"result":[]}'


def test_the_inspector_finds_the_schemas_portable(server, token, tmp_path):
    entry = {"type": "http", "url": server.url, "headers": {"Authorization": f"Bearer {token.secret}"}}
    listed = inspector(tmp_path, entry, "legacy", "--method", "tools/list", "--strict")
    assert [tool["name"] for tool in listed["tools"]] == TOOLS


@pytest.mark.parametrize(
    ("scenario", "revision", "inapplicable"),
    [
        ("server-initialize", LEGACY, set()),
        ("ping", LEGACY, set()),
        ("tools-list", LEGACY, set()),
        ("tools-list", MODERN, set()),
        ("dns-rebinding-protection", LEGACY, set()),
        ("dns-rebinding-protection", MODERN, set()),
        ("http-header-validation", MODERN, set()),
        ("server-sse-multiple-streams", MODERN, set()),
        ("server-stateless", MODERN, NEED_THE_SUITES_OWN_TOOLS),
        ("caching", MODERN, {"sep-2549-prompts-list-caching-hints"}),
    ],
)
def test_conformance(server, token, tmp_path, scenario, revision, inapplicable):
    command = [node_path("node24"), "--import", HERE / "add_key.mjs", NPM_COMMANDS / "conformance", "server"]
    command += ["--url", server.url, "--scenario", scenario, "--spec-version", revision, "--output-dir", tmp_path]
    subprocess.run(command, env=os.environ | {"TEST_FASTLY_KEY": token.secret}, capture_output=True, check=False)
    checks = json.loads(next(tmp_path.glob("**/checks.json")).read_text())
    failed = {check["id"]: check.get("errorMessage") for check in checks if check["status"] == "FAILURE"}
    assert failed.keys() == inapplicable, "\n".join(map(str, failed.items()))
    assert any(check["status"] == "SUCCESS" for check in checks)
