"""`fastlymcpd stdio`: MCP over stdin and stdout, for one user with one token."""

import asyncio
from argparse import Namespace

from fastlymcpd.app.stdio import serve_stdio
from fastlymcpd.cli.configure import configure


def run(args: Namespace) -> int:
    asyncio.run(serve_stdio(*configure(args)))
    return 0
