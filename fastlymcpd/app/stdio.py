"""Serves MCP over stdin and stdout, for one user with one token."""

from fastlymcpd.app.options import STDIO
from fastlymcpd.app.wiring import assemble
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.faults import silence_libraries
from fastlymcpd.listener.mcp_server import McpServer
from fastlymcpd.listener.signals import Signals, run_until
from fastlymcpd.listener.stdio import StdioTransport


async def serve_stdio(settings: Settings, credentials: Credentials) -> None:
    signals = Signals()
    silence_libraries()
    async with assemble(settings, credentials, STDIO) as parts:
        assert parts.own_token
        signals.on_hangup = parts.audit.reopen
        server = McpServer(parts.toolbox, parts.audit, parts.policy, parts.own_token)
        try:
            await run_until(signals.stop, StdioTransport(server, parts.audit, parts.own_token).run())
        finally:
            await server.close()
