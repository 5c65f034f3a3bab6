"""Waiting for a condition, so that no test depends on how fast the machine is. Each returns its first true value."""

import asyncio
import time

WAIT_SECONDS = 30
POLL_SECONDS = 0.005


def wait_until(condition):
    deadline = time.monotonic() + WAIT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {WAIT_SECONDS} s"
        time.sleep(POLL_SECONDS)
    return value


async def until(condition, seconds=WAIT_SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        await asyncio.sleep(POLL_SECONDS)
    return value
