"""Reads are tried again when Fastly is busy, failing or unreachable. Nothing here is ever used for a write."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from fastlymcpd.broker.client import Response, TransportError
from fastlymcpd.broker.numbers import retry_after

MAX_ATTEMPTS = 4
FIRST_PAUSE_SECONDS = 0.2
# A pause that leaves less than this would turn an error that the snippet can handle into a timeout.
MIN_ATTEMPT_SECONDS = 0.5


async def read_with_retries(attempt: Callable[[float], Awaitable[Response]], deadline: float) -> Response:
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
            if not (failed and await paused(attempts, retry_after(response.headers, time.time()) or 0)):
                return response
