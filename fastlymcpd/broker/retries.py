"""Reads are tried again when Fastly is busy, failing or unreachable. Nothing here is ever used for a write."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz

from fastlymcpd.broker.client import Response, TransportError

MAX_ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.2
# A pause that leaves less than this would turn an error that the snippet can handle into a timeout.
MIN_ATTEMPT_SECONDS = 0.5


async def read_with_retries(
    attempt: Callable[[float], Awaitable[Response]], deadline: float, clock: Callable[[], float]
) -> Response:
    """`attempt` is given the seconds left. The last attempt's response is returned, or its TransportError raised."""
    loop = asyncio.get_running_loop()

    async def paused(failures: int, at_least: float) -> bool:
        seconds = max(at_least, FIRST_PAUSE_SECONDS * 2 ** (failures - 1) * random.uniform(0.5, 1))
        if failures >= MAX_ATTEMPTS or loop.time() + seconds + MIN_ATTEMPT_SECONDS > deadline:
            return False
        await asyncio.sleep(seconds)
        return True

    attempts = 0
    while True:
        attempts += 1
        try:
            response = await attempt(deadline - loop.time())
        except TransportError as error:
            if not (error.transient and await paused(attempts, 0)):
                raise
        else:
            failed = response.status == 429 or response.status >= 500
            if not (failed and await paused(attempts, retry_after(response.headers, clock()) or 0)):
                return response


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
