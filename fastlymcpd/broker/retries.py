"""Reads are tried again when Fastly is busy, failing, silent or unreachable. Nothing here is used for a write."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from fastlymcpd.broker.client import Response, Stalled, TransportError
from fastlymcpd.broker.numbers import retry_after
from fastlymcpd.sandbox.deadline import Deadline

MAX_ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.2
# A read gives up this long before the deadline, so that the snippet gets an error that it can handle.
MARGIN_SECONDS = 0.5


async def read_with_retries(
    attempt: Callable[[float], Awaitable[Response]], deadline: Deadline, stall_seconds: float
) -> Response:
    """The last attempt's response is returned, or its TransportError raised.

    `attempt` is given how long Fastly may be silent. That doubles after each stall, in case the read is merely slow.
    """

    async def paused(failures: int, at_least: float, next_attempt: float = 0) -> bool:
        seconds = max(at_least, FIRST_PAUSE_SECONDS * 2 ** (failures - 1) * random.uniform(0.5, 1))
        if failures >= MAX_ATTEMPTS or seconds + next_attempt + MARGIN_SECONDS > deadline.remaining:
            return False
        await asyncio.sleep(seconds)
        return True

    attempts = 0
    patience = min(stall_seconds, deadline.seconds / 3)
    while True:
        attempts += 1
        try:
            left = max(deadline.remaining, 0.01)
            response = await attempt(min(patience, left - min(MARGIN_SECONDS, left / 10)))
        except Stalled:
            if not await paused(attempts, 0, patience):
                raise
            patience *= 2
        except TransportError as error:
            if not (error.transient and await paused(attempts, 0)):
                raise
        else:
            failed = response.status == 429 or response.status >= 500
            if not (failed and await paused(attempts, retry_after(response.headers, time.time()) or 0)):
                return response
