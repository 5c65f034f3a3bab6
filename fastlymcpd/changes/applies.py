"""Starts applies, and keeps them going when their callers hang up."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.link import Link
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.changes.apply import Applier
from fastlymcpd.changes.history import Action, ChangeError, actor_of, audit_change
from fastlymcpd.changes.model import Change, Status, Step, StepState
from fastlymcpd.changes.store import Lease, Store, StoreError
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.incident.jobs import Job, Jobs
from fastlymcpd.sandbox.deadline import Deadline

MAX_APPLIES = 64
MAX_APPLIES_PER_CALLER = 8
LONGEST_APPLY_SECONDS = 24 * 3600
PROGRESS_SECONDS = 0.5
STARTABLE = (Status.PLANNED, Status.INTERRUPTED)

Progress = Callable[[float, str], Awaitable[None]]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class _Running:
    applier: Applier
    task: asyncio.Task[None]
    link: Link


class Applies:
    def __init__(
        self, settings: ApiSettings, catalog: Catalog, broker: Broker, store: Store, audit: AuditLog, jobs: Jobs
    ) -> None:
        self._settings = settings
        self._catalog = catalog
        self._broker = broker
        self._store = store
        self._audit = audit
        self._jobs = jobs
        self._running: dict[str, _Running] = {}
        self._counts: Counter[str] = Counter()
        self._unsaved: dict[str, list[Step]] = {}  # by change: Fastly's answers that the store did not take

    async def start(self, change_id: str, caller: Caller, check: Callable[[Change], None]) -> None:
        """Does nothing if someone else is applying it, or has. `check` sees it as stored, and may raise."""
        principal = caller.principal.id
        if self._counts.total() >= MAX_APPLIES or self._counts[principal] >= MAX_APPLIES_PER_CALLER:
            raise ChangeError("Too many changes are being applied at once.", "Apply this one when some have ended.")
        self._counts[principal] += 1
        running = None
        try:
            running = await self._start(change_id, caller, check)
        finally:
            if running is None:
                self._counts -= Counter([principal])
        if running:
            running.task.add_done_callback(lambda _: self._forget(change_id, principal))

    async def wait(self, change_id: str, seconds: float | None, progress: Progress | None) -> Change | None:
        """The change when it ends, or as it is when the time is up. None if this process is not applying it."""
        if (running := self._running.get(change_id)) is None:
            return None
        applier, started = running.applier, time.time()
        while not running.task.done():
            if seconds is not None and max(time.time(), applier.waiting_until) > started + seconds:
                break
            await asyncio.wait([running.task], timeout=PROGRESS_SECONDS)
            if progress and not running.task.done():
                await progress(round(time.time() - started, 1), _state(applier))
        return applier.change

    def halt_where(self, objection: Callable[[Change, Caller], str]) -> None:
        """Interrupts each apply to which there is an objection, which is a sentence."""
        for each in self._running.values():
            if why := objection(each.applier.change, each.link.caller):
                _halt(each.applier, each.link, "policy", why)

    async def close(self, patience_seconds: float) -> None:
        """Applies that take longer are interrupted, to be resumed by their callers."""
        if not (running := list(self._running.values())):
            return
        tasks = [each.task for each in running]
        await asyncio.wait(tasks, timeout=patience_seconds)
        for each in running:
            each.applier.interrupt("The server stopped.")
        _, late = await asyncio.wait(tasks, timeout=self._settings.write_timeout_seconds)
        for task in late:
            task.cancel()
        await asyncio.wait(tasks)

    async def _start(self, change_id: str, caller: Caller, check: Callable[[Change], None]) -> _Running | None:
        if change_id in self._running or (lease := await self._store.lease(change_id)) is None:
            return None
        found: list[Status] = []

        def begin(stored: Change) -> None:
            found.append(stored.status)
            if stored.status in STARTABLE:
                check(stored)
                stored.status, stored.applied_by, stored.problems = Status.RUNNING, actor_of(caller), []

        try:
            change = await lease.update(begin)
        except BaseException:
            await lease.release()
            raise
        if found[-1] not in STARTABLE:
            await lease.release()
            return None
        action: Action = "resumed" if found[-1] is Status.INTERRUPTED else "started"
        audit_change(self._audit, change, action, actor_of(caller), caller)
        deadline = Deadline(LONGEST_APPLY_SECONDS)
        link = self._broker.link(caller, deadline, is_undo=bool(change.undoes))
        link.log.change_id = change.id
        applier = Applier(self._catalog, change, link, self._store, lease, self._settings.max_concurrent_calls)
        running = self._running[change_id] = _Running(
            applier, asyncio.create_task(self._run(applier, lease, link)), link
        )
        running.task.add_done_callback(lambda _: deadline.close())
        return running

    async def _run(self, applier: Applier, lease: Lease, link: Link) -> None:
        caller = link.caller
        job = Job(
            id=applier.change.id,
            kind="apply",
            who=caller.principal.label,
            names=caller.principal.names,
            request_id=caller.request_id,
            writes=lambda: link.log.writes_sent,
            stop=partial(_halt, applier, link, "cancel"),
        )
        with self._jobs.running(job):
            await self._apply(applier, lease, caller)

    async def _apply(self, applier: Applier, lease: Lease, caller: Caller) -> None:
        change = applier.change

        def end(stored: Change) -> None:
            stored.status, stored.problems = change.status, change.problems

        async with lease:
            try:
                if problem := await self._claim_undo(change, lease):
                    change.status, change.problems = Status.STALE, [problem]
                else:
                    await self._end_undone(change, caller)
                    await self._save_late_answers(change, lease)
                    await applier.run()
                    await lease.save(applier.unsaved)
                    await self._release_undo(change, lease)
                await lease.update(end)
            except StoreError as error:
                self._keep_answers(change.id, applier.unsaved)
                change.status, change.problems = Status.INTERRUPTED, list(dict.fromkeys([*change.problems, str(error)]))
            except Exception as error:
                # Its text may quote a secret.
                log.error("applying %s failed with %s", change.id, type(error).__name__)
                change.status, change.problems = Status.INTERRUPTED, ["The server met a fault of its own."]
                with suppress(StoreError):
                    await lease.update(end)
        audit_change(self._audit, change, "ended", actor_of(caller), caller)

    def _keep_answers(self, change_id: str, steps: list[Step]) -> None:
        """No read can stand in for some answers, such as a purge's, or one with a new id."""
        if answered := [step for step in steps if step.state in (StepState.DONE, StepState.FAILED)]:
            self._unsaved[change_id] = answered
            if len(self._unsaved) > MAX_APPLIES:
                del self._unsaved[next(iter(self._unsaved))]

    async def _save_late_answers(self, change: Change, lease: Lease) -> None:
        kept = self._unsaved.get(change.id, ())
        if steps := [step for step in kept if change.steps[step.index].state is StepState.SENDING]:
            await lease.save(steps)
            for step in steps:
                change.steps[step.index] = step
        self._unsaved.pop(change.id, None)

    async def _end_undone(self, undo: Change, caller: Caller) -> None:
        """An interrupted change still has its versions reserved, which would stop its own undo."""
        original = await self._store.get(undo.undoes) if undo.undoes else None
        if not (original and original.status is Status.INTERRUPTED and (lease := await self._store.lease(original.id))):
            return

        def end(stored: Change) -> None:
            if stored.status is Status.INTERRUPTED:
                stored.status = Status.FAILED
                stored.problems = [*stored.problems, f"It was interrupted, and {undo.id} undoes it."]

        async with lease:
            audit_change(self._audit, await lease.update(end), "ended", actor_of(caller), caller)

    async def _claim_undo(self, change: Change, lease: Lease) -> str:
        """Each step is undone once, and a change that has been undone is not resumed."""
        if any(step.state is not StepState.PENDING for step in change.steps) and await self._store.undone(change.id):
            return "What it had done has been undone since."
        steps = sorted({index for step in change.steps for index in step.undoes})
        if change.undoes and not await lease.claim_undo(change.undoes, steps):
            return f"Another change has undone some of {change.undoes} since this one was planned."
        return ""

    async def _release_undo(self, change: Change, lease: Lease) -> None:
        left = {index for step in change.steps if step.state is not StepState.DONE for index in step.undoes}
        if change.undoes and left and change.status is not Status.INTERRUPTED:
            await lease.release_undo(change.undoes, sorted(left))

    def _forget(self, change_id: str, principal: str) -> None:
        del self._running[change_id]
        self._counts -= Counter([principal])


def _halt(applier: Applier, link: Link, rule: str, why: str) -> None:
    """Also stops the writes that are past the applier's last check, and wait for a slot or a connection."""
    applier.interrupt(why)
    link.gate.close(rule)


def _state(applier: Applier) -> str:
    steps = applier.change.steps
    state = f"{sum(step.state is StepState.DONE for step in steps)} of {len(steps)} steps done"
    wait = applier.waiting_until - time.time()
    return f"{state}; waiting {wait:.0f} s for Fastly's rate limit" if wait > 0 else state
