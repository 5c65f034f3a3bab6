"""The order in which a plan's steps are applied: drafts first, then the rest wave by wave."""

import re
from collections import defaultdict
from collections.abc import Sequence

from fastlymcpd.broker.locks import items_of, resource_of
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.markers import needs
from fastlymcpd.changes.model import Change, Step
from fastlymcpd.changes.services import PRODUCTION

# A version has these, and their contents are outside it.
_CONTAINER = re.compile(r"/service/[^/]+/(?:version/[^/]+/)?(acl|dictionary|pool|snippet)/")


def split_drafts(change: Change) -> tuple[list[Step], list[Step]]:
    """The draft writes that can go before anything live, and all the other steps.

    A draft write must wait if it needs a live write's id, if its version was staged or edited live before it, if it
    deletes what an earlier live write may be inside, or if an earlier draft write to its service waits.
    """
    early: list[Step] = []
    rest: dict[int, Step] = {}
    late_services: set[str | None] = set()
    changed_live: set[tuple[str | None, int | None]] = set()
    written_inside: set[tuple[str | None, str]] = set()
    for step in change.steps:
        version = step.service_id, step.version
        container = _CONTAINER.match(step.request["target"])
        deletes_one = (
            container and step.request["verb"] == "DELETE" and (step.service_id, container[1]) in written_inside
        )
        waits = step.service_id in late_services or version in changed_live or deletes_one
        if step.effect is Effect.DRAFT and not waits and rest.keys().isdisjoint(needs(change, step)):
            early.append(step)
            continue
        rest[step.index] = step
        if step.effect is Effect.DRAFT:
            late_services.add(step.service_id)
        elif step.version is not None and not _goes_to_production(step):
            changed_live.add(version)
        elif container:
            written_inside.add((step.service_id, container[1]))
    return early, list(rest.values())


def waves(steps: Sequence[Step]) -> list[list[Step]]:
    grouped: defaultdict[int, list[Step]] = defaultdict(list)
    for step in steps:
        grouped[step.wave].append(step)
    return [grouped[wave] for wave in sorted(grouped)]


def predecessors(catalog: Catalog, change: Change, steps: Sequence[Step]) -> dict[int, set[int]]:
    """For each step, those that must end first: the sources of its markers, and earlier writes to its resource."""
    before: dict[int, set[int]] = {}
    # For each resource, the last write to each item. None stands for the whole resource.
    last: defaultdict[str, dict[str | None, int]] = defaultdict(dict)
    for step in steps:
        call = Call.restore(catalog, step.request)
        before[step.index] = needs(change, step)
        if (resource := resource_of(call)) is None:
            continue
        earlier = last[resource]
        if items := items_of(call):
            before[step.index] |= {earlier[item] for item in (None, *items) if item in earlier}
            earlier.update(dict.fromkeys(items, step.index))
        else:
            before[step.index] |= set(earlier.values())
            last[resource] = {None: step.index}
    return before


def _goes_to_production(step: Step) -> bool:
    """That locks the version, so a later clone of it is the same whenever it is made."""
    return bool(step.activation and step.activation.environment == PRODUCTION and step.activation.after is not None)
