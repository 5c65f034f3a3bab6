"""Makes a plan: a sender that lets reads through, and holds each write as a step with a made-up reply."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from fastlymcpd.broker.call_log import CallRecord
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.options import VERSION_HINT
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.containers import Containers, place
from fastlymcpd.changes.edits import ReadCache, effect_of, read_edits
from fastlymcpd.changes.held.account import HeldAccount
from fastlymcpd.changes.held.answers import Answers
from fastlymcpd.changes.held.records import version_key
from fastlymcpd.changes.held.responses import NOT_FOUND, Unplannable, refusal
from fastlymcpd.changes.held.versions import LIFE_CYCLE, UPDATE, HeldService
from fastlymcpd.changes.held.writes import HeldWrite
from fastlymcpd.changes.markers import check_markers, new_marker
from fastlymcpd.changes.model import Change, Container, Edit, PinnedDiff, Read, Step
from fastlymcpd.changes.services import (
    ACTIVATES,
    MAKES_VERSION,
    Address,
    catalog_effect,
    edits_by_own_id,
    edits_version,
    read_full_diff,
)
from fastlymcpd.changes.waves import Waves

MAX_HINTS = 10
RAW_HINT = "The reply to a raw write that fits no method is not known before it is sent. The plan gave only an `id`."
BULK_HINT = "The made-up reply of {} lists no items. Fastly gives them when the plan is applied."
NO_SERVICE = refusal(404, "Record not found", "Cannot find the service")


@dataclass(slots=True)
class _Findings:
    """What was read for one write."""

    write: HeldWrite
    address: Address
    service: HeldService | None
    unreadable: CallError | None  # why there is no `service`
    edits: list[Edit]
    container: Container | None
    steps_held: int  # when the reading began


class Planner:
    """Fills in `change`. If `failure` is set, the plan does not do what the snippet would, and must not be kept."""

    def __init__(
        self, catalog: Catalog, change: Change, read: Read, check: Callable[[Call], None] = lambda _: None
    ) -> None:
        """`check` sees each of a snippet's writes before it is held, and may raise CallError."""
        self._check = check
        self._catalog = catalog
        self._change = change
        self._answers = Answers(read)
        self._lists = ReadCache()
        self._account = HeldAccount(catalog, self._answers)
        self._containers = Containers(catalog, self._account.services, self.read)
        self._waves = Waves()
        self._in_order: defaultdict[str | None, asyncio.Lock] = defaultdict(asyncio.Lock)  # by service
        self._adding = asyncio.Lock()
        self._markers: set[str] = set()
        self._being_cloned: Counter[str | None] = Counter()  # by service
        self._hints: dict[str, None] = {}
        self.failure: CallError | None = None

    @property
    def hints(self) -> list[str]:
        hints = list(self._hints)
        return hints if len(hints) <= MAX_HINTS else [*hints[:MAX_HINTS], "More hints like these are not shown."]

    async def send(self, call: Call, record: CallRecord) -> Response:
        with self._waves.call() as wave:
            try:
                self._check_markers(call)
                if not call.writes:
                    response = await self._account.read(call, self._answers.fresh)
                    record.status = response.status
                    self._hint(self._account.hint(call))
                    return response
                self._check(call)
                step, response = await self._plan(call, wave, ())
            except Unplannable as error:
                self.failure = self.failure or error
                raise
            record.status = "held" if step else response.status
            await self._await_release(step)
            return response

    async def read(self, call: Call) -> Response:
        """Shows the held state. Raises CallError where that can't be done."""
        return await self._account.read(call, self._answers.cached)

    async def hold(self, call: Call, undoes: Iterable[int] = ()) -> Response:
        """Adds a step, unless the response is the refusal that Fastly would give. Raises CallError."""
        with self._waves.call() as wave:
            step, response = await self._plan(call, wave, undoes)
            await self._await_release(step)
            return response

    def _check_markers(self, call: Call) -> None:
        try:
            check_markers(self._change, call, self._markers)
        except CallError as error:
            self.failure = self.failure or error
            raise

    def _hint(self, hint: str) -> None:
        if hint:
            self._hints[hint] = None

    async def _await_release(self, step: Step | None) -> None:
        if step and step.effect is not Effect.DRAFT:
            await self._waves.hold_back()

    async def _plan(self, call: Call, wave: int, undoes: Iterable[int]) -> tuple[Step | None, Response]:
        """A service's writes are held in order of arrival. Their reads start at once, and share one round trip."""
        # Until an earlier clone has its forecast, a version's number could be mistaken for one that Fastly has.
        early = None if self._being_cloned[call.service_id] else asyncio.create_task(self._look(call))
        self._being_cloned[call.service_id] += call.name in MAKES_VERSION
        try:
            async with self._in_order[call.service_id]:
                findings = await early if early else await self._look(call)
                async with self._adding:
                    if self._is_outdated(call, findings):
                        findings = await self._look(call)  # Fastly's answers are cached; only held state has changed
                    return await self._add_step(call, findings, wave, undoes)
        except asyncio.CancelledError:
            why = "the snippet ended before the write was held"
            self.failure = self.failure or Unplannable(call.name, why, "Await every write.")
            raise
        finally:
            self._being_cloned[call.service_id] -= call.name in MAKES_VERSION
            if early:
                early.cancel()

    def _is_outdated(self, call: Call, findings: _Findings) -> bool:
        """A step of one service does not change what a write to another would find."""
        newer = self._change.steps[findings.steps_held :]
        return any(call.service_id is None or step.service_id in (None, call.service_id) for step in newer)

    async def _look(self, call: Call) -> _Findings:
        steps_held, address = len(self._change.steps), Address.of(call)
        write = HeldWrite(self._catalog, self._account, call, self.read)
        if edits_by_own_id(call):
            await write.look()
            address = Address.of_record(write.existing)
        (service, unreadable), edits, container = await asyncio.gather(
            self._service(address), self._edits(call, write), self._containers.of(call)
        )
        if service and call.name in ACTIVATES and address.version in service.now.versions:
            with suppress(CallError):  # it is cached, and raised again when it is needed
                await self._diff(service, address.version)
        return _Findings(write, address, service, unreadable, edits, container, steps_held)

    async def _service(self, address: Address) -> tuple[HeldService | None, CallError | None]:
        try:
            return await self._account.services.load(address.service_id) if address.service_id else None, None
        except CallError as error:
            return None, error

    async def _edits(self, call: Call, write: HeldWrite) -> list[Edit]:
        _, edits = await asyncio.gather(write.look(), read_edits(self._catalog, call, self.read, self._lists))
        return edits

    async def _add_step(
        self, call: Call, findings: _Findings, wave: int, undoes: Iterable[int]
    ) -> tuple[Step | None, Response]:
        address, service = findings.address, findings.service
        if response := self._refusal(call, findings):
            return None, response
        step = Step(
            index=len(self._change.steps),
            operation=call.name,
            request=call.stored(),
            effect=catalog_effect(call),
            service_id=address.service_id,
            version=address.version,
            wave=wave,
            edits=findings.edits,
            undoes=list(undoes),
        )
        if edits_version(call):
            step.effect = service.effect_of_editing(address.version) if service else Effect.LIVE
        step.effect = effect_of(step.effect, step.edits)
        if step.effect is Effect.LIVE and call.operation:
            step.no_undo = call.operation.no_undo
        if service and call.name in LIFE_CYCLE:
            await self._pin_diff(call, service, address.version)
            response = service.hold(call, step)
            self._note_life_cycle(service, step)
        else:
            response = await findings.write.hold(step, lambda: new_marker(self._change, step.index))
            self._note_record(call, step, response)
        place(step, findings.container)
        if service:
            self._change.services.setdefault(service.now.id, service.first)
        self._lists.note(self._catalog, step.edits)
        self._markers.update(step.markers)
        self._change.steps.append(step)
        return step, response

    def _refusal(self, call: Call, findings: _Findings) -> Response | None:
        """What Fastly would refuse is no step, so that a snippet which catches the error plans what it would do."""
        service, unreadable = findings.service, findings.unreadable
        if edits_by_own_id(call) and not self._account.borrowed_ids.isdisjoint(call.path_values.values()):
            why = "a clone gives this record a new id, which Fastly has not given yet"
            raise Unplannable(call.name, why, "Make and edit the draft with execute, then plan its activation.")
        if call.service_id and "version_id" in call.path_values and findings.address.version is None:
            raise Unplannable(call.name, "its `version_id` is not a version's number", VERSION_HINT)
        if unreadable and unreadable.status == NOT_FOUND.status and call.operation:
            return NO_SERVICE
        if unreadable and call.name in LIFE_CYCLE and call.name != UPDATE:
            why = f"it needs the service's versions. {str(unreadable).rstrip('.')}"
            raise Unplannable(call.name, why, "A plan must be allowed to call serviceApi.getService.")
        return (service and service.refusal(call, findings.address.version)) or findings.write.refusal(findings.edits)

    def _note_life_cycle(self, service: HeldService, step: Step) -> None:
        records = self._account.records
        records.note_write(("service", service.now.id))
        if (made := step.new_version) and made.source:
            records.copy(version_key(service.now.id, made.source), version_key(service.now.id, made.number))

    def _note_record(self, call: Call, step: Step, response: Response) -> None:
        if edits_by_own_id(call) and step.service_id and step.version:
            self._account.records.note_write((*version_key(step.service_id, step.version), call.path.split("/")[1]))
        if not call.operation:
            self._hint(RAW_HINT)
        elif b'"data":[]' in response.body:
            self._hint(BULK_HINT.format(call.name))

    async def _pin_diff(self, call: Call, service: HeldService, version: int | None) -> None:
        try:
            diff = await self._diff(service, version) if call.name in ACTIVATES else None
        except CallError as error:
            why = f"the plan must show what would go live. {str(error).rstrip('.')}"
            raise Unplannable(call.name, why, "A plan must be allowed to call diffApi.diffServiceVersions.") from None
        if diff and diff not in self._change.diffs:
            self._change.diffs.append(diff)

    async def _diff(self, service: HeldService, version: int | None) -> PinnedDiff | None:
        """None if the steps say it all: the version is the active one, a clone of that, or new and empty."""
        origin, active = service.origin(version) if version else None, service.first.active
        if origin is None or origin == active:
            return None
        base = active or origin
        text = await read_full_diff(self._catalog, service.now.id, service.first, base, origin, self._answers.cached)
        return PinnedDiff(service_id=service.now.id, base=base, version=origin, text=text)
