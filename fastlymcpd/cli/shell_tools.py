"""What the tools share when they are run from a shell."""

import asyncio
import os
import sys
from argparse import Namespace

from fastlymcpd.app.lookup import look_up
from fastlymcpd.cli.flags import overrides
from fastlymcpd.config.load import load_settings
from fastlymcpd.tools.result import ToolResult
from fastlymcpd.tools.tool import ToolDefinition


def print_lookup(tool: ToolDefinition, text: str, args: Namespace) -> int:
    settings = load_settings(args.config, os.environ, overrides(args))
    return print_result(asyncio.run(look_up(settings, tool, {tool.arguments[0].name: text})))


def print_result(result: ToolResult) -> int:
    """Returns the exit status."""
    sys.stdout.buffer.write(result.text.encode() + b"\n")
    sys.stdout.buffer.flush()
    return int(result.is_error)
