"""Sends a plan's stored requests, once. Each step is stored before it is sent, so an apply can be resumed."""

import asyncio
import time
from collections import Counter
from collections.abc import Sequence, Set
from contextlib import suppress

from fastlymcpd.broker.call_log import CallRecord
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.failures import http_failure, rate_limit_of
from fastlymcpd.broker.link import Link
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.write_hints import failed_items
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes import edits, ordering
from fastlymcpd.changes.checks import Checks, gather_all, is_verdict, is_version_edit
from fastlymcpd.changes.files import changed_files
from fastlymcpd.changes.markers import resolve
from fastlymcpd.changes.model import Change, Status, Step, StepState
from fastlymcpd.changes.services import Address, document_of, draft_key
from fastlymcpd.changes.store import Lease, Store, StoreError

# A new version is reserved before it exists, so its number is not known. Others may take this many numbers first.
SPARE_VERSIONS = 4
FIRST_RATE_LIMIT_SECONDS = 2
MAX_RATE_LIMIT_SECONDS = 3600  # Fastly's write quota is by the hour
MAX_RATE_LIMIT_WAITS = 12
MAX_PROBLEMS = 50


class _Stopped(Exception):
    """The apply has stopped, so this step is not sent."""


class Applier:
    """One attempt at one change, under its lease. `change` is kept up to date as it goes."""

    def __init__(self, catalog: Catalog, change: Change, link: Link, store: Store, lease: Lease, parallel: int) -> None:
        self.change = change
        self.waiting_until = 0.0  # Unix time; in the future while a rate limit is waited out
        self.unsaved: list[Step] = []  # those whose last state the store did not take
        self._catalog = catalog
        self._link = link
        self._store = store
        self._lease = lease
        self._checks = Checks(catalog, change, link.send)
        self._slots = asyncio.Semaphore(parallel)
        self._stopped = asyncio.Event()
        self._ending = Status.APPLIED
        self._problems: dict[str, None] = {}
        self._reserved_ahead: set[str] = set()

    def interrupt(self, why: str) -> None:
        """Writes that have been sent still run to their end."""
        self._stop(Status.INTERRUPTED, why)

    async def run(self) -> None:
        """Sets the change's status and problems. Storing those is left to the caller."""
        try:
            with suppress(_Stopped):
                await self._run()
        except (CallError, StoreError) as error:
            self._stop_for(error)
        change = self.change
        if all(step.state is StepState.DONE for step in change.steps) and self._ending is Status.INTERRUPTED:
            self._ending, self._problems = Status.APPLIED, {}
        if self._ending is Status.STALE and any(_went_live(step) for step in change.steps):
            self._ending = Status.FAILED
        problems, more = list(self._problems), len(self._problems) - MAX_PROBLEMS
        change.status = self._ending
        change.problems = problems if more <= 0 else [*problems[:MAX_PROBLEMS], f"And {more} more."]

    async def _run(self) -> None:
        steps = self.change.steps
        await gather_all(self._look_up(step) for step in steps if step.state is StepState.SENDING)
        for step in steps:
            if step.state in (StepState.FAILED, StepState.UNKNOWN) or step.error:
                self._fail(step)
        self._go_on()
        if self.change.files:
            self._go_on(Status.STALE, await asyncio.to_thread(changed_files, self.change, self._link.files.directory))
        # Reserved first, so that a draft can't be edited between its check and its activation.
        await self._reserve_existing_drafts()
        self._go_on(Status.STALE, await self._checks.what_moved())
        await self._reserve_new_versions()

        drafts, rest = ordering.split_drafts(self.change)
        await self._send_all(drafts)
        await self._release_spare_versions()
        await self._validate(drafts, rest)
        for wave in ordering.waves(rest):
            await self._send_all(wave)

    def _go_on(self, ending: Status = Status.FAILED, problems: Sequence[str] = ()) -> None:
        """Raises _Stopped if there are problems, or if the apply has stopped for another reason."""
        for problem in problems:
            self._stop(ending, problem)
        if self._stopped.is_set():
            raise _Stopped

    def _stop(self, ending: Status, problem: str) -> None:
        if self._ending in (Status.APPLIED, Status.INTERRUPTED):
            self._ending = ending
        self._problems[problem] = None
        self._stopped.set()

    def _stop_for(self, error: CallError | StoreError) -> None:
        """Nothing was sent for it, so the change can be resumed once the cause has passed."""
        self._stop(Status.INTERRUPTED, str(error))

    def _fail(self, step: Step) -> None:
        where = f" on {self._checks.name(step.service_id)}" if step.service_id else ""
        outcome = "may or may not have been done" if step.state is StepState.UNKNOWN else "failed"
        status = f" (HTTP {step.status})" if step.status else ""
        self._stop(Status.FAILED, f"Step {step.index}, {step.operation}{where}, {outcome}{status}.")

    async def _save(self, step: Step) -> None:
        try:
            await self._lease.save([step])
        except StoreError:
            self.unsaved.append(step)
            raise

    def _key(self, address: Address) -> str:
        return draft_key(self._link.caller.principal.customer_id, address.service_id or "", address.version or 0)

    async def _reserve(self, keys: Set[str]) -> None:
        if keys and (other := await self._lease.reserve(sorted(keys))):
            self.interrupt(f"Change {other} is using a draft that this one needs. Apply again when it has ended.")
        self._go_on()

    async def _reserve_existing_drafts(self) -> None:
        steps = self.change.steps
        unsent = [step for step in steps if step.state is StepState.PENDING]
        keys = {self._key(address) for step in unsent if (address := self._checks.address(step))}
        # The active version is locked, and a rollback to it must not have to wait for this change.
        keys -= {self._key(Address(service_id, seen.active)) for service_id, seen in self.change.services.items()}
        # A half-built draft has no digest, so only an unbroken reservation shows that nobody else has edited it.
        done = [step for step in steps if step.state is StepState.DONE]
        built = {self._checks.address(step) for step in done if is_version_edit(step)}
        built |= {Address(step.service_id, step.new_version.actual) for step in done if step.new_version}
        for step in unsent:
            address = self._checks.address(step)
            if not (step.activation and address in built and address) or step.draft_digest:
                continue
            if await self._store.reserved_by(self._key(address)) != self.change.id:
                name = self._checks.name(step.service_id)
                self._stop(Status.STALE, f"Version {address.version} of {name} was left half built for too long.")
        self._go_on()
        await self._reserve(keys)

    async def _reserve_new_versions(self) -> None:
        makers = [step for step in self.change.steps if step.new_version and step.state is StepState.PENDING]
        for step in makers:
            if step.new_version and (service := self._checks.services.get(step.service_id or "")):
                step.new_version.highest_before = max(service.versions, default=0)
        for service_id, count in Counter(step.service_id for step in makers).items():
            if service := self._checks.services.get(service_id or ""):
                first = max(service.versions, default=0) + 1
                numbers = range(first, first + count + SPARE_VERSIONS)
                self._reserved_ahead |= {self._key(Address(service_id, number)) for number in numbers}
        await self._reserve(self._reserved_ahead)

    async def _release_spare_versions(self) -> None:
        steps = [step for step in self.change.steps if step.new_version]
        if self._reserved_ahead and all(step.state is StepState.DONE for step in steps):
            used = {self._key(Address(step.service_id, step.new_version.actual)) for step in steps if step.new_version}
            await self._lease.unreserve(sorted(self._reserved_ahead - used))

    async def _validate(self, drafts: Sequence[Step], rest: Sequence[Step]) -> None:
        """Validates each draft that is complete, and notes its contents for the check before its activation."""
        unsent = [step for step in rest if step.state is StepState.PENDING]
        unfinished = {(step.service_id, step.version) for step in unsent if is_version_edit(step)}
        complete = [step for step in (*drafts, *unsent) if (step.service_id, step.version) not in unfinished]
        activations = [step for step in complete if step.activation and step.activation.after is not None]
        versions = {(step.service_id, step.version): step for step in complete if is_version_edit(step)}
        versions |= {(step.service_id, step.version): step for step in activations}

        async def pin(step: Step) -> list[str]:
            if not step.draft_digest:
                # The plan needed no diff of its own clone, so a policy that denies diffs must not stop it.
                try:
                    step.draft_digest = self._checks.pinned_digest(step) or await self._checks.draft_digest(step)
                except CallError as error:
                    if not is_verdict(error):
                        raise
            return []

        found = await gather_all([*map(self._checks.invalid, versions.values()), *map(pin, activations)])
        self._go_on(Status.FAILED, [problem for problems in found for problem in problems])
        if activations:
            await self._lease.save(activations)

    async def _send_all(self, steps: Sequence[Step]) -> None:
        unsent = [step for step in steps if step.state is StepState.PENDING]
        before = ordering.predecessors(self._catalog, self.change, unsent)
        tasks: dict[int, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            for step in unsent:
                earlier = [tasks[index] for index in before[step.index] if index in tasks]
                tasks[step.index] = group.create_task(self._send_after(earlier, step))
        self._go_on()

    async def _send_after(self, earlier: Sequence[asyncio.Task[None]], step: Step) -> None:
        if earlier:
            await asyncio.wait(earlier)
        try:
            async with self._slots:
                self._go_on()
                await self._send(step)
        except _Stopped:
            pass
        except (CallError, StoreError) as error:
            self._stop_for(error)

    async def _send(self, step: Step) -> None:
        try:
            call = resolve(self._catalog, self.change, step)
        except CallError as error:
            self._stop(Status.FAILED, str(error))
            return
        for attempt in range(MAX_RATE_LIMIT_WAITS + 1):
            response = await self._send_once(step, call)
            if response is None or response.status != 429 or attempt == MAX_RATE_LIMIT_WAITS:
                break
            # Fastly took nothing, which makes this the one case of a second send.
            step.state = StepState.PENDING
            await self._save(step)
            await self._wait_out(response, attempt)
        if response is None or response.status >= 500:
            await self._look_up(step)
        else:
            await self._take(step, call, response)
        if step.state is not StepState.DONE or step.error:
            self._fail(step)
        elif step.new_version:
            await self._check_reserved(step)

    async def _send_once(self, step: Step, call: Call) -> Response | None:
        """None if it was sent and no answer came. Raises CallError if it was not sent."""

        async def prepare(_: Set[str]) -> None:
            self._go_on()
            if step.activation:
                self._go_on(Status.STALE, await self._checks.before_activation(step))
                if step.activation.after is not None and not step.draft_digest:
                    self._go_on(Status.FAILED, await self._checks.invalid(step))
            step.state = StepState.SENDING
            await self._save(step)

        record: CallRecord = self._link.new_record()
        try:
            response = await self._link.send(call, record, prepare)
        except (CallError, StoreError):
            if record.status != "not_sent":
                step.status = record.status if isinstance(record.status, int) else None
                return None
            step.state = StepState.PENDING
            with suppress(StoreError):
                await self._save(step)
            raise
        step.status = response.status
        return response

    async def _wait_out(self, response: Response, attempt: int) -> None:
        limit = rate_limit_of(response.headers)
        asked = limit.get("retryAfter", limit.get("reset", 0) - time.time() if limit.get("remaining") == 0 else 0)
        seconds = min(asked if asked > 0 else FIRST_RATE_LIMIT_SECONDS * 2**attempt, MAX_RATE_LIMIT_SECONDS)
        self.waiting_until = max(self.waiting_until, time.time() + seconds)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopped.wait(), seconds)

    async def _take(self, step: Step, call: Call, response: Response) -> None:
        if response.status >= 300:
            failure = http_failure(self._catalog, call, response, just_cloned=False)
            step.state, step.error = StepState.FAILED, f"{failure}: {failure.body}" if failure.body else str(failure)
        else:
            step.reply = await document_of(response)
            if step.new_version and isinstance(step.reply, dict) and isinstance(step.reply.get("number"), int):
                step.new_version.actual = int(str(step.reply["number"]))
            self._complete(step, call)
            step.error = failed_items(response) or ""
        if step.state is not StepState.DONE or step.error:
            self._fail(step)  # before the save, so that no other step sets out meanwhile
        await self._save(step)

    def _complete(self, step: Step, call: Call) -> None:
        step.state = StepState.DONE
        step.edits = edits.completed(self._catalog, call, step.edits, step.reply)
        if step.activation:
            step.activation.before = self._running_before(step)
            step.activation.after = None if step.activation.after is None else Address.of(call).version

    def _running_before(self, step: Step) -> int | None:
        """The plan has a forecast here if an earlier step of the same change activated a new version."""
        assert step.activation
        for earlier in reversed(self.change.steps[: step.index]):
            alike = earlier.activation and earlier.activation.environment == step.activation.environment
            if earlier.activation and alike and earlier.service_id == step.service_id:
                return earlier.activation.after
        return step.activation.before

    async def _look_up(self, step: Step) -> None:
        """Settles a step whose answer was lost. If Fastly can't be read, it stays as it is for the next apply."""
        call = resolve(self._catalog, self.change, step)
        try:
            took_effect = await self._checks.took_effect(step, call)
        except CallError as error:
            if not is_verdict(error):
                raise
            took_effect = None
        if took_effect:
            self._complete(step, call)
        elif took_effect is None:
            step.state, step.error = StepState.UNKNOWN, "Its answer was lost, and its outcome can't be looked up."
        else:
            step.state, step.error = StepState.FAILED, "Its answer was lost, and Fastly shows no sign of it."
        await self._save(step)

    async def _check_reserved(self, step: Step) -> None:
        assert step.new_version
        address = self._checks.address(step) or Address(step.service_id)
        key = self._key(Address(address.service_id, step.new_version.actual))
        if key in self._reserved_ahead:
            return
        if step.service_id in self._checks.services:
            self._stop(Status.STALE, f"Others are making versions of {self._checks.name(step.service_id)} right now.")
        else:
            await self._reserve({key})  # of a service that this change made


def _went_live(step: Step) -> bool:
    return step.effect is not Effect.DRAFT and step.state is not StepState.PENDING
