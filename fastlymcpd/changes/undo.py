"""Plans the reverse of a change, and says why for all that it leaves out.

The steps are worked backwards over the account as it is now. Edits of one record or one environment are joined, so that
traffic does not pass through the states in between. A record that is made again gets a new id, and a KV item loses its
time to live, which Fastly does not show.
"""

import asyncio
import json
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect, Operation
from fastlymcpd.catalog.records import VERSIONED, Action
from fastlymcpd.changes.edits import completed, took_effect
from fastlymcpd.changes.markers import resolve, resolve_text, version_maker
from fastlymcpd.changes.model import Activation, Change, Edit, NotReversed, Read, Step, StepState, Values
from fastlymcpd.changes.records.inverse import Reversal
from fastlymcpd.changes.records.reader import Reader, Unreadable
from fastlymcpd.changes.records.restore import Hold, Restorer, Rollback, Undoing, is_item
from fastlymcpd.changes.records.rewind import NO_CONTAINER, LeftOut, Rewind
from fastlymcpd.changes.records.targets import Target
from fastlymcpd.changes.records.values import as_list, as_object, mention, quoted
from fastlymcpd.changes.services import DETAILS, STAGING, Address, Service, read_versions

MAX_MENTIONED = 5
# The lists in a service's details whose records hold others.
CONTAINERS = {"acls": "acl", "dictionaries": "dictionary", "pools": "pool"}

UNKNOWN_OUTCOME = "Fastly's answer was lost, and no read shows that it took effect."
NO_METHOD = "It is a raw request that fits no method, so what it replaced is not known."
NOT_RECORDED = "What it replaced was not recorded."
DRAFT_STAYS = "The draft is left behind. It serves no traffic, and Fastly can't delete a version."


async def reverse(
    catalog: Catalog, change: Change, already_undone: Container[int], read: Read, hold: Hold
) -> list[NotReversed]:
    """Holds the writes that reverse the change's steps, but for those that are undone already."""
    undo = _Undo(catalog, change, read)
    await undo.work_back([step for step in change.steps if step.index not in already_undone])
    restorer = Restorer(catalog, hold)
    await restorer.restore(undo.undoings)
    for undoing, why in restorer.refused:
        for index in undoing.steps:
            undo.leave_out(change.steps[index], why, undoing.edit if isinstance(undoing, Reversal) else None)
    return undo.not_reversed


class _Undo:
    def __init__(self, catalog: Catalog, change: Change, read: Read) -> None:
        self.undoings: list[Undoing] = []
        self._catalog = catalog
        self._change = change
        self._read = read
        self._reader = Reader(catalog, read)
        self._rewind = Rewind(catalog, self._reader)
        self._services: dict[str, Service | str] = {}  # or why it can't be read
        self._reversals: dict[Target, Reversal] = {}  # by where each leaves its record
        self._rollbacks: dict[tuple[str, str], Rollback] = {}
        self._destroyed: set[str | None] = set()  # the ids of what the change deleted for good
        self._left_out: dict[tuple[int, str], list[Edit]] = defaultdict(list)
        done = [step for step in change.steps if step.state is StepState.DONE]
        self._activated = {(self._service_id(step), step.activation.after) for step in done if step.activation}
        self._first_staged = {
            self._service_id(step): step.activation.before
            for step in reversed(done)
            if step.activation and step.activation.environment == STAGING
        }
        self._drafts_reported: set[tuple[str, int | None]] = set()

    @property
    def not_reversed(self) -> list[NotReversed]:
        return [
            NotReversed(step=index, what=self._describe(self._change.steps[index], edits), reason=why)
            for (index, why), edits in sorted(self._left_out.items(), key=lambda pair: pair[0][0])
        ]

    def leave_out(self, step: Step, why: str, edit: Edit | None = None) -> None:
        self._left_out[step.index, why] += [edit] if edit else []

    async def work_back(self, steps: list[Step]) -> None:
        steps = [await self._looked_up(step) if step.answer_is_lost else step for step in steps]
        work = [(step, list(self._edits(step))) for step in steps if self._is_reversible(step)]
        _complete_earlier_values(self._catalog, (pair for _, pairs in work for pair in pairs))
        services = {self._service_id(step) for step, _ in work if step.activation}
        targets = [target for _, pairs in work for target, edit in pairs if not (edit.unread or edit.lost)]
        await asyncio.gather(self._reader.fetch(targets), *map(self._load, services))
        for step, pairs in reversed(work):
            if step.activation:
                try:
                    await self._roll_back(step, step.activation)
                except LeftOut as why:
                    self.leave_out(step, str(why))
            operation = self._operation(step)
            batched = bool((write := self._catalog.records.write(operation)) and write.batch)
            for target, edit in reversed(pairs):
                try:
                    await self._reverse_edit(step, target, edit, batched=batched)
                except LeftOut as why:
                    self.leave_out(step, str(why), edit)
                except Unreadable as error:
                    self.leave_out(step, f"Whether it has changed since can't be checked: {error}.", edit)

    async def _looked_up(self, step: Step) -> Step:
        """A step whose answer was lost, in the state that a read shows it to be in."""
        with suppress(CallError):
            call = resolve(self._catalog, self._change, step)
            if step.activation:
                return await self._activation_looked_up(step, step.activation, call)
            if step.effect is Effect.LIVE and await took_effect(self._catalog, call, step.edits, self._read):
                edits = completed(self._catalog, call, step.edits, None)
                return step.model_copy(update={"state": StepState.DONE, "edits": edits})
        return step

    async def _activation_looked_up(self, step: Step, planned: Activation, call: Call) -> Step:
        """The plan has only a forecast of the version's number."""
        service_id, after = self._service_id(step), None if planned.after is None else Address.of(call).version
        if step.state is StepState.FAILED:
            service = await read_versions(self._catalog, service_id, self._read)
            if service.running.get(planned.environment) != after:
                return step
        # Otherwise it counts as done, since a rollback checks what runs anyway.
        self._activated.add((service_id, after))
        activation = planned.model_copy(update={"after": after})
        return step.model_copy(update={"state": StepState.DONE, "activation": activation})

    def _is_reversible(self, step: Step) -> bool:
        """Says why if it is not, unless there is nothing to reverse."""
        if step.state in (StepState.PENDING, StepState.FAILED):
            return False
        operation = self._operation(step)
        if step.effect is Effect.DRAFT:
            draft = self._service_id(step), self._version(step)
            if draft not in self._activated and draft not in self._drafts_reported:
                self._drafts_reported.add(draft)
                self.leave_out(step, DRAFT_STAYS)
            return False
        if step.state is not StepState.DONE:
            why = UNKNOWN_OUTCOME
        elif operation is None:
            why = NO_METHOD
        else:
            known = step.activation or (step.edits and all(Target.of(self._catalog, each) for each in step.edits))
            why = operation.no_undo or step.no_undo or ("" if known else NOT_RECORDED)
            if operation.no_undo:
                targets = (Target.of(self._catalog, each) for each in step.edits if each.after is None)
                self._destroyed |= {each.key for each in targets if each and not each.kind.key_is_chosen}
        if why:
            self.leave_out(step, why)
        return not why

    def _edits(self, step: Step) -> Iterator[tuple[Target, Edit]]:
        for edit in step.edits:
            before = edit.before
            with suppress(CallError, ValueError):  # what a plan read of a record that it made may hold markers
                before = json.loads(resolve_text(self._change, json.dumps(before)))
            if target := Target.of(self._catalog, edit):
                yield target, edit.model_copy(update={"before": before})

    async def _roll_back(self, step: Step, activation: Activation) -> None:
        if activation.before == activation.after:
            return
        service, environment = await self._service(self._service_id(step)), activation.environment
        if (running := service.running.get(environment)) != activation.after:
            runs = "no version" if running is None else f"version {running}"
            since = "already" if running == activation.before else "now: someone has changed that since"
            raise LeftOut(f"The service runs {runs} in {quoted(environment)} {since}.")
        service.note(Activation(environment=environment, before=running, after=activation.before))
        if not (rollback := self._rollbacks.get((service.id, environment))):
            rollback = Rollback(service.id, environment, running, activation.before, [])
            self.undoings.append(self._rollbacks.setdefault((service.id, environment), rollback))
        rollback.wanted = activation.before
        rollback.steps.append(step.index)

    async def _reverse_edit(self, step: Step, target: Target, edit: Edit, *, batched: bool) -> None:
        if edit.lost:
            raise LeftOut(f"It can't be restored: {edit.lost}.")
        if edit.unread:
            raise LeftOut(f"Its earlier state is not known: {edit.unread}.")
        if edit.before is None and edit.after is None:
            return
        if target.awaits_id and not (batched and target.kind.unique):
            raise LeftOut("Its id is not known, as Fastly's answer was lost or did not have it.")
        if not self._destroyed.isdisjoint(target.parents):
            raise LeftOut(NO_CONTAINER)
        if await self._is_undone_with_its_version(target, edit):
            return
        if target.kind is self._catalog.records.service and edit.before is None:
            await self._check_service_is_bare(str(target.key))
        reversal, stuck = await self._rewind.reverse(target, edit)
        reversal.steps, reversal.batched = [step.index], batched
        self._add(reversal)
        if stuck:
            self.leave_out(step, f"No request is known to reset these fields, which stay: {', '.join(stuck)}.", edit)

    def _add(self, reversal: Reversal) -> None:
        """Joins it to the last reversal of the same record, if nothing in between can depend on the difference."""
        last = self._reversals.pop(reversal.target, None)
        if last and (is_item(last) or last is self.undoings[-1] or last.action is Action.CREATE):
            last.wanted = _joined(last, reversal)
            last.steps += reversal.steps
            last.batched |= reversal.batched
        else:
            self.undoings.append(last := reversal)
        if last.wanted is not None or last.target.kind.key_is_chosen:
            self._reversals[reversal.target.named_by(reversal.wanted)] = last

    async def _is_undone_with_its_version(self, target: Target, edit: Edit) -> bool:
        """Raises LeftOut if the record is in a version that has been locked since, and may still matter."""
        if edit.in_version and not edit.in_version.locked:
            service_id, number = edit.in_version.service_id, edit.in_version.number
        elif target.kind.path.startswith(VERSIONED) and target.parents[1].isdecimal():
            service_id, number = target.parents[0], int(target.parents[1])
        else:
            return False
        service = await self._service(service_id)
        if not service.versions.get(number, {}).get("locked"):
            return False
        running = service.running | {STAGING: self._first_staged.get(service_id, service.running.get(STAGING))}
        if (service_id, number) in self._activated and number not in running.values():
            return True
        staged = " It is still staged." if running[STAGING] == number else ""
        raise LeftOut(f"Version {number} has been locked since.{staged} Clone it, and change the clone.")

    async def _check_service_is_bare(self, service_id: str) -> None:
        """Raises LeftOut if the service holds more than this change put there, or would still run."""
        service = await self._service(service_id)
        steps = [step for step in self._change.steps if self._service_id(step) == service_id]
        if service.running:
            raise LeftOut("It still runs a version.")
        if service.versions.keys() - {1, *(step.new_version.actual for step in steps if step.new_version)}:
            raise LeftOut("It has versions that this change did not make.")
        ours = {edit.name for step in steps for edit in step.edits}
        details = self._catalog.records.named(DETAILS)
        for number in service.versions:
            document = await self._reader.document(details, (service_id,), version=number)
            version = as_object(as_object(document).get("version"))
            for name, records in (version | as_object(version.get("logging"))).items():
                for record in map(as_object, as_list(records) if name != "environments" else ()):
                    kind = self._catalog.records.kinds.get(f"{VERSIONED}{CONTAINERS.get(name)}/{{}}")
                    container = kind and Target(kind, (service_id, str(number)), str(record.get("name")))
                    is_theirs = "name" in record and record["name"] not in ours
                    if is_theirs or (container and await self._rewind.holds_more(container, record)):
                        raise LeftOut(f"Its version {number} holds more than this change put there.")

    async def _load(self, service_id: str) -> None:
        try:
            self._services[service_id] = await read_versions(self._catalog, service_id, self._read)
        except CallError as error:
            self._services[service_id] = str(error)

    async def _service(self, service_id: str) -> Service:
        """As the rollbacks so far would leave it. Raises LeftOut."""
        if service_id not in self._services:
            await self._load(service_id)
        if service_id in self._destroyed:
            raise LeftOut("The service has been deleted.")
        if isinstance(service := self._services[service_id], str):
            raise LeftOut(service)
        return service

    def _operation(self, step: Step) -> Operation | None:
        return Call.restore(self._catalog, {**step.request, "body": None}).operation

    def _service_id(self, step: Step) -> str:
        with suppress(CallError):
            return resolve_text(self._change, step.service_id or "")
        return ""

    def _version(self, step: Step) -> int | None:
        """The real number of the version that the step makes or edits."""
        maker = step if step.new_version else version_maker(self._change, step)
        return maker.new_version.actual if maker and maker.new_version else step.version

    def _describe(self, step: Step, edits: list[Edit]) -> str:
        state = self._change.services.get(step.service_id or "")
        service = f" on {quoted(state.name if state else self._service_id(step))}" if step.service_id else ""
        if step.effect is Effect.DRAFT and (number := self._version(step)):
            return f"version {number}{service}"
        edits = edits[::-1] or step.edits
        more = f" and {len(edits) - MAX_MENTIONED} more" if len(edits) > MAX_MENTIONED else ""
        return (", ".join(map(mention, edits[:MAX_MENTIONED])) or step.operation) + more + service


def _joined(first: Reversal, then: Reversal) -> Values | None:
    """What the first must set to leave its record as the two would."""
    if then.wanted is None:
        return None
    if first.wanted is None:  # deleted and made again, so what the earlier record lacked is cleared
        return dict.fromkeys(first.target.kind.fields if first.now else ()) | then.wanted
    return first.wanted | then.wanted


def _complete_earlier_values(catalog: Catalog, pairs: Iterator[tuple[Target, Edit]]) -> None:
    """A plan can't know the fields that Fastly fills in, so its later edits of a record saw them empty or unchanged."""
    stored: dict[Target | None, Values] = {}
    for target, edit in pairs:
        known = stored.pop(Target.of(catalog, edit, edit.renamed_from), {})
        if edit.before is not None:
            if edit.after is None:
                edit.before = {name: known[name] for name in target.kind.fields if name in known} | edit.before
            edit.before = {name: known.get(name) if value is None else value for name, value in edit.before.items()}
            edit.also_before = {name: known.get(name, value) for name, value in edit.also_before.items()}
        if edit.after is not None and not target.is_kv_item:
            stored[target] = known | edit.also_after | edit.after
