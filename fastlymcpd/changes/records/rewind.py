"""Works a change's edits backwards over the account as it is now, and finds what can be put back without harm."""

from collections import defaultdict
from dataclasses import replace

from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.records import Action
from fastlymcpd.changes.model import Edit, Values
from fastlymcpd.changes.records.inverse import Reversal, batch_for, operation_for, unrestorable
from fastlymcpd.changes.records.reader import Missing, Reader, TooLong
from fastlymcpd.changes.records.targets import Target
from fastlymcpd.changes.records.values import differing, identity, same

DELETED_SINCE = "It has been deleted since."
ALREADY_BACK = "It is as it was before already."
NO_CONTAINER = "What held it has been deleted."


class LeftOut(Exception):
    """Why an edit is not reversed. The sentence names fields, and never values."""


class Rewind:
    """Each `reverse` sees the account as the reversals before it would leave it."""

    def __init__(self, catalog: Catalog, reader: Reader) -> None:
        self._catalog = catalog
        self._reader = reader
        self._records: dict[Target, Values | None] = {}  # one that is made again keeps its old id here
        self._identities: dict[tuple[Target, str], list[Target]] = defaultdict(list)
        self._remade: set[str | None] = set()
        self._containers: set[Target] = set()

    async def reverse(self, target: Target, edit: Edit) -> tuple[Reversal, list[str]]:
        """Also gives the fields that can't be restored. Raises LeftOut or Unreadable."""
        if target.awaits_id:
            target = await self._locate(target, edit)
        now, stuck = await self._now(target), []
        if edit.before is None:
            wanted = None
            await self._check_deletable(target, edit, now)
        elif edit.after is None:
            wanted = dict(edit.before)
            await self._check_makeable(target, edit, now)
        else:
            wanted = self._earlier_values(target, edit, now)
            stuck = unrestorable(self._catalog, target, wanted)
            wanted = {name: value for name, value in wanted.items() if name not in stuck}
        reversal = Reversal(target, now, wanted, edit)
        if not (operation_for(target.kind, reversal.action) or batch_for(target.kind, reversal.action)):
            raise LeftOut(f"Fastly has no method to {reversal.action} it.")
        if (place := target.named_by(wanted)) != target and await self._now(place) is not None:
            raise LeftOut("Another record has taken its earlier name.")
        self._assume(reversal, place)
        return reversal, stuck

    async def holds_more(self, target: Target, record: Values) -> bool:
        """Whether a container would still hold anything."""
        if not target.kind.holds:
            return False
        try:
            deleted = {each.path for each, values in self._records.items() if values is None}
            return bool(await self._reader.contents(target, record, deleted))
        except TooLong:
            return True

    async def _now(self, target: Target) -> Values | None:
        return self._records[target] if target in self._records else await self._reader.record(target)

    def _assume(self, reversal: Reversal, place: Target) -> None:
        self._records[reversal.target] = None
        if reversal.wanted is not None:
            record = self._records[place] = (reversal.now or {}) | reversal.wanted
            if place.kind.unique:
                self._identities[_collection(place, reversal.edit), identity(place.kind, record)].append(place)
        if reversal.action is Action.CREATE:
            self._remade.add(place.key)

    async def _twin(self, collection: Target, values: Values) -> Target | None:
        """The newest record that has the same unique fields."""
        wanted = identity(collection.kind, values)
        try:
            listed = [target for target, _ in (await self._reader.by_identity(collection)).get(wanted, ())]
        except Missing:
            listed = []
        for target in reversed(listed + self._identities.get((collection, wanted), [])):
            if target not in self._records:
                return target
            if (record := self._records[target]) is not None and identity(target.kind, record) == wanted:
                return target
        return None

    async def _has_sibling(self, target: Target) -> bool:
        collection = target.collection
        records = {collection.member(key): each for key, each in (await self._reader.listing(collection)).items()}
        known = {each: record for each, record in self._records.items() if each.collection == collection}
        return any(record is not None and each != target for each, record in (records | known).items())

    async def _locate(self, collection: Target, edit: Edit) -> Target:
        """A batch of ACL entries is answered with no ids."""
        if not (target := await self._twin(collection, edit.after or {})):
            raise LeftOut("It has been changed or deleted since.")
        self._records.setdefault(target, (await self._reader.listing(collection)).get(str(target.key)))
        return target

    async def _check_deletable(self, target: Target, edit: Edit, now: Values | None) -> None:
        if now is None:
            raise LeftOut(DELETED_SINCE)
        made = edit.also_after | (edit.after or {})
        names = [name for name in target.kind.fields if name in made or target.is_kv_item]
        if changed := differing(now, made, names):
            raise _changed_since(changed)
        if target.kind.keeps_one and not await self._has_sibling(target):
            raise LeftOut("It is the last one, which Fastly refuses to delete.")
        # A service's versions can't be deleted one by one, so whoever asks has to judge those.
        is_exempt = target.key in self._remade or target.kind is self._catalog.records.service
        if not is_exempt and await self.holds_more(target, now):
            raise LeftOut("It would not be empty: other records are in it, or are linked to it.")

    async def _check_makeable(self, target: Target, edit: Edit, now: Values | None) -> None:
        kind, before = target.kind, edit.before or {}
        if now is not None:
            raise LeftOut("It has been made again since." if differing(now, before, kind.fields) else ALREADY_BACK)
        collection = _collection(target, edit)
        if collection.parents and collection not in self._containers and self._remade.isdisjoint(collection.parents):
            container = kind.lister or self._catalog.records.service.get
            try:
                if container and (kind.lister or "/service" in kind.path):
                    await self._reader.document(container, collection.parents)
            except Missing:
                raise LeftOut(NO_CONTAINER) from None
            self._containers.add(collection)
        if kind.unique and kind.lister and await self._twin(collection, before):
            raise LeftOut(f"Another record has the same {' and '.join(kind.unique)} now.")

    def _earlier_values(self, target: Target, edit: Edit, now: Values | None) -> Values:
        """Of the fields that the edit changed and that are still as it left them."""
        if now is None:
            raise LeftOut(DELETED_SINCE)
        before, after = edit.also_before | (edit.before or {}), edit.also_after | (edit.after or {})
        known = [name for name in target.kind.fields if name in after or target.is_kv_item]
        written = differing(before, after, known)
        # A KV item is written whole, so a change to any part of it counts.
        pending = differing(now, before, known if target.is_kv_item and written else written)
        if changed := [name for name in pending if not same(now.get(name), after.get(name))]:
            raise _changed_since(changed)
        if written and not pending:
            raise LeftOut(ALREADY_BACK)
        return {name: before.get(name) for name in pending}


def placed(reversal: Reversal) -> Reversal:
    """With the path at which its record is made again, if that differs from the record's own."""
    if reversal.action is not Action.CREATE:
        return reversal
    target = reversal.target.named_by(reversal.wanted)
    return replace(reversal, target=replace(target, parents=_collection(target, reversal.edit).parents))


def _collection(target: Target, edit: Edit) -> Target:
    version = edit.in_version
    return Target(target.kind, (version.service_id, str(version.number)), None) if version else target.collection


def _changed_since(names: list[str]) -> LeftOut:
    return LeftOut(f"Someone has changed it since: {', '.join(dict.fromkeys(names)).replace('base64', 'value')}.")
