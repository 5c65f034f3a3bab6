"""Line diffs as people read them: the lines that change, a little context, and a count of the rest."""

import re
from difflib import SequenceMatcher

CONTEXT_LINES = 2
# Matching takes quadratic time at worst. Past this many pairs of lines, the part that differs is shown as replaced.
MAX_LINE_PAIRS = 4_000_000

_SECTION = re.compile(r"[ +-]([a-z][a-z0-9_]{0,31}):")


def diff_lines(before: list[str], after: list[str], shown_before: list[str], shown_after: list[str]) -> list[str]:
    """Compares the real lines and prints the shown ones, so a line whose only change is hidden is still marked."""
    start, shortest = 0, min(len(before), len(after))
    while start < shortest and before[start] == after[start]:
        start += 1
    tail = 0
    while tail < shortest - start and before[-1 - tail] == after[-1 - tail]:
        tail += 1
    old, new = before[start : len(before) - tail], after[start : len(after) - tail]
    if len(old) * len(new) > MAX_LINE_PAIRS:
        blocks = [(len(old), len(new), 0)]
    else:
        blocks = [(block.a, block.b, block.size) for block in SequenceMatcher(None, old, new).get_matching_blocks()]

    lines = [f" {line}" for line in shown_after[:start]]
    old_at = new_at = start
    for old_offset, new_offset, size in blocks:
        old_match, new_match = start + old_offset, start + new_offset
        lines += [f"-{line}" for line in shown_before[old_at:old_match]]
        lines += [f"+{line}" for line in shown_after[new_at:new_match]]
        lines += [f" {line}" for line in shown_after[new_match : new_match + size]]
        old_at, new_at = old_match + size, new_match + size
    return lines + [f" {line}" for line in shown_after[new_at:]]


def condensed(lines: list[str]) -> list[str]:
    """Keeps each changed line, its neighbours, and the less indented lines that it falls under."""
    kept: set[int] = set()
    parents: list[tuple[int, int]] = []
    for number, line in enumerate(lines):
        if text := line[1:].lstrip():
            indent = len(line) - len(text)
            while parents and parents[-1][0] >= indent:
                parents.pop()
            parents.append((indent, number))
        if line.startswith(("+", "-")):
            kept.update(range(number - CONTEXT_LINES, number + CONTEXT_LINES + 1), (parent for _, parent in parents))
    result: list[str] = []
    skipped: list[str] = []
    for number, line in enumerate(lines):
        if number in kept:
            result += [*_gap(skipped), line]
            skipped = []
        else:
            skipped.append(line)
    return result + _gap(skipped)


def count_changes(lines: list[str]) -> tuple[int, int]:
    """How many lines are added, and how many removed."""
    return sum(line.startswith("+") for line in lines), sum(line.startswith("-") for line in lines)


def changed_sections(lines: list[str]) -> list[str]:
    """The top-level keys under which a diff of YAML has changes, such as `backends`."""
    sections: dict[str, None] = {}
    section = ""
    for line in lines:
        if found := _SECTION.match(line):
            section = found[1]
        if section and line.startswith(("+", "-")):
            sections[section] = None
    return list(sections)


def _gap(skipped: list[str]) -> list[str]:
    return [f"@ {len(skipped):,} unchanged lines"] if len(skipped) > 1 else skipped
