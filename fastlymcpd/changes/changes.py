"""What the tools and commands do with changes: keep a plan, apply it, plan its undo, and look one up."""

import asyncio
import time
from functools import partial
from typing import Literal

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.link import Link
from fastlymcpd.broker.policy import Policy, named_services
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import GOES_LIVE, Effect
from fastlymcpd.changes.applies import STARTABLE, Applies, Progress
from fastlymcpd.changes.approval import Approvals, Ask
from fastlymcpd.changes.files import inherit_files, pins_to_check
from fastlymcpd.changes.history import ChangeError, actor_of, audit_change
from fastlymcpd.changes.model import Change, Status, StepState
from fastlymcpd.changes.planner import Planner
from fastlymcpd.changes.recorder import Recorder
from fastlymcpd.changes.store import Store
from fastlymcpd.changes.summary import summarize
from fastlymcpd.changes.undo import reverse
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.incident.jobs import Jobs
from fastlymcpd.sandbox.deadline import Deadline

MAX_LISTED = 20
MAX_SCANNED = 200  # of an account's changes, for those that an approver may see
POLL_SECONDS = 0.25
PLAN_HINT = "Run what is left to do with the plan tool, then apply that plan. `writes` lists what was sent already."

_UNSTARTED = (Status.PLANNED, Status.AWAITING_APPROVAL)


class Changes:
    """Methods raise ChangeError and StoreError."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        policy: Policy,
        broker: Broker,
        store: Store,
        audit: AuditLog,
        jobs: Jobs,
        controls: Controls,
    ) -> None:
        self.store = store
        self.approvals = Approvals(settings.approval, store, audit, controls)
        self.applies = Applies(settings.api, catalog, broker, store, audit, jobs)
        self._settings = settings
        self._catalog = catalog
        self._policy = policy
        self._broker = broker
        self._audit = audit

    def new(self, origin: Literal["execute", "plan", "undo"], caller: Caller, code: str, reason: str) -> Change:
        return Change(origin=origin, status=Status.PLANNED, author=actor_of(caller), code=code, reason=reason)

    def recorder(self, change: Change, link: Link) -> Recorder:
        """The sender for `execute`. It refuses a write that would make the change need approval."""
        caller, record = link.caller, self._settings.changes.record
        has_rules = self._policy.has_approval_rules(caller)
        gone_live: dict[frozenset[str], tuple[Call, Effect]] = {}  # one write for each service, which is what counts

        def check(call: Call, effect: Effect) -> None:
            if not (has_rules or self._policy.successor):
                if call.service_id and effect in GOES_LIVE:  # a reload may bring a limit
                    gone_live.setdefault(frozenset([call.service_id]), (call, effect))
                return
            if why := self._policy.approval_needed(caller, [*gone_live.values(), (call, effect)]):
                raise Refused(call.name, why.partition(" ")[0], f"it needs approval, as {why}", PLAN_HINT)
            if effect in GOES_LIVE:
                gone_live.setdefault(frozenset(named_services(call)), (call, effect))

        link.log.change_id = change.id if record else None
        return Recorder(
            self._catalog, change, link.sender, link.send, self.store, check, record=record, exact_effects=has_rules
        )

    async def end_recording(self, recorder: Recorder, change: Change, caller: Caller, *, failed: bool) -> None:
        change.applied_by = change.author
        await recorder.close(failed)
        if change.steps:
            audit_change(self._audit, change, "ended", change.author, caller)

    def planner(self, plan: Change, link: Link) -> Planner:
        link.log.change_id = plan.id
        return Planner(self._catalog, plan, link.send, partial(self._broker.charge_held_write, link.caller))

    async def keep(self, plan: Change, caller: Caller) -> None:
        """Stores a plan whose steps are complete."""
        plan.summary, plan.needs_approval = await asyncio.to_thread(
            lambda: (summarize(plan), self._approval_needed(plan, caller))
        )
        plan.status = Status.AWAITING_APPROVAL if plan.needs_approval else Status.PLANNED
        await self.store.add(plan)
        audit_change(self._audit, plan, "planned", plan.author, caller)

    async def apply(
        self,
        change_id: str,
        summary: str,
        caller: Caller,
        *,
        ask: Ask | None,
        progress: Progress | None,
        wait_seconds: float | None,
    ) -> Change:
        """Gives the change when it has ended or can't begin, or as it is after `wait_seconds`."""
        change = await self._own(change_id, caller, "apply")
        if change.origin == "execute":
            raise ChangeError("This change was made by execute, so there is no plan to apply.", "`changes` shows it.")
        if "".join(summary.split()) != "".join(change.summary.split()):
            raise ChangeError(
                "`summary` is not this plan's, so nothing was sent.",
                "Repeat the plan's `summary` exactly: it is what the user sees. `changes` shows it again.",
            )
        if change.status in (*_UNSTARTED, Status.INTERRUPTED):
            change = await self._admit(change, caller, ask)
        if change.status in STARTABLE:
            # Use a separate task: a hang-up must not leave the change stored as running with nobody applying it.
            await asyncio.shield(
                self.applies.start(change.id, caller, lambda stored: self._check(stored, change, caller))
            )
        elif change.status is not Status.RUNNING:
            return change
        return await self.applies.wait(change.id, wait_seconds, progress) or await self._follow(change, wait_seconds)

    async def undo(self, change_id: str, caller: Caller) -> Change:
        """A new plan that reverses the change. It is stored only if it has steps."""
        original = await self._own(change_id, caller, "undo")
        if original.status is Status.RUNNING:
            raise ChangeError("This change is still running.", "Undo it when it has ended.")
        if all(step.state is StepState.PENDING for step in original.steps):
            raise ChangeError(
                f"This change's status is {original.status}: it sent nothing, so there is nothing to undo."
            )
        plan = self.new("undo", caller, "", f"Undo {original.id}")
        plan.undoes = original.id
        deadline = Deadline(self._settings.sandbox.longest_seconds)
        planner = self.planner(plan, self._broker.link(caller, deadline, is_undo=True))
        try:
            undone = await self.store.undone(original.id)
            plan.not_reversed = await reverse(self._catalog, original, undone, planner.read, planner.hold)
        except CallError as error:
            raise ChangeError(f"The undo could not be planned: {error}", error.hint or "") from None
        finally:
            deadline.close()
        await asyncio.to_thread(inherit_files, plan, original)
        if plan.steps:
            self._judge(plan, caller)
            await self.keep(plan, caller)
        return plan

    def adopt(self, policy: Policy) -> None:
        """A reload's policy binds what still runs here, on top of the one that it began under."""
        self._policy.successor = policy

        def objection(change: Change, caller: Caller) -> str:
            why = "" if self.approvals.is_approved(change) else self._approval_needed(change, caller)
            return why and f"Since a reload it needs approval: {why}."

        self.applies.halt_where(objection)

    async def recent(self, caller: Caller, service: str | None, since: float | None) -> tuple[list[Change], bool]:
        """The caller's own and those that they may approve, newest first; and whether there are more."""
        actor = actor_of(caller)
        author = None if caller.operator else actor.id
        found = await self.store.recent(author=author, service=service, since=since, limit=MAX_LISTED + 1)
        if actor.customer_id and self.approvals.is_listed(actor):
            others = await self.store.recent(
                customer=actor.customer_id, service=service, since=since, limit=MAX_SCANNED
            )
            found += [each for each in others if each.author.id != actor.id and self.approvals.may_see(actor, each)]
        return sorted(found, key=lambda change: change.created, reverse=True)[:MAX_LISTED], len(found) > MAX_LISTED

    async def _own(self, change_id: str, caller: Caller, verb: str) -> Change:
        actor = actor_of(caller)
        change = await self.approvals.find(actor, change_id)
        if not (caller.operator or actor.id == change.author.id):
            raise ChangeError(f"Only its author can {verb} this change, or root on the host.")
        return change

    async def _admit(self, change: Change, caller: Caller, ask: Ask | None) -> Change:
        """Checks policy, age and approval again. The change is returned in a state from which it can start, or not."""
        await asyncio.to_thread(self._judge, change, caller)
        self._check_gate(change, caller)
        since = change.approval.at if change.approval else change.created
        begun = any(step.state is not StepState.PENDING for step in change.steps)
        if not begun and time.time() > since + self._settings.changes.plan_seconds:
            return await self._expire(change, caller)
        if pins_to_check(change) and self._broker.input_directory is None:
            raise ChangeError(
                "This plan uses input files, which can't be checked here, so nothing was sent.",
                "Apply it with the --input-dir that it was planned with.",
            )
        change.needs_approval = change.needs_approval or await asyncio.to_thread(self._approval_needed, change, caller)
        if not change.needs_approval or self.approvals.is_approved(change):
            return change
        if change.status is Status.INTERRUPTED:
            raise ChangeError(
                f"This change now needs approval ({change.needs_approval}), so it can't be resumed.",
                "Plan what is left of it, or undo it.",
            )
        return await self.approvals.obtain(change, caller, ask)

    def _check(self, stored: Change, admitted: Change, caller: Caller) -> None:
        """The last look, in the transaction that starts it."""
        needs_approval = stored.needs_approval or admitted.needs_approval
        if self._policy.successor and not needs_approval:
            needs_approval = self._approval_needed(stored, caller)
        if needs_approval and not self.approvals.is_approved(stored):
            raise ChangeError("This change has not been approved, so nothing was sent.")

    async def _expire(self, change: Change, caller: Caller) -> Change:
        def expire(stored: Change) -> None:
            if stored.status is change.status and stored.approval == change.approval:
                stored.status = Status.EXPIRED
                stored.problems = [f"A plan lasts {self._settings.changes.plan_seconds:g} s (changes.plan_seconds)."]

        expired = await self.store.update(change.id, expire)
        if expired.status is not Status.EXPIRED:
            raise ChangeError("Someone else acted on this change at the same moment.", "Call apply again.")
        audit_change(self._audit, expired, "ended", actor_of(caller), caller)
        return expired

    async def _follow(self, change: Change, seconds: float | None) -> Change:
        """Waits for an apply that another process runs."""
        started = time.monotonic()
        while True:
            change = await self.store.get(change.id) or change
            waited = time.monotonic() - started
            # It is still `planned` for a moment after the other process has taken its lease.
            busy = change.status is Status.RUNNING or (change.status in STARTABLE and waited < 4 * POLL_SECONDS)
            if not busy or (seconds is not None and waited > seconds):
                return change
            await asyncio.sleep(max(POLL_SECONDS, waited / 10))

    def _judge(self, change: Change, caller: Caller) -> None:
        unsent = (step for step in change.steps if step.state is StepState.PENDING)
        for step in unsent:
            if refusal := self._policy.judge(Call.restore(self._catalog, step.request), caller).refusal:
                raise ChangeError(f"{refusal} Nothing was sent.", refusal.hint or "")

    def _check_gate(self, change: Change, caller: Caller) -> None:
        """An apply that a freeze would stop half way is not begun."""
        gate = self._broker.gate(caller, is_undo=bool(change.undoes))
        unsent = (Call.restore(self._catalog, step.request) for step in change.steps if step.state is StepState.PENDING)
        if gate.has_controls and (refusal := next(filter(None, map(gate.refusal, unsent)), None)):
            raise ChangeError(f"{refusal} Nothing was sent.", refusal.hint or "")

    def _approval_needed(self, change: Change, caller: Caller) -> str:
        writes = ((Call.restore(self._catalog, step.request), step.effect) for step in change.steps)
        return self._policy.approval_needed(caller, writes)
