"""Says what each `{ENCRYPTED:` in a text begins. Input and output are read by this one rule."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from fastlymcpd.shield.fields import FIELD_WRAPPER, FieldCipher
from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.shapes import OPENER, SHAPE_WRAPPER, SYMBOL

# Code that tests for a wrapper: the opener at the very end of a string or a regular expression. It has no payload, so
# no secret is lost by letting it pass. The lookahead keeps out a wrapper in which a symbol was changed to a quote.
_MENTION = re.compile(
    re.escape(OPENER)
    + r"""(?:siv:?)?(?:\\{0,7}["'`]|/[dgimsuvy]{0,8}(?:[),;]|\.test\(|\.exec\())"""
    + rf"(?!(?:i?v)?:?{SYMBOL}{{8,}}+\}})"
)


class Kind(Enum):
    SHAPE = auto()  # Well framed, and not yet checked.
    FIELD = auto()  # Authentic.
    FOREIGN_FIELD = auto()
    MALFORMED = auto()


@dataclass(frozen=True, slots=True)
class Found:
    kind: Kind
    start: int
    end: int


def find_wrappers(text: str, fields: FieldCipher, meter: Meter) -> Iterator[Found]:
    """In order. Mere mentions are left out."""
    start = -1
    while (start := text.find(OPENER, start + 1)) >= 0:
        meter.step()
        if match := SHAPE_WRAPPER.match(text, start):
            yield Found(Kind.SHAPE, start, match.end())
        elif match := FIELD_WRAPPER.match(text, start):
            yield Found(Kind.FOREIGN_FIELD if fields.try_open(match[0]) is None else Kind.FIELD, start, match.end())
        elif not _MENTION.match(text, start):
            yield Found(Kind.MALFORMED, start, start + len(OPENER))
