"""The tools that work on a stored change: `apply`, `undo` and `changes`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from fastlymcpd.audit.times import MOMENT_FORMS, parse_moment
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.changes import Changes
from fastlymcpd.changes.history import ChangeError, actor_of
from fastlymcpd.changes.model import Change, Status, StepState
from fastlymcpd.changes.ordering import split_drafts
from fastlymcpd.changes.store import StoreError
from fastlymcpd.changes.view import brief_view, change_view
from fastlymcpd.shield.errors import BudgetError
from fastlymcpd.tools.admission import Admission, NotAdmitted
from fastlymcpd.tools.definitions import APPLY, CHANGES, UNDO
from fastlymcpd.tools.result import ToolResult, encode
from fastlymcpd.tools.shaping import left_out
from fastlymcpd.tools.tool import Handler, ToolCall, ToolDefinition

Fields = dict[str, object]

_PLAN_AGAIN = "Plan it again, and show the user the new plan."
NEXT_STEPS: Mapping[Status, str] = {
    Status.PLANNED: "Nothing has been sent. To send it, call apply with this `change` and this exact `summary`.",
    Status.AWAITING_APPROVAL: "Nothing has been sent. `approval` says what must happen first.",
    Status.RUNNING: "It goes on in the background. Call apply again to wait for it; nothing is sent twice.",
    Status.INTERRUPTED: "Call apply again to resume it; nothing is sent twice.",
    Status.FAILED: "`steps` says what was and was not done. `undo` reverses what was; or plan the rest.",
    Status.STALE: f"Nothing went live. {_PLAN_AGAIN}",
    Status.EXPIRED: f"Nothing was sent. {_PLAN_AGAIN}",
    Status.REJECTED: "It will not be applied. Do not make this change another way; ask the user.",
}
_NOT_ERRORS = (Status.APPLIED, Status.RUNNING, Status.AWAITING_APPROVAL)


class ChangeTools:
    def __init__(
        self, changes: Changes, admission: Admission, *, seal_fields: bool, wait_seconds: float | None
    ) -> None:
        """`apply` answers `running` after `wait_seconds`."""
        self._changes = changes
        self._admission = admission
        self._seal_fields = seal_fields
        self._wait_seconds = wait_seconds

    @property
    def handlers(self) -> dict[ToolDefinition, Handler]:
        return {
            APPLY: lambda call: _answer(self._apply, call),
            UNDO: lambda call: _answer(self._undo, call),
            CHANGES: lambda call: _answer(self._show, call),
        }

    async def describe(self, change: Change, call: ToolCall, *, with_code: bool) -> Fields:
        """It leaves room for the shield's wrappers, and for a snippet's result."""
        # Whoever has a wrapper's key can reveal it, so anyone but the author gets masks.
        is_author = actor_of(call.caller).id == change.author.id
        cipher = call.shield.fields if call.shield and self._seal_fields and is_author else None
        shown = change if with_code else change.model_copy(update={"code": "", "inputs": ""})
        view = await asyncio.to_thread(change_view, shown, max_bytes=call.max_bytes * 2 // 5, cipher=cipher)
        approval = self._changes.approvals.describe(change)
        return {**view, **({"approval": approval} if approval else {})}

    def hints(self, change: Change) -> list[str]:
        hints = [NEXT_STEPS[change.status]] if change.status in NEXT_STEPS else []
        unstarted = change.status in (Status.PLANNED, Status.AWAITING_APPROVAL)
        if unstarted and (late := sum(step.effect is Effect.DRAFT for step in split_drafts(change)[1])):
            hints.append(
                f"{late} of its draft writes must wait for a live write, so that write goes live before their drafts "
                "are validated."
            )
        return hints

    async def _apply(self, call: ToolCall) -> Fields:
        change = await self._changes.apply(
            call.text("change"),
            call.text("summary"),
            call.caller,
            ask=call.ask,
            progress=call.progress,
            wait_seconds=self._wait_seconds,
        )
        fields = await self._full(change, call, with_code=False)
        if change.status in _NOT_ERRORS:
            return fields
        extent = " in full" if any(step.state is not StepState.PENDING for step in change.steps) else ""
        return {"error": f"The change was not applied{extent}: its status is {change.status}."} | fields

    async def _undo(self, call: ToolCall) -> Fields:
        principal = call.caller.principal
        async with self._admission.slot(principal.customer_id or "", principal.id):
            plan = await self._changes.undo(call.text("change"), call.caller)
        fields = await self._full(plan, call, with_code=False)
        if plan.steps:
            return fields
        reasons = {name: value for name, value in fields.items() if name.startswith("notReversed")}
        return {
            "error": "Nothing in this change can be undone, so no plan was made.",
            "undoes": plan.undoes,
            **(reasons or {"hint": "Its writes failed, changed nothing, or have been undone already."}),
        }

    async def _show(self, call: ToolCall) -> Fields:
        if change_id := call.text("change"):
            change = await self._changes.approvals.find(actor_of(call.caller), change_id)
            return await self._full(change, call, with_code=True)
        since = parse_moment(call.text("since"))
        if call.text("since") and since is None:
            raise ChangeError(f"`since` must be {MOMENT_FORMS}.")
        found, more = await self._changes.recent(
            call.caller, call.text("service") or None, since.timestamp() if since else None
        )
        listed = [brief_view(change) for change in found]
        while len(listed) > 1 and len(encode(listed)) > call.max_bytes // 2:
            listed, more = listed[:-1], True
        if len(encode(listed)) > call.max_bytes // 2:
            listed[0]["summary"] = "[too long for a list]"
        hint = {"hint": "These are only the newest. `service` narrows the list."} if more else {}
        if call.text("service") and not listed:
            hint = {"hint": "`service` takes a service's id, not its name."}
        return {"changes": listed, **hint}

    async def _full(self, change: Change, call: ToolCall, *, with_code: bool) -> Fields:
        hint = " ".join(self.hints(change))
        return await self.describe(change, call, with_code=with_code) | ({"hint": hint} if hint else {})


async def _answer(tool: Callable[[ToolCall], Awaitable[Fields]], call: ToolCall) -> ToolResult:
    try:
        fields = await tool(call)
    except ChangeError as error:
        fields = {"error": str(error)} | ({"hint": error.hint} if error.hint else {})
    except StoreError as error:
        fields = {"error": str(error), "hint": "Try again. If it persists, tell the server's operator."}
    except NotAdmitted as refusal:
        fields = {"error": refusal.ending.message, "hint": refusal.ending.hint}
    try:
        text = (await call.shield.protect(encode(fields))).json_text if call.shield else encode(fields)
    except BudgetError as error:
        # The id and the status hold nothing that a snippet chose, so they need no scan.
        fields = {name: fields[name] for name in ("change", "status") if name in fields}
        fields |= {"error": f"The details were withheld: {error}", "hint": "`fastlymcpd changes ID` shows them."}
        text = encode(fields)
    if len(text) > call.max_bytes:
        # A summary names every irreversible step, so it has no limit of its own.
        brief = {name: fields[name] for name in ("change", "status", "effects", "progress") if name in fields}
        failed = {"error": "The call failed."} if "error" in fields else {}
        text = encode(failed | brief | {"detailsLeftOut": left_out(call.max_bytes)})
    return ToolResult(text.decode(), is_error="error" in fields)
