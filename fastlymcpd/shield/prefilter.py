"""Picks out of JSON text the few strings that could hold a secret or a wrapper, without parsing the rest."""

import functools
import heapq
import itertools
import re
from collections.abc import Callable, Iterator

from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.patterns import MIN_BARE_CHARS, SHORT_PREFIXES
from fastlymcpd.shield.scanner import WORD_MASK, Span, long_words, may_hold_secret
from fastlymcpd.shield.shapes import OPENER

# The backslash comes first: in `\\n` the second one starts no escape.
_SHORT_ESCAPES = (rb"\\", rb"\"", rb"\n", rb"\r", rb"\t", rb"\b", rb"\f")
_ESCAPED_PRINTABLE = re.compile(rb"\\(?:/|u00[2-7])")
_MASK_WITH_BACKSLASH = WORD_MASK[: ord("\\")] + b"\\" + WORD_MASK[ord("\\") + 1 :]
# Short tokens are found by their prefixes, so that Fastly's many 22-character ids need not be examined.
_MARKERS = (OPENER.encode(), *SHORT_PREFIXES)


def candidate_strings(json_text: bytes, meter: Meter) -> Iterator[Span]:
    """Yields the span of each string that needs a full scan, quotes included, in order."""
    text = json_text
    if b"\\" in text:
        # With escapes blanked, offsets still hold, every quote bounds a string, and no `n` is stuck to a token's front.
        for escape in _SHORT_ESCAPES:
            meter.step()
            text = text.replace(escape, b"  ")
        mask = text.translate(_MASK_WITH_BACKSLASH).replace(b"\\aaaaa", b" " * 6).replace(b"\\", b" ")
    else:
        mask = text.translate(WORD_MASK)

    def next_word(position: int) -> int:
        for start, end in long_words(mask, position, MIN_BARE_CHARS, meter):
            if may_hold_secret(text[start:end], meter):
                return start
        return -1

    def next_escaped_character(position: int) -> int:
        match = _ESCAPED_PRINTABLE.search(text, position)
        return match.start() if match else -1

    finders: list[Callable[[int], int]] = [next_word, next_escaped_character]
    finders += [functools.partial(text.find, marker) for marker in _MARKERS]
    hits = (_strings_with(find, text, meter) for find in finders)
    return (span for span, _ in itertools.groupby(heapq.merge(*hits)))


def _strings_with(find: Callable[[int], int], text: bytes, meter: Meter) -> Iterator[Span]:
    end = 0
    while (hit := find(end)) >= 0:
        meter.step()
        start, end = text.rfind(b'"', end, hit), text.find(b'"', hit) + 1
        if start < 0 or end == 0:
            raise ValueError("The text is not JSON.")
        yield start, end
