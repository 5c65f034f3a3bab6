"""Runs `search` or `inspect` for a command in a shell. They need no Node, token or network."""

from collections.abc import Mapping

from fastlymcpd.auth.principals import token_caller
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.config.settings import Settings
from fastlymcpd.tools.finder import Finder
from fastlymcpd.tools.result import ToolResult
from fastlymcpd.tools.tool import ToolCall, ToolDefinition


async def look_up(settings: Settings, tool: ToolDefinition, arguments: Mapping[str, object]) -> ToolResult:
    catalog = load_catalog()
    finder = Finder(catalog, Policy(settings.policy, catalog), uploads=bool(settings.inputs.directory))
    return await finder.handlers[tool](ToolCall(arguments, token_caller("", None), settings.results.max_bytes))
