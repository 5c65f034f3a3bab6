"""The summary of a change: a few plain lines that a model copies into `apply`, and a person reads in a client's prompt.

Other people's text appears only between single quotes, and never holds a quote, a control character or anything that
looks like one. So it can't pass for the server's words, even when the copy moves white space about.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from fastlymcpd.broker.request.call import RAW_NAME
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.files import without_file_values
from fastlymcpd.changes.hiding import MASK, Hider
from fastlymcpd.changes.line_diff import changed_sections, count_changes, diff_lines
from fastlymcpd.changes.model import Activation, Change, Edit, Step, StepState
from fastlymcpd.changes.records.values import canonical
from fastlymcpd.changes.steps import (
    Action,
    action_of,
    changed_fields,
    request_path,
    request_values,
    severity,
    with_resets,
)
from fastlymcpd.shield.shapes import OPENER

MAX_LINES = 6  # besides those of irreversible steps, which are all named
MAX_CLAUSES = 4
MAX_NAMES = 3
MAX_FIELDS = 3  # with their values
MAX_FIELD_NAMES = 6  # of the other fields, and of a diff's sections
MAX_QUOTED_CHARS = 60

# Printable ASCII but for quotes, the backslash and angle brackets; and the letters of the commonest scripts that run
# from left to right.
_UNSAFE = re.compile(
    r"[^ !#-&(-;=?-\[\]-_a-~\u00c0-\u0148\u014a-\u017f\u0391-\u03c9\u0400-\u045f"
    r"\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fff\uac00-\ud7a3]"
)
_WRAPPER = re.compile(re.escape(OPENER.lower()) + r"[\w:+/.-]*+\}?")
_FIELD_NAME = re.compile(r"[a-z][a-z0-9_.]{0,31}")
_NUMBER = re.compile(r"-?[0-9]{1,12}|true|false")
_ENVIRONMENTS = {"production": "", "staging": " in staging"}
_VERBS = {Action.CREATE: "add", Action.UPDATE: "change", Action.DELETE: "delete", Action.SET: "set"}
_PREPOSITIONS = {Action.CREATE: "to", Action.DELETE: "from"}
# These say where traffic goes and whether it is let through, so they are the last fields to be left out.
_FIRST_FIELDS = ("address", "hostname", "ssl_check_cert", "use_ssl", "negated", "action", "enabled", "scope", "role")
_CHECKS_OFF_IN_DIFF = re.compile(r"^\+[ -]+(?:ssl|tls)_check_cert: '?(?:false|0)'?$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class _Clause:
    text: str
    alike: str  # without version numbers, which differ across a fleet
    steps: Sequence[Step]

    @property
    def severity(self) -> int:
        return max(severity(step.effect) for step in self.steps)


@dataclass(frozen=True, slots=True)
class _Line:
    """Services, or else the account, with what is done to each of them."""

    service_ids: list[str | None]
    clauses: list[_Clause]
    steps: list[Step]


def summarize(change: Change) -> str:
    """It depends on the change alone, and holds no secret."""
    return _Summary(change).text()


class _Summary:
    def __init__(self, change: Change) -> None:
        self._change = without_file_values(change)
        self._real_steps = change.steps
        self._hider = Hider(change, None)
        self._name_counts = Counter(service.name for service in change.services.values())

    def text(self) -> str:
        change = self._change
        steps = [step for step in change.steps if step.state is not StepState.FAILED]
        irreversible = self._lines([step for step in steps if step.effect is Effect.IRREVERSIBLE])
        others = self._lines([step for step in steps if step.effect is not Effect.IRREVERSIBLE])
        lines = [f"IRREVERSIBLE: {self._line(line, None, None)}" for line in irreversible]
        lines += [self._line(line, MAX_NAMES, MAX_CLAUSES) for line in others[:MAX_LINES]]
        if rest := others[MAX_LINES:]:
            subjects = self._subjects([each for line in rest for each in line.service_ids], MAX_NAMES)
            lines.append(f"Not listed: {_tally([step for line in rest for step in line.steps])} on {subjects}.")
        if unchecked := self._without_certificate_checks():
            lines.append(
                f"WARNING: this turns off TLS or its certificate checks on {self._subjects(unchecked, MAX_NAMES)}."
            )
        if lasting := sum(bool(step.no_undo) for step in steps):
            lines.append(f"WARNING: undo can't reverse {counted(lasting, 'live write')}.")
        if refused := len(change.steps) - len(steps):
            lines.append(f"Fastly refused {counted(refused, 'write')}.")
        lines = lines or ["No writes."]
        if change.undoes:
            left = len({each.step for each in change.not_reversed})
            lines.append(f"This undoes {change.undoes}{f', except for {left:,} of its steps' if left else ''}.")
        return "\n".join(lines)

    def _without_certificate_checks(self) -> list[str | None]:
        """It has a line of its own, since the field could be among those that a short summary leaves out."""
        steps = [step for step in self._real_steps if step.state is not StepState.FAILED]
        found = [step.service_id for step in steps if any(map(_weakens_tls, step.edits))]
        found += [diff.service_id for diff in self._change.diffs if _CHECKS_OFF_IN_DIFF.search(diff.text)]
        return list(dict.fromkeys(found))

    def _lines(self, steps: list[Step]) -> list[_Line]:
        by_service: dict[str | None, list[Step]] = defaultdict(list)
        for step in steps:
            by_service[step.service_id].append(step)
        lines: dict[tuple[object, ...], _Line] = {}
        for service_id, own in by_service.items():
            clauses = sorted(self._clauses(service_id, own), key=lambda clause: -clause.severity)
            key = (service_id is None, *(clause.alike for clause in clauses))
            line = lines.setdefault(key, _Line([], clauses, []))
            line.service_ids.append(service_id)
            line.steps.extend(own)
        return sorted(lines.values(), key=lambda line: -line.clauses[0].severity)

    def _line(self, line: _Line, max_names: int | None, max_clauses: int | None) -> str:
        shown = line.clauses[:max_clauses]
        texts = [clause.alike if len(line.service_ids) > 1 else clause.text for clause in shown]
        if rest := line.clauses[len(shown) :]:
            texts.append(f"and {_tally([step for clause in rest for step in clause.steps])} not listed")
        each = ", each" if len(line.service_ids) > 1 else ""
        return f"{self._subjects(line.service_ids, max_names)}{each}: {'; '.join(texts)}."

    def _subjects(self, service_ids: list[str | None], max_names: int | None) -> str:
        names = [self._service(each) for each in service_ids if each is not None]
        services = [f"{len(names):,} services ({_listed(names, max_names)})"] if len(names) > 1 else names
        return " and ".join([*services, *(["the account"] if None in service_ids else [])])

    def _service(self, service_id: str) -> str:
        state, by_id = self._change.services.get(service_id), self._quote(service_id)
        if state is None or not state.name:
            return f"service {by_id}"
        name = self._quote(state.name)
        is_clear = self._name_counts[state.name] == 1 and name == f"'{state.name}'"
        return name if is_clear else f"{name} (id {by_id})"

    def _clauses(self, service_id: str | None, steps: list[Step]) -> Iterable[_Clause]:
        drafts: dict[int, list[Step]] = defaultdict(list)
        direct = []
        for step in steps:
            version = step.new_version.number if step.new_version else step.version
            if step.effect is Effect.DRAFT and version is not None:
                drafts[version].append(step)
            elif not step.activation:
                direct.append(step)
        activated: set[int] = set()
        for step in steps:
            if activation := step.activation:
                history = _history(drafts, step.version, step.index) if activation.after is not None else []
                activated.update(each.index for each in history)
                yield self._activation(step, activation, history)
        for effect in reversed(Effect):
            for text, own in self._writes([step for step in direct if step.effect is effect]):
                text = f"in a draft, {text}" if effect is Effect.DRAFT else text
                yield _Clause(text, text, own)
        for version, own in drafts.items():
            if own[-1].index in activated:
                continue
            text, alike = self._version(service_id, version, own, "draft version")
            start = "leave as a draft" if own[0].new_version else "edit"
            yield _Clause(f"{start} {text}", f"{start} {alike}", own)

    def _activation(self, step: Step, activation: Activation, history: list[Step]) -> _Clause:
        place = _ENVIRONMENTS.get(activation.environment)
        place = f" in {self._quote(activation.environment)}" if place is None else place
        if activation.after is None:
            end = f"{place}, so that none is active"
            return _Clause(f"DEACTIVATE version {step.version}{end}", f"DEACTIVATE its version{end}", [step])
        text, alike = self._version(step.service_id, step.version or activation.after, history, "version")
        return _Clause(f"activate{place} {text}", f"activate{place} {alike}", [step, *history])

    def _version(self, service_id: str | None, number: int, history: list[Step], noun: str) -> tuple[str, str]:
        """Where a version comes from and what is done in it: with version numbers, and without."""
        made = history[0].new_version if history else None
        source = made.source if made else number
        state = self._change.services.get(service_id or "")
        if source is None:
            text = alike = "a new, empty version"
        elif made:
            is_active = state and source == state.active
            text, alike = f"a copy of version {source}", f"a copy of {'its active' if is_active else 'another'} version"
        else:
            text, alike = f"{noun} {number}", f"an existing {noun}"
        for diff in self._change.diffs:
            if (diff.service_id, diff.version) == (service_id, source):
                lines = _line_counts(diff.text.split("\n"))
                if sections := changed_sections(diff.text.split("\n")):
                    lines += f", in {_listed(sections, MAX_FIELD_NAMES)}"
                text, alike = f"{text} (against version {diff.base}: {lines})", f"{alike} ({lines})"
                break
        writes = self._writes([step for step in history if not step.new_version])
        texts = [text for text, _ in writes[:MAX_CLAUSES]]
        if rest := writes[MAX_CLAUSES:]:
            texts.append(f"{counted(sum(len(steps) for _, steps in rest), 'more write')} not listed")
        edits = f", and in it {', '.join(texts)}" if texts else ""
        return text + edits, alike + edits

    def _writes(self, steps: list[Step]) -> list[tuple[str, list[Step]]]:
        """A phrase for each kind of write among steps of one effect, with the steps that it covers."""
        edits: dict[tuple[Action, str, str], list[tuple[Step, Edit]]] = defaultdict(list)
        requests: dict[str, list[Step]] = defaultdict(list)
        for step in steps:
            container = self._container(step)
            for edit in step.edits:
                edits[action_of(edit), edit.kind, container].append((step, edit))
            if not step.edits:
                requests[step.operation].append(step)
        limit = None if steps and steps[0].effect is Effect.IRREVERSIBLE else MAX_NAMES
        phrases = [
            (
                self._edits(action, kind, pairs, limit) + (place and f" {_PREPOSITIONS.get(action, 'in')} {place}"),
                list({step.index: step for step, _ in pairs}.values()),
            )
            for (action, kind, place), pairs in edits.items()
        ]
        return phrases + [(self._requests(own, limit), own) for own in requests.values()]

    def _container(self, step: Step) -> str:
        container = step.container
        if container is None:
            return ""
        name = self._quote(container.name) if container.name else f"with id {self._quote(container.id)}"
        return f"{container.kind} {name}"

    def _edits(self, action: Action, kind: str, pairs: list[tuple[Step, Edit]], limit: int | None) -> str:
        has_fields = action is not Action.DELETE and len(pairs) <= MAX_NAMES
        names = [
            (
                self._quote(self._hider.step_name(step, edit.name)),
                self._fields(step, with_resets(edit)) if has_fields else "",
            )
            for step, edit in pairs[:limit]
        ]
        if len(pairs) > 1:
            listed = _listed([name + fields for name, fields in names], limit, len(pairs))
            return f"{_VERBS[action]} {counted(len(pairs), kind)} ({listed})"
        (step, edit), (name, fields) = pairs[0], names[0]
        # The line has named its service already.
        is_named = edit.name and not (kind == "service" and step.service_id and action is not Action.CREATE)
        return f"{_VERBS[action]} {f'{kind} {name}' if is_named else f'the {kind}'}{fields}"

    def _fields(self, step: Step, edit: Edit) -> str:
        names = sorted(changed_fields(edit), key=lambda name: name not in _FIRST_FIELDS)
        if edit.before is None:
            in_name = {edit.name, *edit.name.split("/")}
            after = edit.after or {}
            names = [name for name in names if name not in ("name", "ip", "subnet") or str(after[name]) not in in_name]
            if not names:
                return ""
        texts = [self._field(step, edit, name) for name in names[:MAX_FIELDS]]
        if rest := names[MAX_FIELDS:]:
            labels = [self._label(name) for name in rest[:MAX_FIELD_NAMES]]
            texts.append(f"also {_listed(labels, None, len(rest))}")
        return f" ({', '.join(texts) or 'no difference'})"

    def _label(self, name: str) -> str:
        return name if _FIELD_NAME.fullmatch(name) and self._hider.name(name) == name else self._quote(name)

    def _field(self, step: Step, edit: Edit, name: str) -> str:
        label = self._label(name)
        if self._hider.is_secret(step, edit, name):
            return f"new {label}, hidden"
        old, new = (edit.before or {}).get(name), (edit.after or {})[name]
        if isinstance(old, str) and isinstance(new, str) and "\n" in old and "\n" in new:
            sides = old.split("\n"), new.split("\n")
            return f"{label}: {_line_counts(diff_lines(*sides, *sides))}"
        after = self._literal(step, edit, name, new)
        if after is None:
            return f"new {label}"
        if edit.before is None:
            return f"{label} {after}"
        before = self._literal(step, edit, name, edit.before[name]) if edit.before and name in edit.before else None
        return f"{label} {before} → {after}" if before else f"{label} → {after}"

    def _literal(self, step: Step, edit: Edit, name: str, value: JsonValue) -> str | None:
        """None unless the value is short and plain enough to be shown whole."""
        if value is None:
            return "none"
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if isinstance(value, list | dict) or len(text) > MAX_QUOTED_CHARS or _UNSAFE.search(text):
            return None
        if self._hider.value(step, edit, name, text) != text:
            return None
        return text if _NUMBER.fullmatch(text) else f"'{text}'"

    def _requests(self, steps: list[Step], limit: int | None) -> str:
        """Writes of one method that edit no record."""
        method = steps[0].operation.partition(".")[2]
        if method == "purgeAll":
            return "purge everything from the cache"
        if method == "lockServiceVersion":
            return f"lock version {_listed([str(step.version) for step in steps], limit)}"
        if uploads := [upload["file"]["name"] for step in steps if (upload := step.request.get("upload"))]:
            verb, noun, names = "upload", "package", uploads
        elif method == "purgeSingleUrl":
            verb, noun, names = "purge", "URL", [request_path(step).removeprefix("/purge/") for step in steps]
        elif method in ("purgeTag", "bulkPurgeTag"):
            verb, noun, names = "purge", "key", [key for step in steps for key in _purged_keys(step)]
        else:
            verb, noun = "send", "raw request" if steps[0].operation == RAW_NAME else f"{method} request"
            names = [f"{step.request['verb']} {self._hider.step_name(step, request_path(step))}" for step in steps]
        quoted = [self._quote(name, 2 * MAX_QUOTED_CHARS) for name in names[:limit]]
        if len(names) == 1:
            return f"{verb} {noun} {quoted[0]}"
        return f"{verb} {counted(len(names), noun)} ({_listed(quoted, limit, len(names))})"

    def _quote(self, text: str, max_chars: int = MAX_QUOTED_CHARS) -> str:
        """Secrets are masked first: a token that is cut no longer has its shape."""
        shown = ""
        for char in _WRAPPER.sub(MASK, self._hider.name(text)):
            if len(shown) >= max_chars:
                return f"'{self._hider.name(shown)}'..."
            shown += f"<U+{ord(char):04X}>" if _UNSAFE.match(char) else char
        return f"'{shown}'"


def counted(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} " + re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(ss|x|ch)$", r"\1e", noun)).removesuffix("s") + "s"


def _listed(names: list[str], limit: int | None, total: int | None = None) -> str:
    shown = names[:limit]
    rest = (total or len(names)) - len(shown)
    return ", ".join(shown) + (f" and {rest:,} more" if rest else "")


def _line_counts(diff: list[str]) -> str:
    added, removed = count_changes(diff)
    return f"{counted(added, 'line')} added, {removed:,} removed"


def _weakens_tls(edit: Edit) -> bool:
    before, after = edit.before or {}, edit.after or {}
    switched_off = {name for name, value in after.items() if canonical(value) in ("0", "false")}
    was_on = {name for name, value in before.items() if canonical(value) in ("1", "true")}
    checks = switched_off & {"ssl_check_cert", "tls_check_cert"}
    return bool(checks - before.keys() or (checks | switched_off & {"use_ssl", "use_tls"}) & was_on)


def _tally(steps: list[Step]) -> str:
    effects = Counter(step.effect for step in {step.index: step for step in steps}.values())
    return ", ".join(counted(effects[effect], f"{effect} write") for effect in reversed(Effect) if effects[effect])


def _history(drafts: dict[int, list[Step]], version: int | None, before: int) -> list[Step]:
    """The steps that went into a version before a given step, back through the drafts that it was cloned from."""
    history: list[Step] = []
    while version is not None and (own := [step for step in drafts.get(version, ()) if step.index < before]):
        history = own + history
        version, before = own[0].new_version.source if own[0].new_version else None, own[0].index
    return history


def _purged_keys(step: Step) -> list[str]:
    values = {name.lower(): value for name, value in request_values(step).items()}
    in_body, in_header = values.get("surrogate_keys"), values.get("surrogate-key")
    keys = [*map(str, in_body if isinstance(in_body, list) else ()), *str(in_header or "").split()]
    in_path = request_path(step).partition("/purge/")[2]
    return [in_path] if in_path else keys
