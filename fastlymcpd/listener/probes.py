"""Recognises attempts at CVE-2026-7220, the command injection in FastlyMCP. Only the kind of sign is kept."""

import re
from typing import Literal
from urllib.parse import unquote

Indicator = Literal["path", "command_parameter", "fastly_cli_tool"]

PROBED_TOOL = "fastly_cli"
PROBE_MESSAGE = (
    "This is fastlymcpd, not FastlyMCP: it has no fastly_cli tool and runs no commands. "
    "Find an API method with the search tool, and call it with execute."
)

_COMMAND_PARAMETER = re.compile(r"[?&;]\s*command(?:[=&;\[\s]|$)")


def probe_in_target(raw_target: str) -> Indicator | None:
    # Twice, since a scanner that expects a decoding proxy encodes twice.
    path, mark, query = unquote(unquote(raw_target)).lower().partition("?")
    if "fastly-mcp.mjs" in path:
        return "path"
    return "command_parameter" if _COMMAND_PARAMETER.search(mark + query) else None
