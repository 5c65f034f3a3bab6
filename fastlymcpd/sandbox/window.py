"""Flow control for a child's calls, which bounds the listener's memory for their options.

The listener never stops reading a child. If it did, the child would block in a write and stop taking its replies, and
the earlier calls that must finish to make room could be waiting for just that.
"""

from contextlib import ExitStack

from fastlymcpd.resources.budget import Account, Hold
from fastlymcpd.sandbox.protocol import CALL_OVERHEAD_BYTES, WINDOW_BYTES, ProtocolError

_COPIES = 2  # a call's options, and the request that is built from them


class CallWindow:
    def __init__(self, requests: Account, max_call_bytes: int) -> None:
        self._requests = requests
        self._max_call_bytes = max_call_bytes
        self._window_left = WINDOW_BYTES
        self._reservation: Hold | None = None  # for the next call
        self._granted_bytes: int | None = None

    def room(self) -> int:
        """The most that the next call's options may take. It is negative if no call may come."""
        if self._reservation is None:
            return self._window_left - CALL_OVERHEAD_BYTES
        return -1 if self._granted_bytes is None else self._granted_bytes

    async def reserve(self, size: int) -> None:
        """Waits until the next call may take `size`. Raises ProtocolError."""
        if self._reservation or size > self._max_call_bytes:
            raise ProtocolError("a reservation out of turn or over its size")
        self._reservation = self._requests.hold()
        await self._reservation.reserve(size * _COPIES + CALL_OVERHEAD_BYTES)
        self._granted_bytes = size

    def admit(self, size: int) -> ExitStack:
        """Counts a call that fitted `room`, until the result is closed."""
        counted = ExitStack()
        if self._reservation:
            counted.enter_context(self._reservation)
            self._reservation = self._granted_bytes = None
        else:
            self._move_window(-(size + CALL_OVERHEAD_BYTES))
            counted.callback(self._move_window, size + CALL_OVERHEAD_BYTES)
        return counted

    def close(self) -> None:
        if self._reservation:
            self._reservation.close()

    def _move_window(self, change: int) -> None:
        self._window_left += change
