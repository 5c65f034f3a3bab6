"""Finds the secrets in VCL and in version diffs that can be hidden without hiding code.

The broker finds a secret by its neighbours, such as `token = "`. The VCL's author also writes those, and so could
have statements taken for a secret, and an approver would not see them. Here a secret is hidden whole only if VCL would
read it as part of a string or a comment, however its line starts, or if it is a single word.
"""

import re
from collections.abc import Iterator

from fastlymcpd.broker.secrets.config_text import secret_spans
from fastlymcpd.broker.secrets.embedded import Span

# Fastly copies these fields into the VCL that it generates.
CODE_FIELDS = frozenset({"content", "statement", "src", "dst", "regex", "substitution", "format", "hash_keys"})

_CODE_ENTRY = re.compile(rf"( *+(?:- ++)*+)(?:{'|'.join(sorted(CODE_FIELDS))}):(?: ++(.*)|$)")
_BLOCK = re.compile(r"\|[\d+-]*+")
# With no dot it is not a variable, and at this length it is not a statement's keyword.
_WORD = re.compile(r"[\w+/=~-]{8,}+|[\w+/]++=++", re.ASCII)
_LONG_WORD = re.compile(r"[A-Za-z0-9+/=]{16,}+")
# A string, a long string, or either kind of comment. Group 2 is a long string's delimiter, as in {xyz"..."xyz}.
_INERT = re.compile(r'"([^"\r]*+)"?|\{(\w*+)"(.*?)(?:"\2\}|$)|/\*(.*?)(?:\*/|$)|(?:#|//)([^\r]*+)')
_CLOSER = re.compile(r'(?=("\w*+\}|\*/))')
# A line with more secrets or closers than this is not lexed, which keeps the work linear.
_MAX_PER_LINE = 16


def spans_in_text(lines: list[str]) -> list[list[Span]]:
    """All that the broker would seal in each line, if a diff held these lines as one value. Not for VCL."""
    in_yaml = secret_spans(["content: |", *(f"  {line}" for line in lines)])[1:]
    return [[(max(start - 2, 0), end - 2) for start, end in spans] for spans in in_yaml]


def spans_in_code(lines: list[str]) -> list[list[Span]]:
    """The spans to hide in each line of some VCL."""
    return [list(_safe(line, spans, verbatim=True)) for line, spans in zip(lines, spans_in_text(lines), strict=True)]


def spans_in_diff(lines: list[str]) -> list[list[Span]]:
    """The spans to hide in each line of Fastly's diff of two versions, which is YAML with VCL in some of its values."""
    found = secret_spans(lines)
    for other_side in "+-":
        for number, verbatim in _code_lines(lines, other_side):
            found[number] = list(_safe(lines[number], found[number], verbatim=verbatim))
    return found


def _code_lines(lines: list[str], other_side: str) -> Iterator[tuple[int, bool]]:
    """The lines of one side that hold code, and whether YAML prints each as it is, with no escapes or folding."""
    column, verbatim = None, False
    for number, line in enumerate(lines):
        text = " " + line[1:] if line.startswith(("+", "-")) else line
        if line.startswith(other_side) or not text.strip():
            continue
        if column is not None and len(text) - len(text.lstrip(" ")) > column:
            yield number, verbatim
        elif entry := _CODE_ENTRY.match(text):
            column, verbatim = entry.end(1), bool(_BLOCK.fullmatch(entry[2] or ""))
            yield number, not (entry[2] or "").startswith(('"', "!"))
        else:
            column = None


def _safe(line: str, spans: list[Span], *, verbatim: bool) -> Iterator[Span]:
    readings = _readings(line) if verbatim and 0 < len(spans) <= _MAX_PER_LINE else [[]]
    for start, end in spans:
        is_inert = all(any(first <= start and end <= last for first, last in reading) for reading in readings)
        if is_inert or _WORD.fullmatch(line, start, end):
            yield start, end
        else:
            yield from (word.span() for word in _LONG_WORD.finditer(line, start, end))


def _readings(line: str) -> list[list[Span]]:
    """The insides of the line's strings and comments, for each way in which it can start.

    An earlier line, even one of another snippet, may have left a long string or a comment open.
    """
    closers = [closer.span(1) for closer in _CLOSER.finditer(line)]
    if len(closers) > _MAX_PER_LINE:
        return [[]]
    return [
        [(0, inert_end), *(found.span(found.lastindex or 0) for found in _INERT.finditer(line, code_start))]
        for inert_end, code_start in [(0, 0), *closers]
    ]
