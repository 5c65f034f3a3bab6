"""Runs `search` and `inspect` for a caller. They need no sandbox, no token and no network."""

from functools import cached_property

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.shield.errors import BudgetError, WrapperError
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.answers import failure
from fastlymcpd.tools.definitions import SEARCH, ToolDefinition
from fastlymcpd.tools.inspect import InspectTool
from fastlymcpd.tools.result import ToolResult, encode
from fastlymcpd.tools.search import SearchTool


class Finder:
    def __init__(self, catalog: Catalog, policy: Policy, max_bytes: int) -> None:
        self._catalog = catalog
        self._policy = policy
        self._max_bytes = max_bytes

    @cached_property
    def search(self) -> SearchTool:
        """Built on first use, so that `fastlymcpd exec` does not pay for the index."""
        return SearchTool(self._catalog)

    @cached_property
    def inspect(self) -> InspectTool:
        return InspectTool(self._catalog)

    def prepare(self) -> None:
        """Builds the index now, so that no request waits for it."""
        self.search.run("service", lambda _: None)

    async def run(self, tool: ToolDefinition, text: str, caller: Caller, shield: Shield | None) -> ToolResult:
        try:
            text = await shield.open(text, tool.argument) if shield else text
            finder = self.search if tool is SEARCH else self.inspect
            answer = finder.run(text, lambda operation: self._policy.refusal(operation, caller))
            encoded = (await shield.protect(encode(answer))).json_text if shield else encode(answer)
        except WrapperError as error:
            return _failed(f"{error}. {error.hint}")
        except BudgetError as error:
            return _failed(f"The result was withheld: {error}")
        if len(encoded) > self._max_bytes:
            return _failed(f"Output too large: {len(encoded)} bytes, and a reply holds {self._max_bytes}.")
        return ToolResult(encoded.decode(), is_error=not answer["ok"])


def _failed(message: str) -> ToolResult:
    return ToolResult(encode(failure(message)).decode(), is_error=True)
