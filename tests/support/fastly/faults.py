"""What a script can do in place of the usual answer. Each action has `async act(exchange)`, as Reply has."""

import asyncio
import math
import random
import threading
import time
from dataclasses import dataclass

from .routing import rate_limit_headers
from .wire import Reply

ALWAYS = math.inf
POLL_SECONDS = 0.005


class Stall:
    """Holds a request until `release()`, or for `seconds`; then acts as `then` does, or else answers as usual.

    With `applied`, the request takes effect first and only its answer is held.
    """

    def __init__(self, seconds=math.inf, *, applied=False, then=None):
        self._seconds, self._applied, self._then = seconds, applied, then
        self._released = threading.Event()

    def release(self):
        self._released.set()

    async def act(self, exchange):
        if self._applied:
            exchange.apply()
        end = time.monotonic() + self._seconds
        while not self._released.is_set() and time.monotonic() < end:
            await asyncio.sleep(POLL_SECONDS)
        return await (self._then or exchange.apply()).act(exchange)


@dataclass(frozen=True)
class Reset:
    """Resets the connection with no answer; with `applied`, after the request has taken effect."""

    applied: bool = False

    async def act(self, exchange):
        if self.applied:
            exchange.apply()
        return exchange.reset()


@dataclass(frozen=True)
class Truncate:
    """Promises the whole of `reply`, or else of the usual answer, sends half of its body, and hangs up."""

    reply: Reply | None = None

    async def act(self, exchange):
        return await exchange.send_half(self.reply or exchange.apply())


def redirect(location, status=307):
    return Reply(status, None, {"Location": location})


def rate_limited(retry_after=None):
    headers = rate_limit_headers(0) | {"Retry-After": None if retry_after is None else str(retry_after)}
    return Reply(429, {"msg": "You have exceeded your hourly rate limit"}, headers)


class Mix:
    """Meets a share `rate` of requests with a fault picked at random. The seed fixes the sequence of picks."""

    def __init__(self, seed, rate=0.2, faults=None):
        self._random, self._rate = random.Random(seed), rate
        self._faults = faults or [
            Stall(0.3),
            Stall(0.3, applied=True),
            Reset(),
            Reset(applied=True),
            Truncate(),
            redirect("/redirected"),
            rate_limited(),
            Reply(500, {"msg": "Internal server error"}),
            Reply(502, "<html><body>Bad Gateway</body></html>", {"Content-Type": "text/html"}),
            Reply(503),
        ]

    async def act(self, exchange):
        action = self._random.choice(self._faults) if self._random.random() < self._rate else exchange.apply()
        return await action.act(exchange)
