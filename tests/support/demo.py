"""`make demo`: the official MCP client changes a service through the real server. Only Fastly is a stand-in.

Exits with 1 if anything that it tells of did not happen.
"""

import asyncio
import json
import textwrap

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support.environment import forget_foreign_variables
from tests.support.fastly import Purge, StandIn
from tests.support.server import Server

WRITES = [
    "VersionApi.cloneServiceVersion",
    "BackendApi.createBackend",
    "VersionApi.activateServiceVersion",
    "PurgeApi.purgeTag",
]


class DemoFailed(Exception):
    pass


def check(claim, holds):
    if not holds:
        raise DemoFailed(f"it is not true that {claim}")
    print(f"  ok: {claim}")


class Agent:
    """Calls the tools, and shows what it sent and what came back."""

    def __init__(self, client):
        self._client = client

    async def search(self, title, query):
        print(f"\n{title}\n  search> {query}")
        best = (await self._call("search", query=query))["matches"][0]
        print(f"  {best['apiClass']}.{best['method']}: {best['summary']}")
        return best

    async def execute(self, title, *lines):
        print(f"\n{title}\n  execute> " + "\n           ".join(lines))
        reply = await self._call("execute", code="\n".join(lines))
        print(textwrap.fill(json.dumps(reply), 118, initial_indent="  ", subsequent_indent="   "))
        return reply["result"]

    async def _call(self, tool, **arguments):
        reply = await self._client.call_tool(tool, arguments)
        if reply.is_error:
            raise DemoFailed(f"{tool} failed: {reply.content[0].text}")
        return json.loads(reply.content[0].text)


async def change_the_shop(agent):
    await agent.search("1. Find a method", "clone a service version")
    services = await agent.execute(
        "2. List the services",
        "const services = await serviceApi.listServices();",
        "return services.map(({id, name, version}) => ({id, name, version}));",
    )
    shop = next(service for service in services if service["name"] == "shop")
    service = f"service_id: '{shop['id']}'"
    number = await agent.execute(
        "3. Clone the active version, which is locked",
        f"const draft = await versionApi.cloneServiceVersion({{{service}, version_id: {shop['version']}}});",
        "return draft.number;",
    )
    draft = f"{service}, version_id: {number}"
    await agent.execute(
        "4. Add a backend to the draft",
        f"const backend = await backendApi.createBackend({{{draft},",
        "  name: 'images', address: 'images.example.com', port: 443, use_ssl: true});",
        "return `${backend.address}:${backend.port}`;",
    )
    await agent.execute(
        "5. Validate it, and activate it if it is sound",
        f"const draft = {{{draft}}};",
        "const {status, errors} = await versionApi.validateServiceVersion(draft);",
        "if (status !== 'ok') throw new Error(errors.join('; '));",
        "return {active: (await versionApi.activateServiceVersion(draft)).active};",
    )
    await agent.execute(
        "6. Purge a key",
        f"return (await purgeApi.purgeTag({{{service}, surrogate_key: 'products'}})).status;",
    )


async def connect_and_change(url, token):
    async with (
        httpx2.AsyncClient(headers={"Fastly-Key": token.secret}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        print(f"The MCP client sees the tools {', '.join(tool.name for tool in (await client.list_tools()).tools)}.")
        await change_the_shop(Agent(client))


def check_fastly(fastly, shop):
    print("\nAt the stand-in")
    check(
        "version 4 of the shop was validated and is active",
        shop.active.number == 4 and fastly.received("GET", "*/4/validate"),
    )
    backend = shop.active.resources["backend"].get("images", {})
    check("it has the new backend, with TLS", backend.get("address") == "images.example.com" and backend["use_ssl"])
    check("the key was purged, once", fastly.customer.purges == [Purge("key", shop.id, "products")])


def check_audit_trail(server, token):
    calls = server.records("api_call", phase="end")
    print(f"\nIn the audit trail, for user {token.user_id}")
    for call in calls:
        kind = "write" if call["write"] else "read"
        print(f"  {kind:5}  {call['operation']:35} {call['status']}  {' '.join(call['resources'].values())}".rstrip())
    writes = [(call["operation"], call["userId"]) for call in calls if call["write"]]
    check("each write is on record, with its user", writes == [(write, token.user_id) for write in WRITES])
    check("the token is not", token.secret not in server.audit_path.read_text() + server.stderr)


def show_protections(server):
    layers = server.wait_for("startup")[0]["layers"]
    for title, wanted in (("Protections on", True), ("Off here (see `fastlymcpd doctor`)", False)):
        if names := [name for name, on in layers.items() if on == wanted]:
            print(f"{title}: {', '.join(names)}.")


def run(fastly):
    token, shop = fastly.add_token(), fastly.add_service("shop", versions=3)
    fastly.add_service("blog")
    with Server(fastly) as server:
        print(f"fastlymcpd serves {server.url}, in front of a stand-in Fastly at {fastly.url}.")
        show_protections(server)
        asyncio.run(connect_and_change(server.url, token))
        server.stop()  # which writes out the last records
        check_fastly(fastly, shop)
        check_audit_trail(server, token)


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
