"""Token buckets, one for each key, in a bounded table."""

import math
from collections import OrderedDict
from collections.abc import Callable, Hashable

MAX_KEYS = 50_000
MAX_RETRY_SECONDS = 60

Clock = Callable[[], float]


class Buckets:
    """A bucket starts full and refills steadily. A full table forgets the key that was seen longest ago."""

    def __init__(self, *, burst: float, per_second: float, clock: Clock, max_keys: int = MAX_KEYS) -> None:
        self._burst = burst
        self._per_second = per_second
        self._clock = clock
        self._max_keys = max_keys
        self._levels: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def wait_seconds(self, key: Hashable) -> int:
        """How long until the bucket has a unit; 0 if it has one now."""
        missing = 1 - self._level(key)
        return 0 if missing <= 0 else min(math.ceil(missing / self._per_second), MAX_RETRY_SECONDS)

    def spend(self, key: Hashable) -> None:
        self._levels[key] = (max(self._level(key) - 1, 0), self._clock())
        if len(self._levels) > self._max_keys:
            self._levels.popitem(last=False)

    def _level(self, key: Hashable) -> float:
        if key not in self._levels:
            return self._burst
        self._levels.move_to_end(key)
        level, since = self._levels[key]
        return min(level + (self._clock() - since) * self._per_second, self._burst)


def take(*draws: tuple[Buckets, Hashable]) -> int:
    """Spends a unit of each bucket and returns 0, or spends nothing and returns the seconds to wait."""
    wait_seconds = max(buckets.wait_seconds(key) for buckets, key in draws)
    if not wait_seconds:
        for buckets, key in draws:
            buckets.spend(key)
    return wait_seconds
