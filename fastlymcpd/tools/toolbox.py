"""The tools behind one door, the same for every transport: check the argument, open its wrappers, run, shield."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from fastlymcpd.broker.caller import Caller
from fastlymcpd.sandbox.pool import Pool
from fastlymcpd.shield.errors import WrapperError
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.admission import Admission
from fastlymcpd.tools.definitions import EXECUTE, EXECUTE_READ_ONLY, TOOLS
from fastlymcpd.tools.execute import Executor, Progress
from fastlymcpd.tools.finder import Finder
from fastlymcpd.tools.result import ToolResult, encode

_BY_NAME = {tool.name: tool for tool in TOOLS}


class UnknownTool(Exception):
    pass


@dataclass(frozen=True, slots=True)
class Load:
    running: int
    waiting: int
    ready_children: int


class Toolbox:
    def __init__(
        self,
        finder: Finder,
        executor: Executor,
        admission: Admission,
        pool: Pool,
        shield_for: Callable[[Caller], Shield | None],
    ) -> None:
        self._finder = finder
        self._executor = executor
        self._admission = admission
        self._pool = pool
        self._shield_for = shield_for

    @property
    def ready(self) -> bool:
        return self._pool.healthy

    def load(self) -> Load:
        return Load(self._admission.running, self._admission.waiting, self._pool.ready_children)

    async def call(
        self, name: str, arguments: Mapping[str, object], caller: Caller, progress: Progress | None = None
    ) -> ToolResult:
        """Cancelling this cancels the execution."""
        if (tool := _BY_NAME.get(name)) is None:
            raise UnknownTool
        text = arguments.get(tool.argument)
        if not isinstance(text, str):
            return ToolResult(f"Input validation error: {name} needs `{tool.argument}`, a string.", is_error=True)
        shield = self._shield_for(caller)
        if tool not in (EXECUTE, EXECUTE_READ_ONLY):
            return await self._finder.run(tool, text, caller, shield)
        try:
            code = await shield.open(text, tool.argument) if shield else text
        except WrapperError as error:
            return ToolResult(encode({"error": str(error), "hint": error.hint}).decode(), is_error=True)
        caller = replace(caller, read_only=True) if tool.read_only else caller
        return await self._executor.run(code, caller, shield, progress)
