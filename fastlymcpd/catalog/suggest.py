"""Suggests the closest valid name for a misspelt one."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

MIN_SIMILARITY = 0.6
MAX_WORD_CHARS = 100


def fold(name: str) -> str:
    """What is left of a name when case and punctuation are ignored: `filter[in_use]` is `filterInUse`."""
    return re.sub(r"[^a-z0-9]", "", name[:MAX_WORD_CHARS].lower())


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    by_folded: dict[str, str] = {}
    for candidate in candidates:
        by_folded.setdefault(fold(candidate), candidate)
    close = get_close_matches(fold(word), by_folded, n=1, cutoff=MIN_SIMILARITY)
    return by_folded[close[0]] if close else None
