"""The table of tools that every transport calls: it checks a call's arguments and runs the tool's handler."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fastlymcpd.audit.events import CallerBlocked
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.errors import shown
from fastlymcpd.broker.gate import BLOCK_HINT, find_block
from fastlymcpd.changes.approval import Ask
from fastlymcpd.incident.controls import Controls
from fastlymcpd.sandbox.pool import Pool
from fastlymcpd.shield.errors import WrapperError
from fastlymcpd.shield.shield import Shield
from fastlymcpd.tools.admission import Admission
from fastlymcpd.tools.definitions import TOOLS
from fastlymcpd.tools.result import ToolResult, refusal
from fastlymcpd.tools.safety_switches import find_safety_switch
from fastlymcpd.tools.tool import Handler, Progress, ToolCall, ToolDefinition

SAFETY_SWITCH_HINT = (
    "To see what code would change without changing it, use the plan tool. To write, leave the argument out."
)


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
        listed: Sequence[ToolDefinition],
        handlers: Mapping[ToolDefinition, Handler],
        admission: Admission,
        pool: Pool,
        shield_for: Callable[[Caller], Shield | None],
        max_bytes: int,
        controls: Controls,
        audit: AuditLog,
    ) -> None:
        self.listed = listed
        self._table = {tool.name: (tool, handlers[tool]) for tool in TOOLS}
        self._admission = admission
        self._pool = pool
        self._shield_for = shield_for
        self._max_bytes = max_bytes
        self._controls = controls
        self._audit = audit

    @property
    def ready(self) -> bool:
        return self._pool.healthy

    def load(self) -> Load:
        return Load(self._admission.running, self._admission.waiting, self._pool.ready_children)

    async def call(
        self,
        name: str,
        arguments: Mapping[str, object],
        caller: Caller,
        progress: Progress | None = None,
        ask: Ask | None = None,
        max_bytes: int | None = None,
    ) -> ToolResult:
        """Cancelling this cancels the execution. `max_bytes` can lower the server's cap on the result."""
        if name not in self._table:
            raise UnknownTool
        tool, handler = self._table[name]
        if block := find_block(self._controls, caller.principal):
            self._audit.emit(
                CallerBlocked(
                    request_id=caller.request_id,
                    control_id=block.id,
                    target=block.target,
                    tool=name,
                    attribution=caller.attribution,
                )
            )
            return refusal(f"Nothing ran: there is a {block}.", BLOCK_HINT)
        if problem := tool.invalid(arguments):
            return ToolResult(problem, is_error=True)
        known = {argument.name for argument in tool.arguments}
        unknown = {key: value for key, value in arguments.items() if key not in known}
        if tool.destructive and (switch := find_safety_switch(unknown)):
            error = f"{name} has no argument {shown(switch)}, and would have made its changes anyway, so nothing ran."
            return refusal(error, SAFETY_SWITCH_HINT)
        cap = min(max_bytes or self._max_bytes, self._max_bytes)
        try:
            return await handler(ToolCall(arguments, caller, cap, self._shield_for(caller), progress, ask))
        except WrapperError as error:
            return refusal(str(error), error.hint)
