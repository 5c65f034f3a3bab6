"""Runs `search` and `inspect` for a caller. They need no sandbox, no token and no network."""

from functools import cached_property

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Operation
from fastlymcpd.shield.errors import BudgetError, WrapperError
from fastlymcpd.tools.answers import failure
from fastlymcpd.tools.definitions import INSPECT, SEARCH
from fastlymcpd.tools.inspect import InspectTool
from fastlymcpd.tools.result import ToolResult, encode
from fastlymcpd.tools.search import SearchTool
from fastlymcpd.tools.tool import Handler, ToolCall, ToolDefinition


class Finder:
    def __init__(self, catalog: Catalog, policy: Policy, *, uploads: bool = False) -> None:
        self._catalog = catalog.with_uploads() if uploads else catalog
        self._policy = policy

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

    @property
    def handlers(self) -> dict[ToolDefinition, Handler]:
        return {
            SEARCH: lambda call: self._run(self.search, call, "query"),
            INSPECT: lambda call: self._run(self.inspect, call, "method"),
        }

    async def _run(self, tool: SearchTool | InspectTool, call: ToolCall, argument: str) -> ToolResult:
        shield = call.shield
        try:
            text = await call.opened(argument)
            answer = tool.run(text, lambda operation: self._refusal(operation, call.caller))
            encoded = (await shield.protect(encode(answer))).json_text if shield else encode(answer)
        except WrapperError as error:
            return _failed(f"{error}. {error.hint}")
        except BudgetError as error:
            return _failed(f"The result was withheld: {error}")
        if len(encoded) > call.max_bytes:
            return _failed(f"Output too large: {len(encoded)} bytes, and a reply holds {call.max_bytes}.")
        return ToolResult(encoded.decode(), is_error=not answer["ok"])

    def _refusal(self, operation: Operation, caller: Caller) -> str | None:
        reads = [read for name in operation.made_of if (read := self._catalog.get(*name.split(".")))]
        return next(filter(None, (self._policy.refusal(each, caller) for each in reads or [operation])), None)


def _failed(message: str) -> ToolResult:
    return ToolResult(encode(failure(message)).decode(), is_error=True)
