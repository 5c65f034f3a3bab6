"""`fastlymcpd stdio`: MCP over stdin and stdout, for one user with one token."""

import asyncio
from argparse import Namespace

from fastlymcpd.app.wiring import assemble
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.mode import Mode
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.faults import silence_libraries
from fastlymcpd.listener.mcp_server import McpServer
from fastlymcpd.listener.own_token import OwnToken
from fastlymcpd.listener.signals import Signals, run_until
from fastlymcpd.listener.stdio import StdioTransport


def run(args: Namespace) -> int:
    asyncio.run(_serve(*configure(args)))
    return 0


async def _serve(settings: Settings, credentials: Credentials) -> None:
    signals = Signals()
    silence_libraries()
    async with assemble(settings, credentials, Mode.STDIO) as parts:
        signals.on_hangup = parts.audit.reopen
        server = McpServer(parts.toolbox, parts.audit, parts.policy, OwnToken(parts.client, credentials.api_token))
        try:
            await run_until(signals.stop, StdioTransport(server, parts.audit, credentials.api_token).run())
        finally:
            await server.close()
