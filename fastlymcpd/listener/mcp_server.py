"""The MCP server: the SDK's `Server` over the toolbox, the same on every transport."""

import asyncio
from collections.abc import Awaitable, Callable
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
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.callers import RequestContext
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.broker.policy import Policy
from fastlymcpd.listener.elicitation import InputRequired, make_ask
from fastlymcpd.listener.faults import report_fault
from fastlymcpd.listener.probes import PROBE_MESSAGE, PROBED_TOOL
from fastlymcpd.tools.definitions import INSTRUCTIONS, TOOLS
from fastlymcpd.tools.result import ToolResult
from fastlymcpd.tools.tool import ToolDefinition
from fastlymcpd.tools.toolbox import Toolbox, UnknownTool

REQUEST_CONTEXT = "fastlymcpd.request_context"

Context = ServerRequestContext[Any, Any]
R = TypeVar("R")

_FOR_AN_HOUR = CacheHint(ttl_ms=3_600_000, scope="public")


class McpServer(Server[Any]):
    """A transport gives each message a RequestContext, under REQUEST_CONTEXT. No token comes from anywhere else."""

    def __init__(self, toolbox: Toolbox, audit: AuditLog, policy: Policy, own_token: OwnToken | None) -> None:
        super().__init__(
            "fastlymcpd",
            version=__version__,
            instructions=INSTRUCTIONS,
            cache_hints={"tools/list": _FOR_AN_HOUR, "server/discover": _FOR_AN_HOUR},
            get_tool_input_schema=lambda _: None,  # spares each call a tools/list; no schema uses x-mcp-header
            on_list_tools=_always(types.ListToolsResult(tools=[_listing(tool) for tool in toolbox.listed])),
            on_call_tool=self._on_call_tool,
            # Some clients ask for these whatever the capabilities say, and take an error for a failed start.
            on_list_resources=_always(types.ListResourcesResult(resources=[])),
            on_list_resource_templates=_always(types.ListResourceTemplatesResult(resource_templates=[])),
            on_list_prompts=_list_prompts,
        )
        self.add_request_handler("logging/setLevel", types.SetLevelRequestParams, _always(types.EmptyResult()))
        self.middleware = [_decode_arguments]
        self._toolbox = toolbox
        self._audit = audit
        self._own_token = own_token
        # Under rules by id, search and inspect need the ids too, to mark what the caller may not use.
        self._tools_with_ids = {tool.name for tool in TOOLS if tool.open_world or policy.needs_identity}
        self._calls: set[asyncio.Task[ToolResult]] = set()
        self._stop_asking = asyncio.Event()

    def get_capabilities(self, *args: Any, **kwargs: Any) -> types.ServerCapabilities:
        return types.ServerCapabilities(tools=super().get_capabilities(*args, **kwargs).tools)

    def stop_asking(self) -> None:
        """For when no answer to a form can come any more. The calls that wait for one leave their changes waiting."""
        self._stop_asking.set()

    async def close(self) -> None:
        """Waits for cancelled calls, which still see their sent writes to the end and record them."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def _on_call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        request_context: RequestContext = context.request[REQUEST_CONTEXT]  # type: ignore[index]
        # Use a separate task: anyio would also cancel the awaits in its clean-up.
        call = asyncio.create_task(self._call(context, params, request_context))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        try:
            result = await asyncio.shield(call)
        except asyncio.CancelledError:
            call.cancel()
            raise
        except InputRequired as required:
            return required.result
        return types.CallToolResult(content=[types.TextContent(text=result.text)], is_error=result.is_error)

    async def _call(
        self, context: Context, params: types.CallToolRequestParams, request_context: RequestContext
    ) -> ToolResult:
        async def progress(done: float, message: str) -> None:
            await context.session.report_progress(done, None, message)

        caller = request_context.caller
        wants_progress = "progress_token" in (context.meta or {})
        try:
            if self._own_token and params.name in self._tools_with_ids:
                caller = await self._own_token.identify(caller)
            result = await self._toolbox.call(
                params.name,
                params.arguments or {},
                caller,
                progress if wants_progress else None,
                make_ask(context, params, self._stop_asking),
            )
        except InputRequired:
            raise
        except UnknownTool:
            unknown = f"Unknown tool. This server has {', '.join(tool.name for tool in TOOLS)}."
            raise MCPError(types.INVALID_PARAMS, PROBE_MESSAGE if params.name == PROBED_TOOL else unknown) from None
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, report_fault(self._audit, caller.request_id, error)) from None
        if result.token_rejected:
            request_context.on_token_rejected()
        return result


def _listing(tool: ToolDefinition) -> types.Tool:
    return types.Tool(
        name=tool.name,
        description=tool.description,
        input_schema=tool.input_schema,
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
