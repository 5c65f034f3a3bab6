"""Reads a point in time as people give one: an age, or a date and time."""

import re
from datetime import UTC, datetime, timedelta

MOMENT_FORMS = "an age such as 30m, 1h or 7d, or a time such as 2026-01-31T09:00"

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def parse_moment(text: str) -> datetime | None:
    """A time with no zone is in UTC."""
    try:
        if age := re.fullmatch(r"([0-9]+)([smhdw])", text):
            return datetime.now(UTC) - timedelta(seconds=int(age[1]) * _UNIT_SECONDS[age[2]])
        moment = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
