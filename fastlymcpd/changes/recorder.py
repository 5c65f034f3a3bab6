"""The sender of `execute`: it judges each write by its effect, and keeps it in a change with what it replaces."""

from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import replace

from fastlymcpd.broker.call_log import CallRecord
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.encoding import json_or_text
from fastlymcpd.broker.secrets.credential_fields import ISSUED
from fastlymcpd.broker.sender import FastlySender
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.edits import completed
from fastlymcpd.changes.journal import Journal
from fastlymcpd.changes.markers import check_markers
from fastlymcpd.changes.model import Change, NewVersion, Read, Status, Step, StepState
from fastlymcpd.changes.services import CLONE, MAKES_VERSION, Address, draft_key
from fastlymcpd.changes.store import Store
from fastlymcpd.changes.survey import Finding, Surveyor, from_request, is_too_large_to_record
from fastlymcpd.config.base import MIB

MAX_REPLY_BYTES = MIB
TOO_LARGE = "It was too large for `execute` to keep what it replaced; a plan keeps that at any size."
RESERVED_HINT = "Wait until that change has ended; `changes` shows it. To edit the service now, clone a version."

Check = Callable[[Call, Effect], None]
"""Raises CallError if the write may not be sent."""


class Recorder:
    """Fills in `change` as its writes are sent.

    With `record` off nothing is stored, and nothing extra is read unless `exact_effects` says that `check` needs it.
    """

    def __init__(
        self,
        catalog: Catalog,
        change: Change,
        sender: FastlySender,
        read: Read,
        store: Store,
        check: Check,
        *,
        record: bool,
        exact_effects: bool,
    ) -> None:
        self._catalog = catalog
        self._change = change
        self._sender = sender
        self._check = check
        self._records = record
        self._journal = Journal(store, change)
        surveyor = Surveyor(catalog, read, sender.activated_since, exact_effects=exact_effects)
        self._surveyor = surveyor if record or exact_effects else None

    @property
    def stored(self) -> bool:
        """After `close`: whether the store has the whole change."""
        return bool(self._change.steps) and not self._journal.problem

    @property
    def hints(self) -> list[str]:
        problem = self._journal.problem
        hints = [f"These writes are not all on record, so `undo` may miss them. {problem}"] if problem else []
        if any(step.no_undo == TOO_LARGE for step in self._change.steps):
            hints.append(f"A write can't be undone. {TOO_LARGE}")
        return hints

    async def send(self, call: Call, record: CallRecord) -> Response:
        surveyor = self._surveyor
        with _refusing(record):
            check_markers(self._change, call, given=())
        if not call.writes:
            response = await self._sender.send(call, record)
            if surveyor:
                surveyor.note_read(call, response, record.started)
            return response
        survey = surveyor.start(call) if surveyor else None
        step: Step | None = None

        async def prepare(overtaken_by: Set[str]) -> None:
            nonlocal step
            finding = await survey.finish(overtaken_by) if survey else from_request(call)
            await self._admit(call, record, finding)
            step = self._new_step(call, finding)
            if self._records:
                self._change.steps.append(step)
                await self._journal.save(step)

        try:
            response = await self._sender.send(call, record, prepare)
        except BaseException as error:
            if step:
                step.error = str(error) if isinstance(error, CallError) else "The execution ended."
                self._conclude(call, step, record, b"")
            raise
        finally:
            if survey:
                survey.cancel()
        if step:
            self._conclude(call, step, record, response.body)
        return response

    async def close(self, failed: bool) -> None:
        """Call it when the session has closed."""
        change = self._change
        if self._surveyor:
            change.services |= await self._surveyor.close({step.service_id for step in change.steps})
        nothing_done = all(step.state is not StepState.DONE for step in change.steps)
        change.status = Status.FAILED if failed or nothing_done else Status.APPLIED
        await self._journal.close()

    async def _admit(self, call: Call, record: CallRecord, finding: Finding) -> None:
        service_id, version = finding.address.service_id, finding.address.version
        with _refusing(record):
            if service_id and version is not None and call.name != CLONE:
                key = draft_key(self._change.author.customer_id, service_id, version)
                if holder := await self._journal.reserved_by(key):
                    why = f"change {holder} is being applied, and version {version} is one of its drafts"
                    raise Refused(call.name, "changes", why, RESERVED_HINT)
            self._check(call, finding.effect)

    def _new_step(self, call: Call, finding: Finding) -> Step:
        keeps_body = self._records and not is_too_large_to_record(call)
        kept = call if keeps_body else replace(call, request=replace(call.request, body=None))
        return Step(
            index=len(self._change.steps),
            operation=call.name,
            request=kept.stored(),
            effect=finding.effect,
            service_id=finding.address.service_id,
            version=finding.address.version,
            wave=len(self._change.steps),
            edits=finding.edits,
            activation=finding.activation,
            no_undo=TOO_LARGE if is_too_large_to_record(call) and finding.effect is Effect.LIVE else "",
            state=StepState.SENDING,
        )

    def _conclude(self, call: Call, step: Step, record: CallRecord, body: bytes) -> None:
        """It awaits nothing, so the next write in the queue finds this one on record."""
        if not isinstance(record.status, int):
            step.state = StepState.PENDING if record.status == "not_sent" else StepState.UNKNOWN
        elif (status := record.status) >= 300:
            # A gateway's error does not say that Fastly took nothing.
            step.state, step.status = StepState.UNKNOWN if status >= 500 else StepState.FAILED, status
            step.error = f"HTTP {status}"
        else:
            step.state, step.status = StepState.DONE, status
            self._note_reply(call, step, body)
        if self._surveyor:
            self._surveyor.note_write(call, step)
        if self._records:
            self._journal.save_soon(step)

    def _note_reply(self, call: Call, step: Step, body: bytes) -> None:
        reply = json_or_text(body.decode(errors="replace")) if len(body) <= MAX_REPLY_BYTES else None
        if not isinstance(reply, dict):
            reply = None
        step.edits = completed(self._catalog, call, step.edits, reply) if step.edits else []
        if not reply:
            return
        issued = ISSUED.get(call.name.partition(".")[0], ())
        step.reply = {name: value for name, value in reply.items() if name not in issued}
        if call.name in MAKES_VERSION and isinstance(number := reply.get("number"), int):
            step.new_version = NewVersion(number=number, source=Address.of(call).version, actual=number)


@contextmanager
def _refusing(record: CallRecord) -> Iterator[None]:
    try:
        yield
    except CallError as error:
        record.refuse(error)
        raise
