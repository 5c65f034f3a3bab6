"""Runs one tool call for a command in a shell."""

import asyncio
import signal
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from fastlymcpd.app.options import SHELL
from fastlymcpd.app.wiring import Parts, assemble
from fastlymcpd.broker.caller import Caller
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux import hangup
from fastlymcpd.tools.result import ToolResult


async def call_tool(
    settings: Settings, credentials: Credentials, name: str, arguments: Mapping[str, object]
) -> ToolResult:
    async with session(settings, credentials) as (parts, caller):
        return await parts.toolbox.call(name, arguments, caller)


@asynccontextmanager
async def session(settings: Settings, credentials: Credentials) -> AsyncIterator[tuple[Parts, Caller]]:
    if task := asyncio.current_task():
        # Like Ctrl-C: a write that has been sent still runs to its end, and is recorded.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, task.cancel, signal.SIGTERM)
        if not hangup.is_ignored():
            # Once only: when a terminal closes, both the shell and the kernel send it.
            loop.add_signal_handler(signal.SIGHUP, lambda: task.cancelling() or task.cancel(signal.SIGHUP))
    async with assemble(settings, credentials, SHELL) as parts:
        assert parts.own_token
        yield parts, await parts.own_token.identify(parts.own_token.caller(str(uuid.uuid4())))
