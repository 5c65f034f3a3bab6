"""What the tools share when they are run from a shell."""

import asyncio
import os
import sys
from argparse import Namespace

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.cli.flags import overrides
from fastlymcpd.config.load import load_settings
from fastlymcpd.tools.definitions import ToolDefinition
from fastlymcpd.tools.finder import Finder
from fastlymcpd.tools.result import ToolResult


def look_up(tool: ToolDefinition, text: str, args: Namespace) -> int:
    """Needs no Node, token or network."""
    settings = load_settings(args.config, os.environ, overrides(args))
    catalog = load_catalog()
    finder = Finder(catalog, Policy(settings.policy, catalog), settings.results.max_bytes)
    return print_result(asyncio.run(finder.run(tool, text, Caller(request_id="", token=None), shield=None)))


def print_result(result: ToolResult) -> int:
    """Returns the exit status."""
    sys.stdout.buffer.write(result.text.encode() + b"\n")
    sys.stdout.buffer.flush()
    return int(result.is_error)
