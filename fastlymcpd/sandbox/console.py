"""A snippet's console output, bounded."""

from collections import deque

from fastlymcpd.sandbox.protocol import Console

_LINE_OVERHEAD_BYTES = 26  # {"level":"log","text":""},


class ConsoleLog:
    """Keeps the first lines and the last, which say the most about a run, and counts those between."""

    def __init__(self, keep_bytes: int) -> None:
        self._head_bytes = keep_bytes * 4 // 5
        self._tail_bytes_left = keep_bytes - self._head_bytes
        self._head: list[Console] = []
        self._tail: deque[Console] = deque()
        self.written_bytes = 0
        self.dropped = 0

    def add(self, line: Console) -> None:
        self.written_bytes += _size(line)
        if self.written_bytes <= self._head_bytes:
            self._head.append(line)
            return
        self._tail.append(line)
        self._tail_bytes_left -= _size(line)
        while self._tail_bytes_left < 0 and len(self._tail) > 1:
            self._tail_bytes_left += _size(self._tail.popleft())
            self.dropped += 1

    @property
    def lines(self) -> list[Console]:
        return [*self._head, *self._tail]


def _size(line: Console) -> int:
    return len(line.text) + _LINE_OVERHEAD_BYTES
