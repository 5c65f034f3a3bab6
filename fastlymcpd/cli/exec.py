"""`fastlymcpd exec CODE`: the `execute` tool from a shell."""

import asyncio
import signal
import sys
import uuid
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.wiring import assemble
from fastlymcpd.broker.caller import Caller
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.mode import Mode
from fastlymcpd.cli.shell_tools import print_result
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.own_token import OwnToken
from fastlymcpd.tools.definitions import EXECUTE
from fastlymcpd.tools.result import ToolResult


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", help="the body of an async function, or - to read it from stdin")


def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    code = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if args.code == "-" else args.code
    try:
        return print_result(asyncio.run(_execute(settings, credentials, code)))
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM


async def _execute(settings: Settings, credentials: Credentials, code: str) -> ToolResult:
    if task := asyncio.current_task():
        # Like Ctrl-C: a write that has been sent still runs to its end, and is recorded.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    async with assemble(settings, credentials, Mode.SHELL) as parts:
        caller = Caller(str(uuid.uuid4()), credentials.api_token)
        if parts.policy.needs_identity:
            own_token = OwnToken(parts.client, credentials.api_token)
            caller = await own_token.identify(caller)
            await own_token.close()
        return await parts.toolbox.call(EXECUTE.name, {EXECUTE.argument: code}, caller)
