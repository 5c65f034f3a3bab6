"""A snippet's console output, bounded."""

from collections import deque

from fastlymcpd.sandbox.protocol import Console

_LINE_OVERHEAD_BYTES = 26  # {"level":"log","text":""},


class ConsoleLog:
    """Keeps the first lines and the last, which say the most about a run, and counts those between."""

    def __init__(self, keep_bytes: int) -> None:
        self._first_room = keep_bytes * 4 // 5
        self._last_room = keep_bytes - self._first_room
        self._first: list[Console] = []
        self._last: deque[Console] = deque()
        self.written_bytes = 0
        self.dropped = 0

    def add(self, line: Console) -> None:
        self.written_bytes += _size(line)
        if self.written_bytes <= self._first_room:
            self._first.append(line)
            return
        self._last.append(line)
        self._last_room -= _size(line)
        while self._last_room < 0 and len(self._last) > 1:
            self._last_room += _size(self._last.popleft())
            self.dropped += 1

    @property
    def lines(self) -> list[Console]:
        return [*self._first, *self._last]


def _size(line: Console) -> int:
    return len(line.text) + _LINE_OVERHEAD_BYTES
