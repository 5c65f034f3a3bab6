"""Renders the view of a change for a terminal, grouped by service, with `+`, `-` and `~`.

The view holds other people's text, and may come from another machine, so every line is escaped as it is printed.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from fastlymcpd.changes.summary import counted
from fastlymcpd.changes.view import View


class Style(Enum):
    """The values are SGR codes."""

    PLAIN = ""
    BOLD = "1"
    FAINT = "2"
    RED = "31"
    GREEN = "32"
    YELLOW = "33"
    ALARM = "1;7;31"


class Line(NamedTuple):
    text: str
    style: Style = Style.PLAIN
    depth: int = 0


BLANK = Line("")

_ACTIONS = {"create": "+", "update": "~", "set": "~", "delete": "-"}
_MARK_STYLES = {"+": Style.GREEN, "-": Style.RED, "~": Style.YELLOW, "@": Style.FAINT}
_STATES = {
    "pending": "not sent",
    "sending": "sent, no answer yet",
    "done": "done",
    "failed": "FAILED",
    "unknown": "UNKNOWN: it may have been carried out",
}
_BAD_STATUSES = ("failed", "interrupted", "stale", "rejected", "expired")
_NOT_ASCII_TEXT = re.compile(r"[^ -~]")
_BLANK_LETTERS = "\u115f\u1160\u2800\u3164\uffa0"


def render(lines: Iterable[Line], *, colour: bool) -> str:
    def printed(line: Line) -> str:
        text = visible(line.text)
        styled = f"\x1b[{line.style.value}m{text}\x1b[0m" if colour and line.style.value else text
        return f"{'  ' * line.depth}{styled}\n"

    return "".join(map(printed, lines))


def visible(text: str) -> str:
    """Escapes whatever could drive a terminal, break the line, reorder it or not show at all."""

    def escaped(found: re.Match[str]) -> str:
        char = found[0]
        is_mark = unicodedata.category(char) in ("Mn", "Me") or char in _BLANK_LETTERS
        is_plain = char.isprintable() and not is_mark and unicodedata.bidirectional(char) not in ("R", "AL", "AN")
        return char if is_plain else ascii(char)[1:-1]

    return _NOT_ASCII_TEXT.sub(escaped, text)


def change_lines(view: View) -> Iterator[Line]:
    yield from _heading(view)
    yield from _services(view, view["steps"], view.get("diffs", ()))
    yield from remark_lines(view)
    yield BLANK
    for line in view["summary"].split("\n"):
        yield Line(line, Style.ALARM if line.startswith(("IRREVERSIBLE", "WARNING")) else Style.BOLD)
    if effects := view.get("effects"):
        yield Line(f"{counted(sum(effects.values()), 'write')}: {_counts(effects)}.")


def outcome_lines(view: View) -> Iterator[Line]:
    """After an apply, for someone who has just seen the plan: the steps are repeated only where there is news."""
    is_partial = view["status"] != "applied" and "progress" in view
    yield from _services(view, [step for step in view["steps"] if is_partial or "made" in step], ())
    yield from _problems(view)
    yield BLANK
    done = view.get("progress", {}).get("done", 0)
    total = counted(sum(view.get("effects", {}).values()), "write")
    yield Line(f"{_status(view)}. Done: {done:,} of {total}.", _status_style(view))


def list_lines(views: Sequence[View]) -> Iterator[Line]:
    rows = [("CHANGE", "CREATED", "STATUS", "BY")]
    rows += [(view["change"], view["created"], view["status"], visible(view["plannedBy"])) for view in views]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *cells = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    yield Line(heading, Style.FAINT)
    for text, view in zip(cells, views, strict=True):
        yield Line(text, Style.BOLD)
        yield from (Line(line, depth=1) for line in view.get("summary", "").split("\n") if line)


def quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _heading(view: View) -> Iterator[Line]:
    yield Line(_status(view), _status_style(view))
    first = "executed" if view.get("origin") == "execute" else "planned"
    roles = ((first, "plannedBy"), ("approved", "approvedBy"), ("rejected", "rejectedBy"), ("applied", "appliedBy"))
    people = ", ".join(f"{role} by {view[key]}" for role, key in roles if key in view)
    yield Line(f"{view['created']}, {people}", Style.FAINT)
    if "reason" in view:
        yield Line(f"Reason: {quoted(view['reason'])}")
    for file in view.get("files", ()):
        details = f" ({file['size']:,} bytes, SHA-256 {file['sha256']})" if "sha256" in file else ""
        yield Line(f"Input file: {quoted(file['name'])}{details}")


def _status(view: View) -> str:
    is_approved = view["status"] == "planned" and "approvedBy" in view
    return f"Change {view['change']}: {'approved' if is_approved else view['status'].replace('_', ' ')}"


def _status_style(view: View) -> Style:
    return Style.RED if view["status"] in _BAD_STATUSES else Style.BOLD


def _services(view: View, steps: Iterable[View], diffs: Iterable[View]) -> Iterator[Line]:
    groups: dict[str | None, list[Line]] = {}
    for step in steps:
        groups.setdefault(step.get("service"), []).extend(_step(step))
    for diff in diffs:
        groups.setdefault(diff["service"], []).extend(_diff(diff))
    for service_id, lines in groups.items():
        name = view.get("services", {}).get(service_id)
        title = f"service {quoted(name)} ({service_id})" if name else f"service {quoted(service_id)}"
        yield from (BLANK, Line(title if service_id else "account", Style.BOLD), *lines)


def _step(step: View) -> Iterator[Line]:
    is_irreversible = step["effect"] == "irreversible"
    notes = ["IRREVERSIBLE" if is_irreversible else step["effect"]]
    if "edits" in step and "version" in step:
        notes[0] += f", version {step['version']}"
    if "state" in step:
        notes.append(_STATES[step["state"]])
    container = step.get("container", {})
    place = f" in {container['kind']} {quoted(container['name'])}" if "name" in container else ""
    if "path" in step and not place:
        yield Line(f"At {quoted(step['path'])}:", Style.FAINT, 1)
    for line in _what(step):
        style = Style.ALARM if is_irreversible else line.style
        yield Line(f"{line.text}{place}  [{'; '.join(notes)}]", style, 1) if line.depth == 1 else line
    if left_out := step.get("editsLeftOut"):
        yield Line(f"Left out: {_counts(left_out)}.", Style.FAINT, 3)
    if options := step.get("options"):
        yield Line(f"Sent with {quoted(options)}", depth=3)
    if "noUndo" in step:
        yield Line(f"It can't be undone. {step['noUndo']}", Style.RED, 3)
    for name, value in step.get("made", {}).items():
        yield Line(f"Fastly gave {name}: {quoted(value)}", Style.BOLD, 3)
    if "error" in step:
        yield Line(f"Error in step {step['step']}: {quoted(step['error'])}", Style.RED, 3)


def _what(step: View) -> Iterator[Line]:
    if made := step.get("newVersion"):
        source = f"a copy of version {made['copyOf']}" if "copyOf" in made else "empty"
        yield _marked("+", f"version {made['number']}, {source}", 1)
    if activation := step.get("activation"):
        before, after = (activation[side] or "none" for side in ("before", "after"))
        mark = "~" if activation["after"] else "-"
        yield _marked(mark, f"active version in {activation['environment']}: {before} → {after}", 1)
    if request := step.get("request"):
        mark = "-" if request["verb"] == "DELETE" else "~"
        yield _marked(mark, f"{step['operation']}: {request['verb']} {quoted(request['path'])}", 1)
        yield from (
            Line(f"{_label(name)}: {quoted(value)}", depth=3) for name, value in request.get("values", {}).items()
        )
    for edit in step.get("edits", ()):
        yield from _edit(edit)


def _edit(edit: View) -> Iterator[Line]:
    mark = _ACTIONS[edit["action"]]
    yield _marked(mark, f"{edit['kind']} {quoted(edit['name'])}" if "name" in edit else edit["kind"], 1)
    for name, field in edit.get("fields", {}).items():
        if "diff" in field:
            yield _marked(mark, f"{_label(name)}:", 3)
            yield from (_diff_line(line, 4) for line in field["diff"])
        else:
            values = [quoted(field[side]) for side in ("before", "after") if side in field]
            note = f" ({field['note']})" if "note" in field else ""
            yield _marked(mark, f"{_label(name)}: {' → '.join(values)}{note}", 3)
    if "fieldsLeftOut" in edit:
        yield Line(f"Left out: {counted(edit['fieldsLeftOut'], 'field')}.", Style.FAINT, 3)
    if "beforeUnknown" in edit:
        yield Line(f"What it was before is not known: {edit['beforeUnknown']}", Style.FAINT, 3)
    if "lost" in edit:
        yield Line(f"It can't be restored: {edit['lost']}", Style.RED, 3)


def _diff(diff: View) -> Iterator[Line]:
    yield _marked("~", f"version {diff['version']} against version {diff['base']}, as Fastly compares them:", 1)
    yield from (_diff_line(line, 3) for line in diff.get("lines", ()))
    if "warning" in diff:
        yield Line(f"! {diff['warning']}", Style.ALARM, 3)


def remark_lines(view: View) -> Iterator[Line]:
    if left_out := view.get("stepsLeftOut"):
        yield from (BLANK, Line(f"Steps left out: {_counts(left_out)}.", Style.YELLOW))
    if not_reversed := view.get("notReversed"):
        yield from (BLANK, Line("Not reversed", Style.YELLOW))
        yield from (Line(f"! {each['what']}: {each['reason']}", depth=1) for each in not_reversed)
    yield from _problems(view)


def _problems(view: View) -> Iterator[Line]:
    if problems := view.get("problems"):
        yield from (BLANK, Line("Problems", Style.RED))
        yield from (Line(f"! {problem}", depth=1) for problem in problems)


def _diff_line(line: str, depth: int) -> Line:
    text = line[2:] if line.startswith("@ ") else line[1:].expandtabs(4)
    return Line(f"| {line[:1]} {text}".rstrip(" "), _MARK_STYLES.get(line[:1], Style.PLAIN), depth)


def _marked(mark: str, text: str, depth: int) -> Line:
    return Line(f"{mark} {text}", _MARK_STYLES[mark], depth)


def _label(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else quoted(name)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())
