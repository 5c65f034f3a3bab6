"""What an apply reads before it writes: whether the account is as the plan saw it, and whether drafts are valid.

Only unsent steps are checked, and the change's own writes are allowed for, so the same checks serve a resumed apply.
Every method raises CallError if Fastly can't be read.
"""

import asyncio
import hashlib
import json
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError, Halted, Refused
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.changes import edits
from fastlymcpd.changes.markers import MARKER, needs, resolve_text, version_maker
from fastlymcpd.changes.model import Change, PinnedDiff, Read, Step, StepState
from fastlymcpd.changes.services import (
    PRODUCTION,
    STAGING,
    Address,
    Service,
    document_of,
    get_call,
    read_diff,
    read_full_diff,
    read_versions,
    service_path,
)

MAX_QUOTED_CHARS = 500

T = TypeVar("T")


async def gather_all(work: Iterable[Awaitable[T]]) -> list[T]:
    """As asyncio.gather, but nothing is still running when it raises."""
    results = await asyncio.gather(*work, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]


class Checks:
    def __init__(self, catalog: Catalog, change: Change, read: Read) -> None:
        self._catalog = catalog
        self._change = change
        self._read = read
        self.services: dict[str, Service] = {}  # as they were last read

    def address(self, step: Step) -> Address | None:
        """The step's real service and version; None until the steps that make them are done."""
        maker = version_maker(self._change, step)
        version = maker.new_version.actual if maker and maker.new_version else step.version
        try:
            service_id = resolve_text(self._change, step.service_id or "")
        except CallError:
            return None
        return Address(service_id, version) if service_id and version is not None else None

    def name(self, service_id: str | None) -> str:
        state = self._change.services.get(service_id or "")
        return json.dumps(state.name if state else service_id, ensure_ascii=False)

    async def what_moved(self) -> list[str]:
        """Sentences about all that is no longer as the plan saw it."""
        change = self._change
        unsent = [step for step in change.steps if step.state is StepState.PENDING]
        services = {step.service_id for step in unsent}
        # What the change makes itself was never seen, so it can't have moved.
        seen = [edit for step in unsent if not needs(change, step) for edit in step.edits if not edit.unread]
        found = await gather_all(
            [
                *(self._versions_moved(each) for each in change.services if each in services),
                *(self._diff_moved(diff) for diff in change.diffs if diff.service_id in services),
                self._strictly(lambda read: edits.moved(self._catalog, seen, read)),
            ]
        )
        return [problem for problems in found for problem in problems]

    async def before_activation(self, step: Step) -> list[str]:
        versions, draft = await gather_all([self._versions_moved(step.service_id or ""), self._draft_moved(step)])
        return [*versions, *draft]

    async def invalid(self, step: Step) -> list[str]:
        """Why Fastly finds the step's version invalid, if it does."""
        if (address := self.address(step)) is None:
            return []
        path = f"{service_path(address.service_id or '')}/version/{address.version}/validate"
        response = await self._read(get_call(self._catalog, path))
        if response.status >= 500 or response.status == 429:
            raise CallError(f"A draft could not be validated: Fastly answered HTTP {response.status}.")
        document = await document_of(response)
        verdict = document if isinstance(document, dict) else {}
        if response.status == 200 and verdict.get("status") == "ok":
            return []
        why = json.dumps(verdict.get("errors") or verdict.get("detail") or verdict.get("msg"), ensure_ascii=False)
        # Cut at a space, since half a token would no longer be recognised and hidden.
        why = why if len(why) <= MAX_QUOTED_CHARS else why[:MAX_QUOTED_CHARS].rpartition(" ")[0] + " …"
        return [f"Version {address.version} of {self.name(step.service_id)} is not valid: {why}"]

    async def draft_digest(self, step: Step) -> str:
        """Identifies the contents of the version that a step activates."""
        if (address := self.address(step)) is None or address.version is None:
            return ""
        seen = self._change.services.get(step.service_id or "")
        base = seen.active if seen and seen.active else address.version
        return _digest(await self._diff(address.service_id or "", base, address.version))

    def pinned_digest(self, step: Step) -> str:
        """That of the diff which the plan showed, if the step activates an existing version without editing it."""
        pinned = (
            diff for diff in self._change.diffs if (diff.service_id, diff.version) == (step.service_id, step.version)
        )
        seen = self._change.services.get(step.service_id or "")
        diff = next(pinned, None)
        if diff is None or seen is None or diff.base != (seen.active or diff.version) or self._edits_of(diff):
            return ""
        return _digest(diff.text)

    async def took_effect(self, step: Step, call: Call) -> bool | None:
        """Looks up a write whose answer was lost. None if there is no telling."""
        if step.new_version:
            return await self._find_new_version(step, call)
        if step.activation:
            service = await read_versions(self._catalog, call.service_id or "", self._read)
            return service.running.get(step.activation.environment) == service.activation(call).after
        return await self._strictly(lambda read: edits.took_effect(self._catalog, call, step.edits, read))

    async def _strictly(self, check: Callable[[Read], Awaitable[T]]) -> T:
        """The check takes a failed read for a verdict, and an outage must not end a change for good."""
        outages: list[CallError] = []

        async def read(call: Call) -> Response:
            try:
                response = await self._read(call)
            except CallError as error:
                outages.extend([] if is_verdict(error) else [error])
                raise
            if response.status in (401, 429) or response.status // 100 in (3, 5):
                outages.append(CallError(f"{call.name} could not be read: Fastly answered HTTP {response.status}."))
            return response

        verdict = await check(read)
        if outages:
            raise outages[0]
        return verdict

    async def _find_new_version(self, step: Step, call: Call) -> bool | None:
        """A lost clone is the one new version that nobody accounts for, if it is still the same as its source."""
        assert step.new_version
        service = await read_versions(self._catalog, call.service_id or "", self._read)
        ours = {
            each.new_version.actual
            for each in self._change.steps
            if each.new_version and each.service_id == step.service_id
        }
        new = [number for number in service.versions if number > step.new_version.highest_before and number not in ours]
        if not new:
            return False
        if len(new) > 1 or (source := Address.of(call).version) is None or service.versions[new[0]].get("locked"):
            return None
        diff = await read_diff(self._catalog, service.id, source, new[0], self._read)
        if any(line.startswith(("+", "-")) for line in diff.splitlines()):
            return None
        step.new_version.actual = new[0]
        return True

    async def _versions_moved(self, service_id: str) -> list[str]:
        seen = self._change.services.get(service_id)
        if seen is None or MARKER.search(service_id):
            return []
        try:
            service = self.services[service_id] = await read_versions(self._catalog, service_id, self._read)
        except CallError as error:
            if error.status == 404:
                return [f"The service {self.name(service_id)} no longer exists."]
            raise
        expected = {PRODUCTION: seen.active, STAGING: seen.staged}
        for step in self._change.steps:
            if step.activation and step.state is StepState.DONE and step.service_id == service_id:
                expected[step.activation.environment] = step.activation.after
                if step.activation.environment == PRODUCTION:
                    expected.pop(STAGING, None)  # Fastly may unstage a version that goes to production
        return [
            f"The {'active' if environment == PRODUCTION else 'staged'} version of {self.name(service_id)} is now "
            f"{service.running.get(environment, 'none')}, and the plan expects {version or 'none'}."
            for environment, version in expected.items()
            if service.running.get(environment) != version
        ]

    async def _diff_moved(self, diff: PinnedDiff) -> list[str]:
        if any(step.state is not StepState.PENDING for step in self._edits_of(diff)):
            return []
        if await self._diff(diff.service_id, diff.base, diff.version) == diff.text:
            return []
        return [f"Version {diff.version} of {self.name(diff.service_id)} has been edited since the plan was made."]

    async def _diff(self, service_id: str, base: int, version: int) -> str:
        seen = self._change.services.get(service_id)
        return await read_full_diff(self._catalog, service_id, seen, base, version, self._read)

    async def _draft_moved(self, step: Step) -> list[str]:
        address = self.address(step)
        if not (address and step.draft_digest) or await self.draft_digest(step) == step.draft_digest:
            return []
        return [f"Someone else has edited version {address.version} of {self.name(step.service_id)}."]

    def _edits_of(self, diff: PinnedDiff) -> list[Step]:
        """The change's own writes to either side of a diff."""
        return [
            step
            for step in self._change.steps
            if step.service_id == diff.service_id
            and step.version in (diff.base, diff.version)
            and is_version_edit(step)
        ]


def is_verdict(error: CallError) -> bool:
    """Whether a read was refused for good. Any other failure may pass, so it only interrupts an apply."""
    return isinstance(error, Refused) and not isinstance(error, Halted)


def is_version_edit(step: Step) -> bool:
    return step.version is not None and not (step.activation or step.new_version)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()
