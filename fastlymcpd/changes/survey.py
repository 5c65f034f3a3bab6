"""What `execute` reads before a write: its effect, the values that it replaces, and the version that is running."""

import asyncio
from collections.abc import Awaitable, Callable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.fields import is_form
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import GOES_LIVE, Effect
from fastlymcpd.changes.edits import ReadCache, effect_of, read_edits, request_edits
from fastlymcpd.changes.model import Activation, Edit, Read, ServiceState, Step, StepState
from fastlymcpd.changes.services import (
    ACTIVATES,
    DEACTIVATES,
    Address,
    Service,
    catalog_effect,
    describes_service,
    document_of,
    edits_by_own_id,
    edits_version,
    read_versions,
)
from fastlymcpd.config.base import MIB

# How long the end of an execution waits for a service's name, which only its summary needs.
NAME_SECONDS = 1.0
# A larger write is recorded without its values. Decoding and storing them would stall the event loop, and a few such
# writes would push everyone else's changes out of the store.
MAX_FORM_BYTES = MIB
MAX_BODY_BYTES = 4 * MIB


@dataclass(slots=True)
class Finding:
    effect: Effect
    address: Address
    edits: list[Edit] = field(default_factory=list)
    activation: Activation | None = None  # None also if the version that was running is not known


def from_request(call: Call) -> Finding:
    """With no read, any edit of a version could be live."""
    return Finding(Effect.LIVE if edits_version(call) else catalog_effect(call), Address.of(call))


class Surveyor:
    """One for each execution. A read that fails is never an error: the finding says less."""

    def __init__(
        self, catalog: Catalog, read: Read, activated_since: Callable[[str, float], bool], *, exact_effects: bool
    ) -> None:
        """`exact_effects` reads the service before each edit of a version, which may have been staged meanwhile."""
        self._exact_effects = exact_effects
        self._activated_since = activated_since
        self._latest: dict[str, tuple[float, Response]] = {}  # the snippet's last read of each, and when it began
        self._catalog = catalog
        self._read = read
        self._lists = ReadCache()
        self._services: dict[str, asyncio.Task[Service | None]] = {}  # the latest read of each
        self._seen: dict[str, Response] = {}  # the snippet's own reads of services
        self._first: dict[str, ServiceState] = {}
        self._own_drafts: set[Address] = set()  # made by this execution, and not activated or staged since
        self._activated: set[Address] = set()  # or replaced: an undo would run those again, with their edits
        self._writes_ended = 0
        self._last_write: dict[str, int] = {}  # by target, as counted by `_writes_ended`
        self._tasks: set[asyncio.Task[Service | None]] = set()

    def start(self, call: Call) -> "Survey":
        """Begins the reads while the write waits for its turn."""
        address, effect = Address.of(call), catalog_effect(call)
        # An activation reads its service when its turn comes.
        needs_name = effect in GOES_LIVE and call.name not in (*ACTIVATES, *DEACTIVATES)
        if address.service_id and (needs_name or (edits_version(call) and address not in self._own_drafts)):
            self._service(address.service_id)
        early = asyncio.create_task(self._edits(call)) if effect in GOES_LIVE else None
        return Survey(early, partial(self._finish, call, early, self._writes_ended))

    def note_read(self, call: Call, response: Response, began: float) -> None:
        if describes_service(call) and response.status == 200 and call.service_id:
            self._latest[call.service_id] = began, response
            if call.service_id not in self._services:
                self._seen[call.service_id] = response

    def note_write(self, call: Call, step: Step) -> None:
        if step.state in (StepState.PENDING, StepState.FAILED):
            return
        self._writes_ended += 1
        for edit in step.edits:
            self._last_write[edit.target] = self._last_write[edit.renamed_from] = self._writes_ended
        if step.state is StepState.DONE:
            self._lists.note(self._catalog, step.edits)
        else:
            self._lists = ReadCache()
        if step.new_version:
            self._own_drafts.add(Address(step.service_id, step.new_version.number))
        if call.name in ACTIVATES:
            self._activated.add(Address.of(call))
        if step.activation and step.activation.before:
            self._activated.add(Address(step.service_id, step.activation.before))

    async def close(self, service_ids: Set[str | None]) -> dict[str, ServiceState]:
        """Gives those of the services that were read, as they first were."""
        for service_id in self._seen.keys() & service_ids:
            self._service(str(service_id))
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=NAME_SECONDS)
            for task in late:
                task.cancel()
        return {service_id: state for service_id, state in self._first.items() if service_id in service_ids}

    async def _finish(
        self, call: Call, early: asyncio.Task[list[Edit]] | None, writes_ended: int, overtaken_by: Set[str]
    ) -> Finding:
        finding = Finding(catalog_effect(call), Address.of(call))
        if early:
            finding.edits = await early
            if _may_touch(self._catalog, overtaken_by, finding.edits):
                self._lists = ReadCache()
                finding.edits = await self._edits(call)
            elif self._rewritten(call, finding.edits, writes_ended):
                finding.edits = await self._edits(call)
        if edits_by_own_id(call) and finding.edits and (version := finding.edits[0].in_version):
            finding.address = Address(version.service_id, version.number)
        if edits_version(call):
            finding.effect = await self._effect_of_editing(finding.address, overtaken_by)
            if not (early or is_too_large_to_record(call)):
                is_draft = finding.effect is Effect.DRAFT
                finding.edits = request_edits(self._catalog, call) if is_draft else await self._edits(call)
        elif call.name in (*ACTIVATES, *DEACTIVATES) and call.service_id and finding.address.version:
            service = await self._service_now(call.service_id)
            finding.activation = service.activation(call) if service else None
        finding.effect = effect_of(finding.effect, finding.edits)
        return finding

    async def _edits(self, call: Call) -> list[Edit]:
        return [] if is_too_large_to_record(call) else await read_edits(self._catalog, call, self._read, self._lists)

    def _rewritten(self, call: Call, edits: list[Edit], writes_ended: int) -> bool:
        """Whether one of this execution's writes may have changed a target since it was read."""
        write = self._catalog.records.write(call.operation)
        if write and write.kind.holds and call.request.verb == "DELETE":
            return self._writes_ended > writes_ended
        return any(self._last_write.get(edit.target, 0) > writes_ended for edit in edits if not edit.awaits_id)

    async def _effect_of_editing(self, address: Address, overtaken_by: Set[str]) -> Effect:
        if not address.service_id or address in self._activated:
            return Effect.LIVE
        if self._exact_effects or any("activate" in path for path in overtaken_by):
            self._own_drafts.discard(address)
            service = await self._read_service(address.service_id)
        elif address in self._own_drafts:
            return Effect.DRAFT
        else:
            service = await asyncio.shield(self._service(address.service_id))
            if service and address.version not in service.versions:
                service = await self._read_service(address.service_id)  # it may be newer than that read
        return service.effect_of_editing(address.version) if service else Effect.LIVE

    async def _service_now(self, service_id: str) -> Service | None:
        """A read that the snippet made a moment ago is about as good as a new one, and saves a round trip."""
        latest = self._latest.pop(service_id, None)
        if latest and not self._activated_since(service_id, latest[0]):
            return await self._load(service_id, latest[1])
        return await self._read_service(service_id)

    def _service(self, service_id: str) -> asyncio.Task[Service | None]:
        if service_id not in self._services:
            self._start_reading(service_id, self._seen.pop(service_id, None))
        return self._services[service_id]

    async def _read_service(self, service_id: str) -> Service | None:
        self._seen.pop(service_id, None)
        return await asyncio.shield(self._start_reading(service_id, None))

    def _start_reading(self, service_id: str, seen: Response | None) -> asyncio.Task[Service | None]:
        task = self._services[service_id] = asyncio.create_task(self._load(service_id, seen))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _load(self, service_id: str, seen: Response | None) -> Service | None:
        with suppress(CallError):
            if seen:
                service = Service.of(service_id, await document_of(seen))
            else:
                service = await read_versions(self._catalog, service_id, self._read)
            self._first.setdefault(service_id, service.state)
            return service
        return None


@dataclass(frozen=True, slots=True)
class Survey:
    """The reads for one write."""

    early: asyncio.Task[list[Edit]] | None
    finish: Callable[[Set[str]], Awaitable[Finding]]  # given the paths that other executions wrote meanwhile

    def cancel(self) -> None:
        if self.early:
            self.early.cancel()


def is_too_large_to_record(call: Call) -> bool:
    return len(call.request.body or b"") > (MAX_FORM_BYTES if is_form(call.request) else MAX_BODY_BYTES)


def _may_touch(catalog: Catalog, paths: Set[str], edits: list[Edit]) -> bool:
    """A write to one record changes only that. Any other, such as a batch, may change all that is beside it."""
    targets = {edit.target for edit in edits if not edit.awaits_id}
    for path in paths if targets else ():
        is_record = any(reader.path.endswith("}") for reader, _ in catalog.match("GET", path))
        beside = path.rpartition("/")[0]
        if path in targets or (not is_record and any(target.startswith(beside) for target in targets)):
            return True
    return False
