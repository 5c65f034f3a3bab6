"""Reads the numbers in Fastly's answers."""

from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz


def retry_after(headers: Mapping[str, str], now: float) -> int | None:
    """In seconds, whether the header gives those or a date."""
    text = headers.get("retry-after", "")
    if (seconds := whole_number(text)) is not None:
        return seconds
    try:
        date = parsedate_tz(text)
        return max(0, round(mktime_tz(date) - now)) if date else None
    except (ValueError, OverflowError):
        return None


def whole_number(value: object) -> int | None:
    """Fastly writes numbers as text as often as not."""
    text = str(value)
    return int(text) if text.isascii() and text.isdecimal() and len(text) <= 15 else None
