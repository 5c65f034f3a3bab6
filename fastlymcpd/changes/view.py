"""A change as JSON for people and models, with its secrets hidden.

A view that would be too large shows a sample of each long list, the worst steps first. What it leaves out is counted
where it would have been: in `stepsLeftOut` by effect, in another `...LeftOut` member, or in a note in the text.
"""

import json
import re
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeVar

from pydantic import JsonValue

from fastlymcpd.broker.request.call import RAW_NAME
from fastlymcpd.broker.secrets import credential_fields
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.files import describe_pin, without_file_values
from fastlymcpd.changes.hiding import Hider
from fastlymcpd.changes.line_diff import condensed, diff_lines
from fastlymcpd.changes.model import Change, Container, Edit, PinnedDiff, Step, StepState
from fastlymcpd.changes.steps import (
    action_of,
    changed_fields,
    request_options,
    request_path,
    request_values,
    severity,
    with_resets,
)
from fastlymcpd.shield.fields import FieldCipher

View = dict[str, Any]
_Item = TypeVar("_Item")

# How much of each kind a sample of size 1 shows. They grow together, until the view is whole or no longer fits.
STEPS, LINES, FIELDS, CHARS = 3, 10, 8, 200

_BINARY_CODE = re.compile(r"^[+-].*\bcontent: !binary|\bcontent: !binary.*\n[+-]", re.MULTILINE)
_LAST_WORD = re.compile(r"[\w{:+/.-]*+")
# Fastly sets these, so they say nothing about a record that is deleted or made.
_BOOKKEEPING = frozenset({"created_at", "updated_at", "deleted_at", "service_id", "version", "locked"})


def brief_view(change: Change) -> View:
    """For a list. It needs neither steps nor diffs, so it has nothing that could quote a credential."""
    return _present(
        change=change.id,
        status=change.status.value,
        summary=change.summary,
        origin=change.origin,
        created=_time(change.created),
        undoes=change.undoes,
        plannedBy=change.author.label,
        approvedBy=change.approval and change.approval.by.label,
        rejectedBy=change.rejected_by and change.rejected_by.label,
        appliedBy=change.applied_by and change.applied_by.label,
    )


def change_view(change: Change, *, max_bytes: int | None, cipher: FieldCipher | None) -> View:
    """Secrets are sealed with the cipher, which leaves token shapes to the shield. With none, both are masked.

    The summary and the counts are given even if they alone are over `max_bytes`.
    """
    hidden = _Hidden(change, cipher)
    if max_bytes is None:
        return _Sample(hidden, None).view
    best, size = _Sample(hidden, 0), 1
    while not best.is_whole:
        larger = _Sample(hidden, size)
        if len(json.dumps(larger.view, separators=(",", ":"))) > max_bytes:
            break
        best, size = larger, size + 1 + size // 2
    return best.view


def review_view(change: Change) -> View:
    """For a person who decides on it: all of it, masked, with the digest that an approval must name."""
    return change_view(change, max_bytes=None, cipher=None) | {"digest": change.digest}


def made_by(change: Change, cipher: FieldCipher) -> dict[int, View]:
    """The `made` member of each step that has one, with new credentials sealed."""
    hider = Hider(change, cipher)
    return {step.index: {"made": made} for step in change.steps if (made := _made(step, hider))}


class _Hidden:
    """The parts of a change with their secrets hidden. Each is worked out once, and only if a sample shows it."""

    def __init__(self, change: Change, cipher: FieldCipher | None) -> None:
        self.hider = Hider(change, cipher)
        self.change = change = without_file_values(change)
        self.by_importance = sorted(change.steps, key=_importance, reverse=True)
        # Fastly may have given a draft another number than the plan forecast.
        self.real_versions: dict[tuple[str | None, int | None], int] = {
            (step.service_id, step.new_version.number): step.new_version.actual
            for step in change.steps
            if step.new_version and step.new_version.actual
        }
        self._fields: dict[int, View] = {}
        self._diffs: dict[int, list[str]] = {}

    @cached_property
    def code(self) -> str:
        return self.hider.prose(self.change.code)

    @cached_property
    def inputs(self) -> JsonValue:
        """A lone surrogate, which a snippet may be given, can't be printed."""
        text = json.dumps(json.loads(self.change.inputs or "null"), ensure_ascii=False)
        return self.hider.input("", json.loads(text.encode(errors="replace")))

    def diff(self, diff: PinnedDiff) -> list[str]:
        if id(diff) not in self._diffs:
            self._diffs[id(diff)] = condensed(self.hider.diff(diff.text.removesuffix("\n")))
        return self._diffs[id(diff)]

    def fields(self, step: Step, edit: Edit) -> View:
        if id(edit) not in self._fields:
            is_update = edit.before is not None and edit.after is not None
            is_named = (edit.after or edit.before or {}).get("name") == edit.name
            needless = set() if is_update else _BOOKKEEPING | ({"name"} if is_named else set())
            whole = with_resets(edit)
            names = [name for name in changed_fields(whole) if name not in needless]
            self._fields[id(edit)] = {self.hider.name(name): self._field(step, whole, name) for name in names}
        return self._fields[id(edit)]

    def _field(self, step: Step, edit: Edit, name: str) -> View:
        sides = (("before", edit.before), ("after", edit.after))
        real = {side: values[name] for side, values in sides if values and name in values}
        before, after = real.get("before") or "", real.get("after") or ""
        is_text = isinstance(before, str) and isinstance(after, str) and not self.hider.is_secret(step, edit, name)
        if is_text and "\n" in f"{before}{after}":
            texts = [str(before), str(after)]
            lines = [text.split("\n") if text else [] for text in texts]
            shown = [self.hider.lines(name, text) if text else [] for text in texts]
            return {"diff": condensed(diff_lines(lines[0], lines[1], shown[0], shown[1]))}
        field: View = {side: self.hider.value(step, edit, name, value) for side, value in real.items()}
        if len(field) == len(sides) and field["before"] == field["after"]:
            field["note"] = "the hidden value changes"
        return field


class _Sample:
    """A view that shows up to `size` of each kind of thing, or all of it."""

    def __init__(self, hidden: _Hidden, size: int | None) -> None:
        self._hidden = hidden
        self._hider = hidden.hider
        self._size = size
        self.is_whole = True
        self.view = self._change(hidden.change)

    def _change(self, change: Change) -> View:
        steps, others = self._split(self._hidden.by_importance, STEPS)
        diffs, other_diffs = self._split(change.diffs)
        problems, other_problems = self._split(change.problems, STEPS)
        not_reversed, other_not_reversed = self._split(change.not_reversed, STEPS)
        files, other_files = self._split(change.files, STEPS)
        was_started = any(step.state is not StepState.PENDING for step in change.steps)
        named = {step.service_id for step in steps} | {diff.service_id for diff in diffs}
        return brief_view(change) | {
            "summary": change.summary,
            **_present(
                reason=self._prose(change.reason),
                needsApproval=change.needs_approval,
                problems=list(map(self._prose, problems)),
                problemsLeftOut=len(other_problems),
                effects=_by_effect(change.steps),
                progress=was_started and dict(Counter(step.state.value for step in change.steps)),
                services={
                    self._name(service_id): self._name(state.name)
                    for service_id, state in change.services.items()
                    if service_id in named
                },
            ),
            "steps": [self._step(step, was_started) for step in sorted(steps, key=lambda step: step.index)],
            **_present(
                stepsLeftOut=_by_effect(others),
                diffs=list(map(self._diff, diffs)),
                diffsLeftOut=len(other_diffs),
                notReversed=[
                    {"step": each.step, "what": self._prose(each.what), "reason": self._prose(each.reason)}
                    for each in not_reversed
                ],
                notReversedLeftOut=len(other_not_reversed),
                files=[describe_pin(pin) | {"name": self._name(pin["name"])} for pin in files],
                filesLeftOut=len(other_files),
                code=self._text(self._hidden.code),
                inputs=self._value(self._hidden.inputs),
            ),
        }

    def _step(self, step: Step, with_state: bool) -> View:
        edits, others = self._split(step.edits)
        made, activation = step.new_version, step.activation
        return {"step": step.index} | _present(
            effect=step.effect.value,
            state=with_state and step.state.value,
            operation=step.operation,
            service=step.service_id and self._name(step.service_id),
            version=self._hidden.real_versions.get((step.service_id, step.version), step.version),
            newVersion=made and _present(number=made.actual or made.number, copyOf=made.source),
            activation=activation and activation.model_dump() | {"environment": self._name(activation.environment)},
            request=not (step.edits or made or activation) and self._request(step),
            options=step.edits and self._options(step),
            path=step.edits and step.version is None and self._path(step),
            container=step.container and self._container(step.container),
            edits=[self._edit(step, edit) for edit in edits],
            editsLeftOut=dict(Counter(action_of(edit).value for edit in others)),
            noUndo=step.no_undo,
            made=_made(step, self._hider),
            error=self._prose(step.error),
        )

    def _request(self, step: Step) -> View:
        values = self._value(self._hider.value(step, None, "", request_values(step)))
        return _present(verb=step.request["verb"], path=self._path(step), values=values)

    def _options(self, step: Step) -> object:
        options = request_options(step)
        return options and self._value(self._hider.value(step, None, "", options))

    def _path(self, step: Step) -> str:
        return self._text(self._hider.step_name(step, request_path(step)))

    def _container(self, container: Container) -> View:
        return _present(kind=container.kind, name=self._name(container.name), id=self._name(container.id))

    def _edit(self, step: Step, edit: Edit) -> View:
        fields, others = self._split(list(self._hidden.fields(step, edit).items()), FIELDS)
        return _present(
            action=action_of(edit).value,
            kind=edit.kind,
            name=self._text(self._hider.step_name(step, edit.name)),
            fields={self._text(name): self._field(field) for name, field in fields},
            fieldsLeftOut=len(others),
            beforeUnknown=self._prose(edit.unread),
            lost=edit.lost,
        )

    def _field(self, field: View) -> View:
        if "diff" in field:
            return {"diff": self._lines(field["diff"])}
        return {side: self._value(value) for side, value in field.items()}

    def _diff(self, diff: PinnedDiff) -> View:
        return _present(
            service=self._name(diff.service_id),
            base=diff.base,
            version=diff.version,
            lines=self._lines(self._hidden.diff(diff)),
            warning=_BINARY_CODE.search(diff.text) and "Fastly prints some of this code as binary, so it is not shown.",
        )

    def _lines(self, lines: list[str]) -> list[str]:
        shown, others = self._split(lines, LINES)
        note = [f"@ {len(others):,} more lines are left out"] if others else []
        return [*map(self._text, shown), *note]

    def _value(self, value: JsonValue) -> JsonValue:
        if isinstance(value, list):
            items, others = self._split(value, FIELDS)
            return [*map(self._value, items), *([f"[{len(others):,} more are left out]"] if others else [])]
        if isinstance(value, dict):
            members, rest = self._split(list(value.items()), FIELDS)
            note: View = {"...": f"[{len(rest):,} more are left out]"} if rest else {}
            return {self._text(name): self._value(item) for name, item in members} | note
        return self._text(value) if isinstance(value, str) else value

    def _name(self, text: str) -> str:
        return self._text(self._hider.name(text))

    def _prose(self, text: str) -> str:
        return text and self._text(self._hider.prose(text))

    def _text(self, text: str) -> str:
        """Cuts between words, since part of a token has no shape, and part of a wrapper can't be opened."""
        if self._size is None or len(text) <= self._size * CHARS:
            return text
        self.is_whole = False
        end = self._size * CHARS
        last_word = _LAST_WORD.match(text[:end][::-1])
        end -= last_word.end() if last_word else 0
        return f"{text[:end]}[{len(text) - end:,} more characters are left out]"

    def _split(self, items: Sequence[_Item], weight: int = 1) -> tuple[Sequence[_Item], Sequence[_Item]]:
        """Those to show, and those to count."""
        limit = len(items) if self._size is None else self._size * weight
        self.is_whole = self.is_whole and len(items) <= limit
        return items[:limit], items[limit:]


def _made(step: Step, hider: Hider) -> View:
    """The ids and credentials that Fastly gave."""
    if step.state is not StepState.DONE or not isinstance(step.reply, dict):
        return {}
    data = step.reply.get("data")
    record = data if isinstance(data, dict) else step.reply
    is_new = any(edit.before is None and edit.after is not None for edit in step.edits) or step.operation == RAW_NAME
    names = [*(["id"] if is_new else []), *credential_fields.ISSUED.get(step.operation.partition(".")[0], ())]
    return {name: hider.value(step, None, name, record[name]) for name in names if record.get(name)}


def _importance(step: Step) -> tuple[bool, int, int]:
    return step.state in (StepState.FAILED, StepState.UNKNOWN), severity(step.effect), -step.index


def _by_effect(steps: Sequence[Step]) -> dict[str, int]:
    counts = Counter(step.effect for step in steps)
    return {effect.value: counts[effect] for effect in reversed(Effect) if counts[effect]}


def _present(**members: object) -> View:
    return {name: value for name, value in members.items() if value}


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
