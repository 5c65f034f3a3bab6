"""Runs one snippet for one caller: admission, a child, the broker behind it, and the audit record."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Coroutine
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from fastlymcpd.audit import events
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.link import Link
from fastlymcpd.broker.sender import Sender
from fastlymcpd.broker.session import Session
from fastlymcpd.changes.model import Change
from fastlymcpd.incident.jobs import Job, Jobs
from fastlymcpd.sandbox.child import Child, LaunchError
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.sandbox.outcome import Ending, Outcome, Stopped
from fastlymcpd.sandbox.protocol import Failure, Reply
from fastlymcpd.sandbox.sandbox import Sandbox
from fastlymcpd.tools.admission import Admission, NotAdmitted
from fastlymcpd.tools.definitions import TIMEOUT
from fastlymcpd.tools.inputs import open_wrappers
from fastlymcpd.tools.result import ToolResult, refusal
from fastlymcpd.tools.result_files import ResultFiles
from fastlymcpd.tools.shaping import Report, Shaper
from fastlymcpd.tools.tool import Progress, ToolCall

PROGRESS_SECONDS = 1.0
IDLE_SECONDS = 2.0  # a snippet that has made no call for this long at its deadline was not waiting for Fastly
MAX_PENDING_KINDS = 5
LAST_WRITE_SECONDS = 10.0  # how long a result waits for a write that outlives its snippet; then its status is "unknown"

_CANCELLED_HINT = "Do not run it again unless the user asks. `writes` lists anything that it had sent."
_BLANK = Stopped(Outcome.ERROR, "The code is empty.", "Send JavaScript such as: return await serviceApi.listServices()")
_NO_NODE_HINT = "Nothing ran. Tell the user; the server must be restarted afterwards. search and inspect still work."
_NO_CUSTOMER = Stopped(
    Outcome.IDENTITY_UNAVAILABLE,
    "Fastly would not say which account this token belongs to, so it can't execute code.",
    "Use a token that may read /current_customer.",
)


class WriteHandler(Protocol):
    """Decides whether one snippet's writes are sent and recorded, or held for a plan."""

    def attach(self, link: Link) -> Sender:
        """Called when the snippet starts."""

    async def close(self, *, failed: bool) -> None:
        """Called when the last of its calls has ended, even if nobody waits for the result any more."""

    async def complete(self, report: Report) -> Report:
        """Adds the change's fields to the report."""


@dataclass(slots=True)
class _Run:
    """What is known so far of one execution."""

    code: str  # with its wrappers opened
    inputs: str  # as JSON, likewise
    call: ToolCall
    writes: WriteHandler
    seconds: float
    shaper: Shaper
    console: ConsoleLog
    arrived: float
    admitted: float | None = None
    child: Child | None = None
    link: Link | None = None
    session: Session | None = None
    closing: asyncio.Task[None] | None = None
    outcome: Outcome = Outcome.CANCELLED


class Executor:
    def __init__(
        self,
        sandbox: Sandbox,
        broker: Broker,
        admission: Admission,
        files: ResultFiles | None,
        audit: AuditLog,
        jobs: Jobs,
        *,
        needs_customer: bool,
        seal_fields: bool,
    ) -> None:
        self._sandbox = sandbox
        self._broker = broker
        self._admission = admission
        self._files = files
        self._audit = audit
        self._jobs = jobs
        self._needs_customer = needs_customer
        self._seal_fields = seal_fields
        self._loop = asyncio.get_running_loop()
        self._background: set[asyncio.Task[None]] = set()

    async def run(self, call: ToolCall, change: Change, writes: WriteHandler) -> ToolResult:
        limits = self._sandbox.settings
        seconds = call.number(TIMEOUT.name, limits.timeout_seconds)
        if not 0 < seconds <= limits.longest_seconds:
            error = f"`{TIMEOUT.name}` must be over 0 and at most {limits.longest_seconds:g}, so nothing ran."
            return refusal(error, "Split the work, or ask the server's operator to raise sandbox.max_timeout_seconds.")
        code, shield, progress = await call.opened("code"), call.shield, call.progress
        shaper = Shaper(call.max_bytes, self._files)
        inputs = await open_wrappers(change.inputs, shield)
        run = _Run(code, inputs, call, writes, seconds, shaper, ConsoleLog(call.max_bytes), self._loop.time())
        reporter = asyncio.create_task(self._report_progress(run, progress)) if progress else None
        try:
            ending = await self._run_as_job(run, change)
            run.outcome = ending.outcome
            session = run.session
            hints = [*session.hints, *session.hints_about(code)] if session else []
            report = Report(ending, run.console, session.writes if session else [], hints)
            result, run.outcome = await shaper.shape(await writes.complete(report), shield)
            return replace(result, token_rejected=bool(session and session.token_rejected))
        except Exception:
            run.outcome = Outcome.CRASHED
            raise
        finally:
            if reporter:
                reporter.cancel()
            self._detach(self._record(run, self._loop.time()))

    async def close(self) -> None:
        """Waits for writes that are still on their way, and for the last audit records."""
        while self._background:
            await asyncio.wait(self._background)

    async def _run_as_job(self, run: _Run, change: Change) -> Ending:
        """The operator's cancel takes the same way as a hang-up, but the caller still gets a result."""
        caller, cancellation, message = run.call.caller, asyncio.timeout(None), ""

        def stop(why: str) -> None:
            nonlocal message
            if run.link:
                run.link.gate.close("cancel")
            if not (run.closing or message):  # else the snippet has ended already
                message = why
                cancellation.reschedule(self._loop.time())

        job = Job(
            id=change.id,
            kind="plan" if change.origin == "plan" else "execute",
            who=caller.principal.label,
            names=caller.principal.names,
            request_id=caller.request_id,
            writes=lambda: run.link.log.writes_sent if run.link else 0,
            stop=stop,
            is_waiting=lambda: run.admitted is None,
        )
        with self._jobs.running(job):
            try:
                async with cancellation:
                    return await self._admit_and_execute(run)
            except TimeoutError:
                if not cancellation.expired():
                    raise
            if run.closing:
                await asyncio.wait([run.closing], timeout=LAST_WRITE_SECONDS)
            return Stopped(Outcome.CANCELLED, message, _CANCELLED_HINT)

    async def _admit_and_execute(self, run: _Run) -> Ending:
        if self._needs_customer and run.call.caller.principal.customer_id is None:
            return _NO_CUSTOMER
        if self._sandbox.unavailable:
            return Stopped(Outcome.LAUNCH_FAILED, f"No code can run: {self._sandbox.unavailable}", _NO_NODE_HINT)
        try:
            async with self._admission.slot(run.call.caller.principal.customer_id or "", run.call.caller.principal.id):
                run.admitted = self._loop.time()
                return await self._execute(run) if run.code.strip() else _BLANK
        except NotAdmitted as refusal:
            return refusal.ending
        except LaunchError:
            hint = "Nothing ran. Try again; if it persists, the server's log says why."
            return Stopped(Outcome.LAUNCH_FAILED, "The server could not start a sandbox.", hint)

    async def _execute(self, run: _Run) -> Ending:
        run.child = await self._sandbox.pool.take()
        deadline = Deadline(run.seconds)
        fields = run.call.shield.fields if run.call.shield and self._seal_fields else None
        link = run.link = self._broker.link(run.call.caller, deadline)
        session = run.session = self._broker.session(link, fields=fields, sender=run.writes.attach(link))
        failed = True
        try:
            ending = await self._sandbox.run(
                run.child,
                run.code,
                partial(_answer, session),
                run.console,
                deadline,
                link.share,
                limits=run.shaper.limits,
                inputs=run.inputs,
            )
            failed = ending.outcome is not Outcome.OK
            if isinstance(ending, Stopped) and ending.outcome is Outcome.TIMEOUT:
                ending = self._explain_timeout(ending, session, run.seconds)
        finally:
            closing = run.closing = self._detach(_close(session, run.writes, failed=failed))
        if session.writes:
            await asyncio.wait([closing], timeout=LAST_WRITE_SECONDS)
        return ending

    def _explain_timeout(self, ending: Stopped, session: Session, seconds: float) -> Stopped:
        """A snippet that was still making calls is not stuck: it needs more time, or fewer round trips."""
        states = Counter((record.name, record.writes and record.status == "not_sent") for record in session.pending)
        pending = [
            f"{count} {name} waiting for {'its turn, and not sent' if queued else 'Fastly'}"
            for (name, queued), count in states.most_common(MAX_PENDING_KINDS)
        ]
        idle_since = session.last_call_ended
        hint = "Run independent calls with Promise.all, use batch methods, or split the work."
        if pending:
            state = f"Pending: {'; '.join(pending)}."
        elif idle_since is not None and self._loop.time() - idle_since <= min(IDLE_SECONDS, seconds / 2):
            state = "It was between two calls."
        else:
            state, hint = "No call was pending.", "Look for a long timer or an endless loop, or split the work."
        if made := session.calls_made:
            state = f"It had made {made} call{'' if made == 1 else 's'}. {state}"
        if seconds < (longest := self._sandbox.settings.longest_seconds):
            hint += f" `{TIMEOUT.name}` gives more time, up to {longest:g}."
        if session.writes:
            hint = f"Do only what `writes` does not show as done. {hint}"
        return Stopped(ending.outcome, f"{ending.message} {state}", hint)

    async def _report_progress(self, run: _Run, progress: Progress) -> None:
        while True:
            await asyncio.sleep(PROGRESS_SECONDS)
            state = f"Running; {run.session.calls_made} API calls so far" if run.session else "Waiting for a free slot"
            await progress(round(self._loop.time() - run.arrived, 1), state)

    async def _record(self, run: _Run, ended: float) -> None:
        # A child's resource usage is known only once it is reaped. The caller does not wait for that.
        usage = await run.child.wait() if run.child else None
        caller, admitted = run.call.caller, run.admitted
        digest = hashlib.sha256(run.call.text("code").encode(errors="surrogatepass")).hexdigest()
        queued = run.outcome is not Outcome.IDENTITY_UNAVAILABLE
        self._audit.emit(
            events.Execution(
                request_id=caller.request_id,
                token_id=caller.principal.token_id,
                user_id=caller.principal.user_id,
                customer_id=caller.principal.customer_id,
                attribution=caller.attribution,
                execution_runtime="node",
                execution_runtime_version=self._sandbox.node_version,
                decision="refused" if admitted is None else "admitted",
                outcome=run.outcome.value,
                code_sha256=digest,
                queue_ms=_ms((admitted or ended) - run.arrived) if queued else None,
                execution_ms=None if admitted is None else _ms(ended - admitted),
                cpu_ms=usage.cpu_ms if usage else None,
                peak_memory_bytes=usage.peak_memory_bytes if usage else None,
            )
        )
        if usage and usage.violation:
            self._audit.emit(
                events.SandboxViolation(
                    request_id=caller.request_id,
                    token_id=caller.principal.token_id,
                    user_id=caller.principal.user_id,
                    customer_id=caller.principal.customer_id,
                    attribution=caller.attribution,
                    code_sha256=digest,
                )
            )

    def _detach(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


async def _close(session: Session, writes: WriteHandler, *, failed: bool) -> None:
    await session.close()
    await writes.close(failed=failed)


async def _answer(session: Session, api_class: str, method: str, options: bytes) -> Reply | Failure:
    try:
        return await session.call(api_class, method, options)
    except CallError as error:
        properties = {"hint": error.hint, "status": error.status, "body": error.body, "rateLimit": error.rate_limit}
        return Failure({"message": str(error)} | {name: value for name, value in properties.items() if value})


def _ms(seconds: float) -> int:
    return round(seconds * 1000)
