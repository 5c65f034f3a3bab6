"""Limits the work that scanning or decrypting one text may take."""

from fastlymcpd.shield.errors import BudgetError

MAX_STEPS = 500_000


class Meter:
    """A step is one long word, token prefix, wrapper or window of text: microseconds of work, or one encryption."""

    def __init__(self) -> None:
        self._steps_left = MAX_STEPS

    def step(self) -> None:
        self._steps_left -= 1
        if self._steps_left < 0:
            raise BudgetError("The text holds too much that looks like secrets to be checked.")
