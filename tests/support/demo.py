"""`make demo`: an agent plans a change, a colleague approves it, it turns out to be a mistake, and it is undone.

The MCP client, the server and the commands are real. Only Fastly is a stand-in. Exits with 1 if anything that it tells
of did not happen.
"""

import asyncio
import json
import subprocess
import tempfile
import textwrap
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.environment import forget_foreign_variables
from tests.support.fastly import Purge, StandIn, live_snapshot
from tests.support.server import COMMAND, Server

CONFIG = """
[policy]
approve = ["live"]

[approval]
by = "another"
approvers = ["user:bob"]
"""
REASON = "Move the shop to its new origin"
CODE = """\
const {id: service_id, version} = (await serviceApi.listServices()).find(s => s.name === 'shop');
const {number} = await versionApi.cloneServiceVersion({service_id, version_id: version});
const draft = {service_id, version_id: number};
await backendApi.updateBackend({...draft, backend_name: 'origin', address: 'new-orgin.example.com'});
await snippetApi.createSnippet({...draft, name: 'tag', type: 'recv', dynamic: '0',
  content: 'set req.http.X-Site = "shop";\\nset req.http.X-Origin-Key = "opensesame";'});
await versionApi.activateServiceVersion(draft);
await purgeApi.purgeTag({service_id, surrogate_key: 'products'});"""
EVENTS = [("planned", "user:ann"), ("approved", "user:bob"), ("started", "user:ann"), ("ended", "user:ann")]


class DemoFailed(Exception):
    pass


def check(claim, holds):
    if not holds:
        raise DemoFailed(f"it is not true that {claim}")
    print(f"  ok: {claim}")


def show(text):
    print(textwrap.indent(text.rstrip(), "  "))


class Agent:
    """Calls the tools as Ann's agent, and shows what it sends."""

    def __init__(self, client):
        self._client = client

    async def plan(self, code, reason):
        show("plan> " + code.replace("\n", "\n      "))
        return await self._call("plan", code=code, reason=reason)

    async def apply(self, plan):
        show(f"apply> {plan['change']}, repeating its summary")
        reply = await self._call("apply", change=plan["change"], summary=plan["summary"])
        show(f"status: {reply['status']}")
        return reply["status"]

    async def undo(self, change):
        show(f"undo> {change['change']}")
        return await self._call("undo", change=change["change"])

    async def _call(self, tool, **arguments):
        reply = await self._client.call_tool(tool, arguments)
        if reply.is_error:
            raise DemoFailed(f"{tool} failed: {reply.content[0].text}")
        return json.loads(reply.content[0].text)


def approve(server, token, plan):
    """Runs the command as Bob would on his laptop, and gives what it printed."""
    origin = server.url.removesuffix("/mcp")
    arguments = ["approve", plan["change"], "--server", origin, "--token-file", "bob.token", "--yes"]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "bob.token").write_text(token.secret)
        done = subprocess.run([COMMAND, *arguments], capture_output=True, text=True, cwd=home)
    show(f"$ fastlymcpd {' '.join(arguments)}\n{done.stdout}\n{done.stderr}")
    print()
    if done.returncode:
        raise DemoFailed(f"approve failed: {done.stderr}")
    return done.stdout


async def tell(agent, server, fastly, shop, bob):
    at_first = live_snapshot(fastly.customer)

    print("\n1. Ann's agent plans a change. It can't apply it yet.")
    plan = await agent.plan(CODE, REASON)
    check("the plan awaits approval", await agent.apply(plan) == "awaiting_approval")
    check("Fastly has had no write", all(request.verb == "GET" for request in fastly.requests))

    print("\n2. Bob reads the plan, and approves it.")
    shown = approve(server, bob, plan)
    check("he saw the new address, and not the key", "new-orgin" in shown and "opensesame" not in shown)

    print("\n3. The agent applies it.")
    await agent.apply(plan)
    check("version 4 was validated and is active", shop.active.number == 4 and fastly.received("GET", "*/4/validate"))
    check("it has the new address", shop.active.resources["backend"]["origin"]["address"] == "new-orgin.example.com")
    check("the key was purged, once", fastly.customer.purges == [Purge("key", shop.id, "products")])

    print('\n4. Both of them missed the typo in "new-orgin". The agent plans the undo, and Bob approves that too.')
    undo = await agent.undo(plan)
    approve(server, bob, undo)
    await agent.apply(undo)
    check("version 3 is active again", shop.active.number == 3)
    check("the account serves what it did at first", live_snapshot(fastly.customer) == at_first)


async def connect_and_tell(server, fastly, shop, ann, bob):
    async with (
        httpx2.AsyncClient(headers={"Fastly-Key": ann.secret}, timeout=60) as http,
        Client(streamable_http_client(server.url, http_client=http)) as client,
    ):
        print(f"The MCP client sees the tools {', '.join(tool.name for tool in (await client.list_tools()).tools)}.")
        await tell(Agent(client), server, fastly, shop, bob)


def check_audit_trail(server, tokens):
    events = server.records("change")
    print("\n5. The audit trail has the life of both changes.")
    for event in events:
        show(f"{event['changeId']}  {event['action']:8}  {event['actor']}  {event['status']}")
    check("it says who did what", [(event["action"], event["actor"]) for event in events] == EVENTS * 2)
    written = server.audit_path.read_text() + server.stderr
    check("it holds no token", not any(token.secret in written for token in tokens))


def show_protections(server):
    layers = server.wait_for("startup")[0]["layers"]
    for title, wanted in (("Protections on", True), ("Off here (see `fastlymcpd doctor`)", False)):
        if names := [name for name, on in layers.items() if on == wanted]:
            print(f"{title}: {', '.join(names)}.")


def run(fastly):
    ann, bob = fastly.add_token(user_id="ann"), fastly.add_token(user_id="bob")
    shop = fastly.add_service("shop", versions=3)
    fastly.add_service("blog")
    with Server(fastly, config=CONFIG) as server:
        print(f"fastlymcpd serves {server.url}, in front of a stand-in Fastly at {fastly.url}.")
        show_protections(server)
        print("Its policy: whatever goes live needs Bob's approval.")
        asyncio.run(connect_and_tell(server, fastly, shop, ann, bob))
        server.stop()  # which writes out the last records
        check_audit_trail(server, [ann, bob])


def main(fastly):
    try:
        run(fastly)
    except* DemoFailed as failures:
        failure = failures
        while isinstance(failure, ExceptionGroup):  # the MCP client's task groups wrap it
            failure = failure.exceptions[0]
        raise SystemExit(f"\nThe demo failed: {failure}") from None
    print("\nAll of it happened. To run the server yourself: make run")


if __name__ == "__main__":
    forget_foreign_variables()
    with StandIn() as stand_in:
        main(stand_in)
