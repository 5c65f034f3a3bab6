"""Finds tokens by shape, in time linear in the text.

A token never crosses a character outside the cipher's alphabet, so each long word of that alphabet is scanned alone.
"""

import bisect
import math
import re
import string
from collections import Counter
from collections.abc import Iterator

from fastlymcpd.shield import patterns
from fastlymcpd.shield.fast import ALPHABET
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.patterns import Grouped, Plain
from fastlymcpd.shield.pem import public_bodies
from fastlymcpd.shield.words import is_made_of_words

Span = tuple[int, int]

# A regular expression holds the GIL until it returns, so none is given much text at once.
WINDOW_BYTES = 8192
_WINDOW_OVERLAP_BYTES = 64

# Turns every symbol into `a` and all else into a space, so that `bytes.find` can skip to the long words.
WORD_MASK = bytes(ord("a" if chr(byte) in ALPHABET else " ") for byte in range(256))

_LONGEST_FIRST = sorted(patterns.PREFIXED, key=len, reverse=True)
_PREFIX = re.compile(b"|".join(map(re.escape, _LONGEST_FIRST)))
_PREFIXES_OF = {long: [short for short in _LONGEST_FIRST if long.startswith(short)] for long in _LONGEST_FIRST}
_CLASSES = bytes.maketrans(
    (string.digits + string.ascii_uppercase + string.ascii_lowercase + "+/-_").encode(),
    b"0" * 10 + b"A" * 26 + b"a" * 26 + b"-" * 4,
)


def holds_secret(text: str) -> bool:
    """For short strings, such as a name on its way to the audit trail. Very long hostile text raises BudgetError."""
    return len(text) >= patterns.MIN_TOKEN_CHARS and bool(find_secrets(text, Meter()))


def find_secrets(text: str, meter: Meter) -> list[Span]:
    """Where the tokens are, in order. No two overlap."""
    data = text.encode("ascii", "replace")  # One byte for each character, so offsets hold.
    public = list(public_bodies(data, meter))
    spans: list[Span] = []
    for offset, word_end in long_words(data.translate(WORD_MASK), 0, patterns.MIN_TOKEN_CHARS, meter):
        word = data[offset:word_end]
        # A token with a prefix is no accident, so it is hidden even inside a public PEM block.
        bare = [span for span in _bare_tokens(word, meter) if not _is_inside(public, offset + span[0])]
        spans += [
            (offset + start, offset + end) for start, end in _without_overlaps(bare, _prefixed_tokens(word, meter))
        ]
    return spans


def long_words(mask: bytes, position: int, min_chars: int, meter: Meter) -> Iterator[Span]:
    """The words from `position` on, in text that has been through WORD_MASK."""
    while (start := mask.find(b"a" * min_chars, position)) >= 0:
        meter.step()
        position = mask.find(b" ", start)
        if position < 0:
            position = len(mask)
        yield start, position


def may_hold_secret(word: bytes, meter: Meter) -> bool:
    """A cheap test with no false negatives."""
    return len(word) > WINDOW_BYTES or _PREFIX.search(word) is not None or any(_bare_tokens(word, meter))


def _is_inside(spans: list[Span], position: int) -> bool:
    index = bisect.bisect_right(spans, position, key=lambda span: span[0])
    return index > 0 and position < spans[index - 1][1]


def _without_overlaps(bare: list[Span], prefixed: Iterator[Span]) -> Iterator[Span]:
    # At one start, the longer prefix wins and then the longer match; a bare token has the shortest prefix of all.
    best = dict(sorted(bare))
    best.update(prefixed)
    taken = 0
    for start in sorted(best):
        if start >= taken:
            taken = best[start]
            yield start, taken


def _matches(pattern: re.Pattern[bytes], word: bytes, meter: Meter) -> Iterator[re.Match[bytes]]:
    """Yields every match, including those that overlap."""
    for position in range(0, len(word), WINDOW_BYTES):
        window_end = position + WINDOW_BYTES
        if position:
            meter.step()
        while (match := pattern.search(word, position, window_end + _WINDOW_OVERLAP_BYTES)) is not None:
            if match.start() >= window_end:
                break
            meter.step()
            yield match
            position = match.start() + 1


def _prefixed_tokens(word: bytes, meter: Meter) -> Iterator[Span]:
    return (span for span in _PrefixScan(word, meter).tokens() if not patterns.PREFIXED_NAME.fullmatch(word, *span))


def _bare_tokens(word: bytes, meter: Meter) -> Iterator[Span]:
    for pattern in patterns.BARE:
        for match in _matches(pattern, word, meter):
            if _looks_random(match[0]) and not is_made_of_words(match[0]):
                yield match.span()


def _looks_random(word: bytes) -> bool:
    if len(set(word.translate(_CLASSES))) < patterns.MIN_BARE_CLASSES:
        return False
    # Shannon entropy, raised to a power so that it compares exactly, in integers.
    repeats = math.prod(count**count for count in Counter(word).values())
    return bool(len(word) ** len(word) >= repeats << patterns.MIN_BARE_ENTROPY_BITS * len(word))


class _PrefixScan:
    """Works from right to left, so that a token can end where the next one begins."""

    def __init__(self, word: bytes, meter: Meter) -> None:
        self._word = word
        self._meter = meter
        # The first and last place where a body may stop for each token found: the dashes before it, and its start.
        self._stops: list[Span] = []
        # The last run measured for each alphabet. Without it, a word of repeated prefixes takes quadratic time.
        self._runs: dict[re.Pattern[bytes], Span] = {}

    def tokens(self) -> Iterator[Span]:
        found = [(match.start(), _PREFIXES_OF[match[0]]) for match in _matches(_PREFIX, self._word, self._meter)]
        while found:
            start, prefixes = found.pop()
            self._meter.step()
            for prefix in prefixes:
                if (end := self._end(patterns.PREFIXED[prefix], start + len(prefix))) is not None:
                    previous = found[-1][0] if found else 0
                    self._stops.append((previous + len(self._word[previous:start].rstrip(b"-_")), start))
                    yield start, end
                    break

    def _end(self, body: Plain | Grouped, start: int) -> int | None:
        return self._plain_end(body, start) if isinstance(body, Plain) else self._grouped_end(body, start)

    def _plain_end(self, body: Plain, start: int) -> int | None:
        reach = self._reach(body.run, start)
        furthest = reach if body.max_chars is None else min(reach, start + body.max_chars)
        if furthest < start + body.min_chars:
            return None
        return next(self._stops_within(start + body.min_chars, furthest), reach if reach == furthest else None)

    def _grouped_end(self, body: Grouped, start: int) -> int | None:
        def is_valid(end: int) -> bool:
            chars = end - start - self._word.count(b"-", start, end)
            return chars >= body.min_chars and body.shape.fullmatch(self._word, start, end) is not None

        match = body.shape.match(self._word, start)
        if match is None:
            return None
        reach = match.end()
        may_end_at_reach = is_valid(reach) and not (body.not_before and body.not_before.match(self._word, reach))
        return next(filter(is_valid, self._stops_within(start, reach)), reach if may_end_at_reach else None)

    def _reach(self, run: re.Pattern[bytes], start: int) -> int:
        known_start, known_end = self._runs.get(run, (len(self._word), len(self._word)))
        match = run.match(self._word, start, known_start if start <= known_start else len(self._word))
        end = match.end() if match else start
        self._runs[run] = (start, known_end if end == known_start else end)
        return self._runs[run][1]

    def _stops_within(self, nearest: int, furthest: int) -> Iterator[int]:
        """Yields the positions in this range where a body may end because another token follows, last first."""
        for index in range(bisect.bisect_left(self._stops, -furthest, key=lambda stop: -stop[0]), len(self._stops)):
            first, last = self._stops[index]
            if last < nearest:
                return
            yield from range(min(last, furthest), max(first, nearest) - 1, -1)
