"""The sinks that write JSON lines: a stream and a file."""

import errno
import fcntl
import os
import select
import stat
from contextlib import suppress
from pathlib import Path

from fastlymcpd.audit.record import Record, to_json

FILE_MODE = 0o600


class StreamSink:
    """Writes to a descriptor, unbuffered: a blocked write would hold a buffer's lock and stall the event loop."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._mid_line = False

    def write(self, record: Record) -> None:
        rest = b"\n" * self._mid_line + to_json(record).encode() + b"\n"
        while rest:
            try:
                count = os.write(self._descriptor, rest)
            except BlockingIOError:
                poller = select.poll()
                poller.register(self._descriptor, select.POLLOUT)
                poller.poll()
                continue
            except OSError:
                if rest == b"\n":
                    return  # The record is whole, and the next one will end its line.
                raise
            self._mid_line = not rest[:count].endswith(b"\n")
            rest = rest[count:]

    def reopen(self) -> None:
        """A stream has no name to open again."""

    def close(self) -> None:
        os.close(self._descriptor)


class FileSink(StreamSink):
    """Appends to whichever regular file has this name now. Two listeners share it during a reload."""

    def __init__(self, path: Path, mode: int = FILE_MODE) -> None:
        super().__init__(_open_with_mode(path, mode))
        self._path = path
        self._mode = mode

    def write(self, record: Record) -> None:
        self._follow_rotation()
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        try:
            # Check the file itself: another process may have left a partial line.
            size = os.fstat(self._descriptor).st_size
            self._mid_line = size > 0 and os.pread(self._descriptor, 1, size - 1) not in (b"\n", b"")
            super().write(record)
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)

    def reopen(self) -> None:
        previous, self._descriptor = self._descriptor, _open_with_mode(self._path, self._mode)
        os.close(previous)

    def _follow_rotation(self) -> None:
        held = os.fstat(self._descriptor)
        with suppress(OSError):
            if os.path.samestat(self._path.stat(), held):
                return
        try:
            self.reopen()
        except OSError:
            # Writes to a renamed file are still kept, but writes to a deleted one are lost.
            if held.st_nlink == 0:
                raise


def _open_with_mode(path: Path, wanted_mode: int) -> int:
    # O_NOFOLLOW: whoever can write the directory must not be able to aim root's appends and chmod at another file.
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, FILE_MODE)
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        if stat.S_IMODE(mode) != wanted_mode:
            os.fchmod(descriptor, wanted_mode)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
