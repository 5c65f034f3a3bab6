"""Lines from stdin and bytes to stdout, be they pipes, sockets, files or a terminal.

They stay in blocking mode, which a shell or stderr may share. No thread reads them either: it could not be cancelled.
"""

import os
import select
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio

from fastlymcpd.config.base import KIB

STDIN, STDOUT = 0, 1
READ_BYTES = 64 * KIB


async def read_lines(max_bytes: int) -> AsyncIterator[bytes | None]:
    """None stands for a line that was too long."""
    line, too_long = bytearray(), False
    while chunk := await _read():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield None if too_long or len(line) + len(end) > max_bytes else bytes(line + end)
            line, too_long = bytearray(), False
        line += rest
        if len(line) > max_bytes:
            line, too_long = bytearray(), True
    if line or too_long:
        yield None if too_long else bytes(line)


async def _read() -> bytes:
    with suppress(PermissionError):  # epoll refuses a regular file, which is always ready
        await anyio.wait_readable(STDIN)
    try:
        return os.read(STDIN, READ_BYTES)
    except OSError:
        return b""


async def write(data: bytes) -> None:
    """Raises OSError once the reader has gone."""
    unsent = memoryview(data)
    while unsent:
        if not _poll_stdout(select.POLLOUT):
            await anyio.wait_writable(STDOUT)
        unsent = unsent[os.write(STDOUT, unsent[: select.PIPE_BUF]) :]  # as much as is sure not to block


def reader_is_gone() -> bool:
    return _poll_stdout(select.POLLERR | select.POLLHUP)


def _poll_stdout(events: int) -> bool:
    poller = select.poll()
    poller.register(STDOUT, events)
    return bool(poller.poll(0))
