"""Signals, for the commands that run in the foreground."""

import asyncio
import signal
from collections.abc import Callable, Coroutine

from fastlymcpd.linux import hangup


class Signals:
    """The first SIGTERM or SIGINT asks for a stop and the second insists. SIGHUP never ends the process."""

    def __init__(self) -> None:
        self.stop = asyncio.Event()
        self.stop_now = asyncio.Event()
        self.on_hangup: Callable[[], None] = lambda: None
        loop = asyncio.get_running_loop()
        # Not add_signal_handler: closing the loop would make the signal fatal again.
        hangup.handle(lambda: loop.is_closed() or loop.call_soon_threadsafe(self.on_hangup))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, lambda: (self.stop_now if self.stop.is_set() else self.stop).set())


async def run_until(event: asyncio.Event, work: Coroutine[object, object, None]) -> None:
    """Runs `work` to its end, or cancels it when the event is set."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait([working, waiting], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        waiting.cancel()
        await asyncio.wait([working, waiting])
    if not working.cancelled():
        working.result()
