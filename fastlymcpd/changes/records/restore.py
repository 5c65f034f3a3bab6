"""Turns reversals into the steps of a plan: in batches, in parallel where order can't matter, and with new ids."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

from pydantic import JsonValue

from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.records import Action, Batch
from fastlymcpd.changes.model import Values
from fastlymcpd.changes.records import inverse
from fastlymcpd.changes.records.inverse import Reversal
from fastlymcpd.changes.records.rewind import placed
from fastlymcpd.changes.records.targets import Target, call_to
from fastlymcpd.changes.records.values import as_object, flatten
from fastlymcpd.changes.services import ACTIVATES, DEACTIVATES, PRODUCTION, document_of

Hold = Callable[[Call, list[int]], Awaitable[Response]]
"""Adds a step that undoes the given ones to the new plan. Raises CallError if it is refused."""


@dataclass(eq=False, slots=True)
class Rollback:
    """What an undo does to the version that an environment runs."""

    service_id: str
    environment: str
    now: int | None
    wanted: int | None
    steps: list[int]

    @property
    def is_needed(self) -> bool:
        return self.now != self.wanted

    def call(self, catalog: Catalog) -> Call:
        (plain, by_environment), number = (DEACTIVATES, self.now) if self.wanted is None else (ACTIVATES, self.wanted)
        operation = catalog.records.named(plain if self.environment == PRODUCTION else by_environment)
        return call_to(catalog, operation, (self.service_id, str(number), self.environment), {})


Undoing = Reversal | Rollback


def is_item(undoing: Undoing) -> bool:
    """An item is found by a key of its own, and no other record depends on it."""
    return isinstance(undoing, Reversal) and undoing.target.kind.key_is_chosen and bool(undoing.target.kind.batches)


class Restorer:
    def __init__(self, catalog: Catalog, hold: Hold) -> None:
        self.refused: list[tuple[Undoing, str]] = []
        self._catalog = catalog
        self._hold = hold
        self._new_ids: dict[str, str] = {}  # of the records that are made again, by their old ones
        self._not_remade: set[str] = set()

    async def restore(self, undoings: Iterable[Undoing]) -> None:
        needed = (each for each in undoings if each.is_needed)
        for is_unordered, run in groupby(needed, lambda each: isinstance(each, Rollback) or is_item(each)):
            await (self._together if is_unordered else self._in_order)(list(run))

    async def _together(self, run: list[Undoing]) -> None:
        """A service's steps keep their order among themselves, as a version may depend on its items."""
        lanes: dict[str, list[Undoing]] = defaultdict(list)
        for each in run:
            lanes[each.service_id if isinstance(each, Rollback) else each.target.parents[0]].append(each)
        owners = {each.service_id for each in run if isinstance(each, Rollback)}
        if owners and lanes.keys() - owners:  # a store may serve any of the services
            for _, part in groupby(run, is_item):
                await self._together(list(part))
        else:
            await asyncio.gather(*map(self._in_order, lanes.values()))

    async def _in_order(self, run: list[Undoing]) -> None:
        for collection, part in groupby(run, lambda each: isinstance(each, Reversal) and each.target.collection):
            group = list(part)
            if isinstance(collection, Target):
                await self._in_collection([each for each in group if isinstance(each, Reversal)])
            for rollback in (each for each in group if isinstance(each, Rollback)):
                await self._try([rollback], partial(rollback.call, self._catalog))

    async def _in_collection(self, reversals: list[Reversal]) -> None:
        if unordered := is_item(reversals[0]):
            # Deleting first makes room in a full dictionary, and brings together what one kind of batch can do.
            reversals = sorted(reversals, key=lambda each: each.action is not Action.DELETE)
        for batch, part in groupby(reversals, _batch_of):
            group = list(part)
            if batch:
                for chunk in inverse.in_batches(batch, group):
                    await self._batch(batch, chunk)
            elif unordered:
                await asyncio.gather(*map(self._single, group))
            else:
                for reversal in group:
                    await self._single(reversal)

    async def _batch(self, batch: Batch, chunk: list[Reversal]) -> None:
        await self._try(chunk, lambda: inverse.batch_call(self._catalog, batch, [self._current(r) for r in chunk]))

    async def _single(self, reversal: Reversal) -> None:
        catalog, kind, old_id = self._catalog, reversal.target.kind, reversal.target.key
        response = await self._try([reversal], lambda: inverse.single_call(catalog, placed(self._current(reversal))))
        if reversal.action is not Action.CREATE:
            return
        if old_id and not kind.key_is_chosen:
            reply = flatten(kind, await document_of(response)) if response else {}
            if new_id := reply.get(kind.id_in_reply or kind.key):
                self._new_ids[old_id] = str(new_id)
            else:
                self._not_remade.add(old_id)
        if response and (rest := inverse.left_for_update(catalog, reversal)):
            made = {name: value for name, value in reversal.changes.items() if name not in rest}
            await self._single(replace(reversal, now=made, wanted=rest))

    async def _try(self, undoings: Sequence[Undoing], build: Callable[[], Call]) -> Response | None:
        try:
            response = await self._hold(build(), sorted({step for each in undoings for step in each.steps}))
            if response.status >= 300:
                raise CallError(f"Fastly would answer its undoing with HTTP {response.status}.")
        except CallError as error:
            self.refused += [(each, str(error)) for each in undoings]
            return None
        return response

    def _current(self, reversal: Reversal) -> Reversal:
        """With the new id of each record that has been made again. Raises CallError if one could not be."""
        if not (self._new_ids or self._not_remade):
            return reversal
        target, key = reversal.target, reversal.target.key
        parents = tuple(str(self._renumbered(each)) for each in target.parents)
        wanted: Values | None = None if reversal.wanted is None else as_object(self._renumbered(reversal.wanted))
        return replace(reversal, target=Target(target.kind, parents, key and str(self._renumbered(key))), wanted=wanted)

    def _renumbered(self, value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {name: self._renumbered(each) for name, each in value.items()}
        if isinstance(value, list):
            return [self._renumbered(each) for each in value]
        if isinstance(value, str) and value in self._not_remade:
            raise CallError("It needs a record that could not be made again.")
        return self._new_ids.get(value, value) if isinstance(value, str) else value


def _batch_of(reversal: Reversal) -> Batch | None:
    """A policy that allowed the change may allow only the kind of call that it made."""
    kind, action = reversal.target.kind, reversal.action
    return inverse.batch_for(kind, action) if reversal.batched or not inverse.operation_for(kind, action) else None
