"""What a write changes: its edits, with the values before and after.

An edit's values are flat, under the names that a read of the record shows. A KV item has `value`, or `base64` if it is
not text, and `metadata`. A product has `enabled` and its configuration.
"""

from collections.abc import Sequence

from pydantic import JsonValue

from fastlymcpd.broker.request.call import Call
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.catalog.model import Effect, Location
from fastlymcpd.catalog.records import Action
from fastlymcpd.changes.model import Edit, InVersion, Read, Values
from fastlymcpd.changes.records.asked import Asked, asked_by
from fastlymcpd.changes.records.reader import ReadCache, Reader, Unreadable, WriteOnly
from fastlymcpd.changes.records.targets import Target
from fastlymcpd.changes.records.values import (
    as_list,
    as_object,
    canonical,
    differing,
    flatten,
    identity,
    kept,
    label,
    mention,
    same,
)

__all__ = ["ReadCache", "completed", "effect_of", "moved", "read_edits", "request_edits", "took_effect"]

NOT_READ = "it was not read"


def request_edits(catalog: Catalog, call: Call) -> list[Edit]:
    """From the request alone. Unless it makes the record, an edit has `unread` set, and `before` is empty."""
    return [
        _edit(asked, None) if asked.action is Action.CREATE else _unread_edit(asked, NOT_READ)
        for asked in asked_by(catalog, call)
    ]


async def read_edits(catalog: Catalog, call: Call, read: Read, cache: ReadCache | None = None) -> list[Edit]:
    """With the earlier values. A read that fails or is denied sets `unread`."""
    cache = cache or ReadCache()
    every, reader = asked_by(catalog, call), Reader(catalog, read, cache)
    await reader.fetch(asked.target for asked in every)
    edits: list[Edit] = []
    earlier_in_batch: dict[Target, Values | None] = {}
    for asked in every:
        target = asked.target
        try:
            if target in earlier_in_batch:
                record = earlier_in_batch[target]
            else:
                record = None if target.awaits_id else await reader.record(target)
        except Unreadable as error:
            edits.append(_unread_edit(asked, str(error)))
            edits[-1].write_only = isinstance(error, WriteOnly)
            if edits[-1].write_only and asked.action is not Action.CREATE:
                edits[-1].lost = "Fastly never shows the values of a write-only dictionary"
            continue
        edits.append(edit := _edit(asked, record))
        if record is not None and asked.action is Action.DELETE:
            await _note_contents(reader, edit, target, record, cache)
        if record is not None and not target.kind.path.startswith(target.kind.collection):
            edit.in_version = await _version_of(catalog, reader, record)
        if not target.awaits_id:
            earlier_in_batch[target] = None if edit.after is None else (record or {}) | edit.after
    return edits


def effect_of(effect: Effect, edits: Sequence[Edit]) -> Effect:
    """A live write is irreversible if it turns out to destroy something that can't be read first."""
    return Effect.IRREVERSIBLE if effect is Effect.LIVE and any(edit.lost for edit in edits) else effect


def completed(catalog: Catalog, call: Call, edits: Sequence[Edit], reply: JsonValue) -> list[Edit]:
    """The edits of a write that succeeded, without the items of a batch that failed alone.

    `call` is as it was sent, with real ids. The edits may have been completed before, with a reply that was made up.
    """
    every, write = asked_by(catalog, call), catalog.records.write(call.operation)
    if not write or not every or len(every) != len(edits):
        return list(edits)
    replies = _item_replies(len(edits), reply) if write.batch else [reply]
    has_json_body = call.operation is not None and any(p.location is Location.BODY for p in call.operation.params)
    return [
        _completed(asked, edit, flatten(write.kind, own), omits_empty=has_json_body)
        for asked, edit, own in zip(every, edits, replies, strict=True)
        if own is not False
    ]


async def moved(catalog: Catalog, edits: Sequence[Edit], read: Read) -> list[str]:
    """A sentence for each edit whose target is no longer as `before` has it. It names fields, and never values."""
    checks: list[tuple[Edit, Target, list[str]]] = []
    seen: dict[Target, set[str]] = {}
    for edit in edits:
        if not (target := Target.of(catalog, edit, edit.renamed_from)) or target.awaits_id:
            continue
        is_whole = edit.before is None or edit.after is None or target.is_kv_item
        names = target.kind.fields if is_whole else [*(edit.before or ()), *edit.also_before]
        is_new = edit.before is None and bool(target.kind.key) and not target.kind.key_is_chosen
        fresh = [name for name in names if name in target.kind.fields and name not in seen.get(target, ())]
        if not edit.unread and not is_new and (target not in seen or (fresh and edit.before is not None)):
            checks.append((edit, target, fresh))
        seen.setdefault(target, set()).update(names)
        if (renamed := target.named_by(edit.after)) != target:
            seen[target], seen[renamed] = set(target.kind.fields), {*target.kind.fields, *names}
    reader = Reader(catalog, read)
    await reader.fetch(target for _, target, _ in checks)
    deleted = {edit.target for edit in edits if edit.after is None}
    sentences = [await _how_it_moved(reader, *check) for check in checks]
    sentences += [await _how_it_grew(catalog, reader, edit, deleted) for edit in edits if edit.contents is not None]
    return list(filter(None, sentences))


async def took_effect(catalog: Catalog, call: Call, edits: Sequence[Edit], read: Read) -> bool | None:
    """Whether a write whose answer was lost has been carried out. None if reading its targets does not settle it."""
    every, reader = asked_by(catalog, call), Reader(catalog, read)
    if not every or len(every) != len(edits):
        return None
    net: dict[Target | int, Edit] = {}
    for index, (asked, edit) in enumerate(zip(every, edits, strict=True)):
        first = net.get(key := index if asked.target.awaits_id else asked.target, edit)
        net[key] = first.model_copy(update={"after": _after(asked, edit)})
    await reader.fetch(asked.target for asked in every)
    verdicts = set()
    try:
        for key, edit in net.items():
            if isinstance(key, Target):
                verdicts.add(await _shows(reader, key, edit))
            else:
                verdicts.add(await _was_made(reader, every[key]))
    except Unreadable:
        return None
    verdicts.discard("either")
    return True if verdicts <= {"after"} else False if verdicts == {"before"} else None


def _edit(asked: Asked, record: Values | None) -> Edit:
    target, kind, after = asked.target, asked.target.kind, asked.result(record)
    edit = Edit(
        kind=kind.name,
        name=label(kind, asked.values | (record or {}), target.key or ""),
        target=target.path,
        route=kind.path,
        awaits_id=target.awaits_id,
    )
    if record is not None and (after is None or target.is_kv_item):
        edit.before = kept(kind, record)
    elif record is not None and after is not None:
        edit.before = {name: record.get(name) for name in after}
        unsent = [*kind.replaced, *(kind.linked if after.keys() & kind.linked else ())]
        edit.also_before = {name: record.get(name) for name in unsent if name not in after}
        if hidden := [name for name in after if name in kind.write_only]:
            edit.lost = f"Fastly never shows its `{hidden[0]}`"
    if record is not None and after is not None:
        replaced = ("metadata",) if target.is_kv_item else kind.replaced
        edit.resets = [name for name in replaced if name not in after and canonical(record.get(name)) is not None]
    edit.after = _spelt_like(after, edit.before)
    return edit


def _unread_edit(asked: Asked, why: str) -> Edit:
    edit = _edit(asked, None)
    edit.unread = why
    if asked.action is not Action.CREATE:
        edit.before = {}
    if asked.joins and edit.after:
        edit.after = {asked.joins: edit.after.get("value", edit.after.get("base64"))}
    return edit


def _spelt_like(after: Values | None, before: Values | None) -> Values | None:
    """A value that does not change keeps its spelling, so that "80" and 80 don't show as a difference."""
    if not after or not before:
        return after
    return {name: before[name] if name in before and same(before[name], new) else new for name, new in after.items()}


async def _note_contents(reader: Reader, edit: Edit, target: Target, record: Values, cache: ReadCache) -> None:
    if canonical(record.get(target.kind.lost_with)) not in (None, "0"):
        edit.lost = "a read of it does not show all that it held"
    elif target.kind.holds:
        try:
            edit.contents = await reader.contents(target, record, cache.deleted)
            edit.lost = "what it held was deleted with it" if edit.contents else ""
        except Unreadable as error:
            edit.lost = f"what it held could not be read: {error}"


async def _version_of(catalog: Catalog, reader: Reader, record: Values) -> InVersion | None:
    """For a record that is inside a version, though its path does not say which."""
    service_id, number, get = str(record.get("service_id")), str(record.get("version")), catalog.records.version.get
    if not number.isdecimal() or get is None:
        return None
    try:
        locked = bool(as_object(await reader.document(get, (service_id, number))).get("locked"))
    except Unreadable:
        locked = False
    return InVersion(service_id=service_id, number=int(number), locked=locked)


def _item_replies(count: int, reply: JsonValue) -> list[JsonValue]:
    """Each item's part of a batch's reply, and False for one that failed."""
    replies: list[JsonValue] = [None] * count
    if len(results := as_list(as_object(reply).get("data"))) == count:
        for index, result in enumerate(map(as_object, results)):
            failed = isinstance(status := result.get("status_code"), int) and status >= 300
            replies[index] = False if failed else result.get("operation") or (result if status is None else None)
    for error in as_list(as_object(reply).get("errors")):
        if isinstance(at := as_object(error).get("index"), int) and 0 <= at < count:
            replies[at] = False
    return replies


def _after(asked: Asked, edit: Edit) -> Values | None:
    """From the request as it was sent, since a plan's edit may hold markers."""
    return edit.after if asked.joins and edit.unread else asked.result(edit.before)


def _completed(asked: Asked, planned: Edit, stored: Values, *, omits_empty: bool) -> Edit:
    target, kind = asked.target, asked.target.kind
    edit = planned.model_copy()
    if asked.action is Action.CREATE and (stored or edit.unread):
        edit.before, edit.unread = None, ""  # Fastly would have refused it otherwise
    elif edit.before is None and asked.action is Action.UPDATE:
        edit.before, edit.unread = {}, "Fastly said that it did not exist"
    if target.awaits_id and (key := stored.get(kind.id_in_reply or kind.key)):
        if not kind.path.startswith(kind.collection) and target.parents[1].isdecimal():
            edit.in_version = InVersion(service_id=target.parents[0], number=int(target.parents[1]), locked=False)
        target = target.member(key)
        edit.name = label(kind, asked.values | stored, str(key))
    if (after := _after(asked, planned)) is not None:
        # A reply that leaves a field out may be saying that it is empty, but only if it is the whole record.
        is_whole = omits_empty and kind.key in stored and len(stored) > 1
        shown = {name: stored.get(name) for name in kind.fields if name in stored or is_whole}
        after = {name: shown.get(name, value) for name, value in after.items()}
        unsent = {**kind.defaults, **shown} if edit.before is None else {n: shown.get(n) for n in edit.also_before}
        edit.also_after = {name: value for name, value in unsent.items() if name not in after}
        if (renamed := target.named_by(after)) != target:
            edit.renamed_from, target = target.path, renamed
    edit.after, edit.target, edit.awaits_id = _spelt_like(after, edit.before), target.path, target.awaits_id
    return edit


async def _how_it_moved(reader: Reader, edit: Edit, target: Target, names: list[str]) -> str:
    try:
        record = await reader.record(target)
    except Unreadable as error:
        return f"The {mention(edit)} can't be checked: {error}."
    if edit.before is None:
        return "" if record is None else f"The {mention(edit)} has been created since the plan was made."
    if record is None:
        return f"The {mention(edit)} has been deleted since the plan was made."
    if changed := differing(record, edit.before | edit.also_before, names):
        return f"The {mention(edit)} has changed since the plan was made: {', '.join(changed)}."
    return ""


async def _how_it_grew(catalog: Catalog, reader: Reader, edit: Edit, deleted: set[str]) -> str:
    """A container must not be deleted with more in it than the plan saw."""
    target = Target.of(catalog, edit)
    try:
        record = await reader.record(target) if target else None
        if target and record and await reader.contents(target, record, deleted.union(edit.contents or ())):
            return f"The {mention(edit)} holds more than when the plan was made."
    except Unreadable as error:
        return f"What the {mention(edit)} holds can't be checked: {error}."
    return ""


async def _shows(reader: Reader, target: Target, edit: Edit) -> str:
    """Which of an edit's states the record is in: "before", "after", "either" or "neither"."""
    kind, renamed = target.kind, target.named_by(edit.after)

    def holds(record: Values | None, values: Values | None) -> bool:
        if record is None or values is None:
            return record is None and values is None
        return not differing(record, values, kind.fields if target.is_kv_item else values.keys() & kind.fields)

    is_after = holds(await reader.record(renamed), edit.after)
    is_before = holds(await reader.record(target), edit.before) and not (edit.unread and edit.before is not None)
    is_hidden = edit.after is not None and not edit.after.keys() <= {*kind.fields, "time_to_live_sec"}
    if is_after and is_hidden and (is_before or edit.unread):
        return "neither"  # it may have changed only what no read shows
    if is_before and edit.before is not None and edit.after is not None:
        return "either" if is_after else "before"
    if edit.unread and edit.after is None and not is_after:
        return "before"
    return "either" if is_before and is_after else "after" if is_after else "before" if is_before else "neither"


async def _was_made(reader: Reader, asked: Asked) -> str:
    """As `_shows`, for a record whose id only the lost answer had."""
    kind = asked.target.kind
    if kind.unique and (twins := (await reader.by_identity(asked.target)).get(identity(kind, asked.values))):
        names = asked.values.keys() & kind.fields
        return "after" if any(not differing(record, asked.values, names) for _, record in twins) else "neither"
    # Fastly may respell what it stores, such as a zone's name, so only a clear miss counts as not made.
    wanted, labels = label(kind, asked.values, ""), await reader.labels(asked.target)
    return "before" if not labels or (wanted and wanted.lower().removesuffix(".") not in labels) else "neither"
