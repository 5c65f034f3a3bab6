"""Bounds a job's work, and keeps a job on a thread from starving the event loop."""

import time
from concurrent.futures import CancelledError

from fastlymcpd.shield.errors import BudgetError

MAX_STEPS = 500_000
SLICE_SECONDS = 0.0005
REST_SECONDS = 0.00001


class Meter:
    """A step is one long word, token prefix, wrapper or window of text: a few microseconds of work."""

    def __init__(self) -> None:
        self._steps_left = MAX_STEPS

    def step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise BudgetError("The text holds too much that looks like secrets to be checked.")


class PacedMeter(Meter):
    """Left alone, a busy thread keeps the GIL for 5 ms after each of the loop's system calls. This hands it back."""

    def __init__(self) -> None:
        super().__init__()
        self._slice_end = 0.0
        self.cancelled = False

    def step(self) -> None:
        super().step()
        if time.monotonic() > self._slice_end:
            if self.cancelled:
                raise CancelledError
            time.sleep(REST_SECONDS)
            self._slice_end = time.monotonic() + SLICE_SECONDS
