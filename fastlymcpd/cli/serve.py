"""`fastlymcpd serve`, and fastly/mcp's one-token `--transport http`: the listener in the foreground."""

import asyncio
from argparse import Namespace

from fastlymcpd.app.http import serve_http
from fastlymcpd.cli.configure import configure


def run(args: Namespace) -> int:
    return asyncio.run(serve_http(*configure(args), args.run_options))
