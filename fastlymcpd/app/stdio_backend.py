"""What `stdio` starts behind the handshake: the catalog, the search index, the sandbox and the audit log."""

import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from mcp_types import CallToolRequestParams

from fastlymcpd.app.options import STDIO
from fastlymcpd.app.wiring import assemble
from fastlymcpd.audit.events import Probe
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.callers import RequestContext
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.client_info import client_info
from fastlymcpd.listener.mcp_server import CallResult, Context
from fastlymcpd.listener.message import Software
from fastlymcpd.listener.signals import Signals
from fastlymcpd.listener.tool_calls import ToolCalls


class StdioBackend:
    def __init__(self, calls: ToolCalls, audit: AuditLog, own_token: OwnToken) -> None:
        self._calls = calls
        self._audit = audit
        self._own_token = own_token

    async def call_tool(self, context: Context, params: CallToolRequestParams) -> CallResult:
        caller = self._own_token.caller(str(uuid.uuid4()))
        named = context.session.client_params
        software = Software(named.client_info.name, named.client_info.version) if named else None
        secrets = [caller.credential.token] if caller.credential else []
        client = client_info(software, [(context.meta or {}).get("traceparent")], None, secrets)
        return await self._calls.run(context, params, RequestContext(replace(caller, client=client)))

    def record_probe(self) -> None:
        self._audit.emit(Probe(request_id=str(uuid.uuid4()), source_ip=None, indicator="fastly_cli_tool"))

    def stop_asking(self) -> None:
        self._calls.stop_asking()


@asynccontextmanager
async def open_backend(settings: Settings, credentials: Credentials, signals: Signals) -> AsyncIterator[StdioBackend]:
    async with assemble(settings, credentials, STDIO) as parts:
        assert parts.own_token
        signals.on_hangup = parts.audit.reopen
        calls = ToolCalls(parts.toolbox, parts.audit, parts.policy, parts.own_token)
        try:
            yield StdioBackend(calls, parts.audit, parts.own_token)
        finally:
            await calls.close()
