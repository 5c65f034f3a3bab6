"""Runs an MCP `tools/call` on the toolbox, the same on every transport."""

import asyncio

import mcp_types as types
from mcp.shared.exceptions import MCPError

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.callers import RequestContext
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.broker.policy import Policy
from fastlymcpd.listener.elicitation import InputRequired, make_ask
from fastlymcpd.listener.faults import report_fault
from fastlymcpd.listener.mcp_server import CallResult, Context
from fastlymcpd.listener.probes import PROBE_MESSAGE, PROBED_TOOL
from fastlymcpd.tools.definitions import CATALOG_TOOLS, TOOLS
from fastlymcpd.tools.result import ToolResult
from fastlymcpd.tools.toolbox import Toolbox, UnknownTool


class ToolCalls:
    def __init__(self, toolbox: Toolbox, audit: AuditLog, policy: Policy, own_token: OwnToken | None) -> None:
        self._toolbox = toolbox
        self._audit = audit
        self._own_token = own_token
        # Under rules by id, search and inspect need the ids too, to mark what the caller may not use.
        self._tools_with_ids = {tool.name for tool in TOOLS if tool not in CATALOG_TOOLS or policy.needs_identity}
        self._calls: set[asyncio.Task[ToolResult]] = set()
        self._stop_asking = asyncio.Event()

    def stop_asking(self) -> None:
        """For when no answer to a form can come any more. The calls that wait for one leave their changes waiting."""
        self._stop_asking.set()

    async def close(self) -> None:
        """Waits for cancelled calls, which still see their sent writes to the end and record them."""
        if self._calls:
            await asyncio.wait(self._calls)

    async def run(
        self,
        context: Context,
        params: types.CallToolRequestParams,
        request_context: RequestContext,
        max_bytes: int | None = None,
    ) -> CallResult:
        """The token comes from `request_context`, and from nowhere else."""
        # Use a separate task: anyio would also cancel the awaits in its clean-up.
        call = asyncio.create_task(self._call(context, params, request_context, max_bytes))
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
        self,
        context: Context,
        params: types.CallToolRequestParams,
        request_context: RequestContext,
        max_bytes: int | None,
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
                max_bytes,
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
