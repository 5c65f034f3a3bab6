"""`sdk_call.py URL TOKEN CODE`: one `execute` through the MCP SDK's own client. Prints the tool's JSON."""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url, token, code):
    async with (
        httpx2.AsyncClient(headers={"Fastly-Key": token}, timeout=300) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        result = await client.call_tool("execute", {"code": code})
    print(result.content[0].text)


asyncio.run(main(*sys.argv[1:]))
