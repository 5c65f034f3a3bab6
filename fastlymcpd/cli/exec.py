"""`fastlymcpd exec CODE`: the `execute` tool from a shell."""

import asyncio
import json
import signal
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fastlymcpd.app.shell import call_tool
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.shell_tools import print_result
from fastlymcpd.config.base import UsageError
from fastlymcpd.config.text import read_text
from fastlymcpd.tools.definitions import EXECUTE


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("code", metavar="CODE", help="the body of an async function, or - to read it from stdin")
    parser.add_argument("--inputs", metavar="JSON", help="an object for the global `inputs`, or @FILE that holds one")


def read_code(args: Namespace) -> str:
    return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if args.code == "-" else str(args.code)


def read_arguments(args: Namespace) -> dict[str, object]:
    """Those that `execute` and `plan` share."""
    return {"code": read_code(args), "inputs": _read_inputs(args.inputs)}


def _read_inputs(given: str | None) -> object:
    if given is None:
        return None
    text = read_text(Path(given[1:]), "the file of --inputs") if given.startswith("@") else given
    try:
        inputs = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--inputs takes a JSON object, or @FILE that holds one: {error}") from None
    if not isinstance(inputs, dict):
        raise UsageError('--inputs takes a JSON object, such as {"name": "shop"}')
    return inputs


def run(args: Namespace) -> int:
    settings, credentials = configure(args)
    arguments = read_arguments(args)
    try:
        return print_result(asyncio.run(call_tool(settings, credentials, EXECUTE.name, arguments)))
    except asyncio.CancelledError as stopped:
        return 128 + (signal.SIGHUP if signal.SIGHUP in stopped.args else signal.SIGTERM)
