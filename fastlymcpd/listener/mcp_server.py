"""The MCP server: the SDK's `Server` with our tools listed, the same on every transport.

`stdio` answers the handshake with this before the rest is loaded, so it imports nothing that runs a tool.
"""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import mcp_types as types
import pydantic_core
from mcp.server import Server
from mcp.server.caching import CacheHint
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from fastlymcpd import __version__
from fastlymcpd.tools.definitions import INSTRUCTIONS
from fastlymcpd.tools.tool import ToolDefinition

Context = ServerRequestContext[Any, Any]
CallResult = types.CallToolResult | types.InputRequiredResult
CallTool = Callable[[Context, types.CallToolRequestParams], Awaitable[CallResult]]
R = TypeVar("R")

_FOR_AN_HOUR = CacheHint(ttl_ms=3_600_000, scope="public")


class McpServer(Server[Any]):
    def __init__(self, tools: Sequence[ToolDefinition], call_tool: CallTool) -> None:
        super().__init__(
            "fastlymcpd",
            version=__version__,
            instructions=INSTRUCTIONS,
            cache_hints={"tools/list": _FOR_AN_HOUR, "server/discover": _FOR_AN_HOUR},
            get_tool_input_schema=lambda _: None,  # spares each call a tools/list; no schema uses x-mcp-header
            on_list_tools=_always(types.ListToolsResult(tools=[_listing(tool) for tool in tools])),
            on_call_tool=call_tool,
            # Some clients ask for these whatever the capabilities say, and take an error for a failed start.
            on_list_resources=_always(types.ListResourcesResult(resources=[])),
            on_list_resource_templates=_always(types.ListResourceTemplatesResult(resource_templates=[])),
            on_list_prompts=_list_prompts,
        )
        self.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _always(types.EmptyResult()))
        self.middleware = [_decode_arguments]

    def get_capabilities(self, *args: Any, **kwargs: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities(tools=super().get_capabilities(*args, **kwargs).tools)


def _listing(tool: ToolDefinition) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
        _meta={"anthropic/requiresUserInteraction": True} if tool.always_ask else None,
        annotations=types.ToolAnnotations(
            read_only_hint=tool.read_only, destructive_hint=tool.destructive, open_world_hint=tool.open_world
        ),
    )


def _always(result: R) -> Callable[[Context, object], Awaitable[R]]:
    async def answer(context: Context, params: object) -> R:
        return result

    return answer


async def _list_prompts(context: Context, params: object) -> types.ListPromptsResult:
    # The 2026 revision's conformance suite fails a server that lists prompts without declaring them.
    if context.protocol_version not in HANDSHAKE_PROTOCOL_VERSIONS:
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    return types.ListPromptsResult(prompts=[])


async def _decode_arguments(ctx: Context, call_next: CallNext) -> HandlerResult:
    """Some clients send the arguments object as JSON text."""
    if ctx.method == "tools/call" and ctx.params and isinstance(text := ctx.params.get("arguments"), str):
        with suppress(ValueError):
            ctx = replace(ctx, params={**ctx.params, "arguments": pydantic_core.from_json(text or "{}")})
    return await call_next(ctx)
