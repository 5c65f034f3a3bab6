"""The tools that run a snippet. They differ in what becomes of its writes: sent and recorded, refused, or held."""

from dataclasses import replace

from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.errors import shown
from fastlymcpd.broker.files.access import FileAccess
from fastlymcpd.broker.link import Link
from fastlymcpd.broker.sender import Sender
from fastlymcpd.changes.changes import Changes
from fastlymcpd.changes.history import ChangeError
from fastlymcpd.changes.model import Change
from fastlymcpd.changes.planner import Planner
from fastlymcpd.changes.recorder import Recorder
from fastlymcpd.changes.store import StoreError
from fastlymcpd.sandbox.outcome import Outcome, Returned, Stopped
from fastlymcpd.tools.changes import ChangeTools
from fastlymcpd.tools.definitions import EXECUTE, EXECUTE_READ_ONLY, INPUTS, PLAN, REASON
from fastlymcpd.tools.execute import Executor, WriteHandler
from fastlymcpd.tools.inputs import BadInputs, inputs_json, unread_safety_switch
from fastlymcpd.tools.result import ToolResult, refusal
from fastlymcpd.tools.shaping import Report
from fastlymcpd.tools.tool import Handler, ToolCall, ToolDefinition
from fastlymcpd.tools.toolbox import SAFETY_SWITCH_HINT

MAX_REASON_CHARS = 1000
NO_PLAN = "No plan was kept, and nothing was sent."
MADE_UP = "Replies to writes were made up, so an id, status or credential from one is not real."


class SnippetTools:
    def __init__(self, executor: Executor, changes: Changes, views: ChangeTools) -> None:
        self._executor = executor
        self._changes = changes
        self._views = views

    @property
    def handlers(self) -> dict[ToolDefinition, Handler]:
        return {EXECUTE: self._execute, EXECUTE_READ_ONLY: self._execute_read_only, PLAN: self._plan}

    async def _execute(self, call: ToolCall) -> ToolResult:
        change = self._changes.new("execute", call.caller, call.text("code"), call.text(REASON.name))
        return await self._run(call, change, _Recording(self._changes, change, call.caller))

    async def _execute_read_only(self, call: ToolCall) -> ToolResult:
        return await self._execute(replace(call, caller=replace(call.caller, read_only=True)))

    async def _plan(self, call: ToolCall) -> ToolResult:
        plan = self._changes.new("plan", call.caller, call.text("code"), call.text(REASON.name))
        return await self._run(call, plan, _Planning(self._changes, self._views, plan, call))

    async def _run(self, call: ToolCall, change: Change, writes: WriteHandler) -> ToolResult:
        try:
            change.inputs = inputs_json(call.arguments.get(INPUTS.name))
        except BadInputs as error:
            return refusal(str(error), error.hint)
        sends_writes = change.origin == "execute" and not call.caller.read_only
        if sends_writes and (switch := unread_safety_switch(change.inputs, change.code)):
            error_text = f"The code never reads {shown(switch)} in `inputs`, and would write anyway, so nothing ran."
            return refusal(error_text, SAFETY_SWITCH_HINT)
        return _bad_reason(change) or await self._executor.run(call, change, writes)


def _bad_reason(change: Change) -> ToolResult | None:
    if len(change.reason) <= MAX_REASON_CHARS:
        return None
    return refusal(
        f"`{REASON.name}` is over {MAX_REASON_CHARS} characters, so nothing ran.", "Give it in one sentence."
    )


class _Recording:
    def __init__(self, changes: Changes, change: Change, caller: Caller) -> None:
        self._changes = changes
        self._change = change
        self._caller = caller
        self._recorder: Recorder | None = None

    def attach(self, link: Link) -> Sender:
        self._recorder = self._changes.recorder(self._change, link)
        return self._recorder

    async def close(self, *, failed: bool) -> None:
        if self._recorder:
            await self._changes.end_recording(self._recorder, self._change, self._caller, failed=failed)

    async def complete(self, report: Report) -> Report:
        if self._recorder is None:
            return report
        fields = {"change": self._change.id} if self._recorder.stored else {}
        return replace(report, change=fields, hints=[*report.hints, *self._recorder.hints])


class _Planning:
    def __init__(self, changes: Changes, views: ChangeTools, plan: Change, call: ToolCall) -> None:
        self._changes = changes
        self._views = views
        self._plan = plan
        self._call = call
        self._planner: Planner | None = None
        self._files: FileAccess | None = None

    def attach(self, link: Link) -> Sender:
        self._files = link.files
        self._planner = self._changes.planner(self._plan, link)
        return self._planner

    async def close(self, *, failed: bool) -> None:
        """Nothing was sent, so there is nothing to record."""

    async def complete(self, report: Report) -> Report:
        if (planner := self._planner) is None:
            return report
        # `writes` keeps those that were refused, which the plan lacks.
        report = replace(report, writes=[write for write in report.writes if write.status != "held"])
        if not isinstance(ending := report.ending, Returned):
            return replace(report, hints=[NO_PLAN, *report.hints, *planner.hints])
        if planner.failure:
            return _failed(report, str(planner.failure), planner.failure.hint or "")
        if not self._plan.steps:
            return replace(report, hints=["The snippet made no write, so there is nothing to apply.", *report.hints])
        self._plan.files = self._files.pins if self._files else []
        try:
            await self._changes.keep(self._plan, self._call.caller)
        except (ChangeError, StoreError) as error:
            return _failed(report, str(error), "Tell the server's operator.")
        fields = await self._views.describe(self._plan, self._call, with_code=False)
        hints = [*report.hints, *planner.hints, *self._views.hints(self._plan)]
        if ending.json == b"null":  # a plan is made for its writes, so advice to return something would mislead
            ending = replace(ending, head=ending.head.model_copy(update={"hints": []}))
        else:
            hints.insert(0, MADE_UP)
        return replace(report, ending=ending, change=fields, hints=hints)


def _failed(report: Report, error: str, hint: str) -> Report:
    return replace(report, ending=Stopped(Outcome.ERROR, error, f"{NO_PLAN} {hint}".rstrip()))
