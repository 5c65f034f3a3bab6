"""Waiting for a condition, so that no test depends on how fast the machine is."""

import asyncio
import time


async def until(condition, seconds=30):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(0.01)
    return value
