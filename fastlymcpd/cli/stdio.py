"""`fastlymcpd stdio`: MCP over stdin and stdout, for one user with one token."""

import asyncio
from argparse import ArgumentParser, Namespace

from fastlymcpd.app.stdio import serve_stdio
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.flags import add_result_cap


def add_arguments(parser: ArgumentParser) -> None:
    add_result_cap(parser)


def run(args: Namespace) -> int:
    asyncio.run(serve_stdio(*configure(args)))
    return 0
