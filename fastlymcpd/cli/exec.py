"""`fastlymcpd exec CODE`: the `execute` tool from a shell."""

import asyncio
import signal
import sys
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.shell import call_tool
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.shell_tools import print_result
from fastlymcpd.tools.definitions import EXECUTE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", help="the body of an async function, or - to read it from stdin")


def read_code(args: Namespace) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if args.code == "-" else str(args.code)


def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    code = read_code(args)
    try:
        return print_result(asyncio.run(call_tool(settings, credentials, EXECUTE.name, {"code": code})))
    except asyncio.CancelledError:
        return 128 + signal.SIGTERM
