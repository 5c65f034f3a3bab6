"""One child process, as the listener sees it: three pipes and its exit status."""

import asyncio
import io
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass

_STDERR_BYTES = 64 * 1024
_READ_BUFFER_BYTES = 256 * 1024
_WRITE_BYTES = 128 * 1024


class LaunchError(Exception):
    """No child could be started. That is the sandbox's failure, not a snippet's."""


@dataclass(frozen=True, slots=True)
class Exit:
    code: int  # negative for a signal
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None
    oom_killed: bool = False  # from its cgroup's memory.events
    note: str = ""  # set when the sandbox, not the snippet, caused the exit

    @property
    def violation(self) -> bool:
        """Whether seccomp killed it."""
        return self.code == -signal.SIGSYS

    def __str__(self) -> str:
        if self.code >= 0:
            return self.note or f"exit code {self.code}"
        return self.note or f"signal {-self.code}, {signal.strsignal(-self.code)}"


class _Stdin(asyncio.BaseProtocol):
    def __init__(self) -> None:
        self.has_room = asyncio.Event()
        self.has_room.set()

    def pause_writing(self) -> None:
        self.has_room.clear()

    def resume_writing(self) -> None:
        self.has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.has_room.set()


class Child:
    def __init__(self, kill: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._kill = kill
        self._closed = False
        self._started = asyncio.Event()
        self._writer: asyncio.WriteTransport | None = None
        self._flow = _Stdin()
        self._sending = asyncio.Lock()
        self._reader: asyncio.ReadTransport | None = None
        self.pid = 0
        self.exit: asyncio.Future[Exit] = self._loop.create_future()
        self.stdout = asyncio.StreamReader(limit=_READ_BUFFER_BYTES)
        # File objects, so that those already made are closed if the descriptors run out halfway.
        stdin, self._stdin = _pipe()
        self._stdout, stdout = _pipe()
        self._stderr, stderr = _pipe()
        self._child_ends = (stdin, stdout, stderr)
        os.set_blocking(self._stderr.fileno(), False)

    @property
    def child_fds(self) -> list[int]:
        return [end.fileno() for end in self._child_ends]

    def close_child_fds(self) -> None:
        for end in self._child_ends:
            end.close()

    def started(self, pid: int) -> None:
        self.pid = pid
        self._started.set()

    def exited(self, how: Exit) -> None:
        self.close_child_fds()
        self._started.set()
        self.exit.set_result(how)

    async def attach(self) -> None:
        """Connects the pipes to the loop, and waits for the fork."""
        self._writer, _ = await self._loop.connect_write_pipe(lambda: self._flow, self._stdin)
        protocol = asyncio.StreamReaderProtocol(self.stdout)
        self._reader, _ = await self._loop.connect_read_pipe(lambda: protocol, self._stdout)
        await self._started.wait()

    def write(self, data: bytes | memoryview) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(data)

    async def send(self, start: bytes, body: bytes) -> None:
        """Writes one frame as fast as the child reads it. If this is cancelled, the child must be closed."""
        async with self._sending:
            await self._flow.has_room.wait()
            self.write(start + body[:_WRITE_BYTES])
            for offset in range(_WRITE_BYTES, len(body), _WRITE_BYTES):
                await self._flow.has_room.wait()
                self.write(memoryview(body)[offset : offset + _WRITE_BYTES])

    async def wait(self) -> Exit:
        return await asyncio.shield(self.exit)

    def stderr(self) -> str:
        """Call this only after it has exited. Until then nothing reads the pipe, so a child that fills it blocks."""
        return (self._stderr.read(_STDERR_BYTES) or b"").decode(errors="replace")

    def close(self) -> None:
        """Kills it if it still runs. `exit` resolves once the spawner has reaped it."""
        if self._closed:
            return
        self._closed = True
        self._kill()
        self._stderr.close()
        if self._writer is None:
            self._stdin.close()
        elif not self._writer.is_closing():
            self._writer.abort()
        (self._reader or self._stdout).close()


def _pipe() -> tuple[io.FileIO, io.FileIO]:
    read_end, write_end = os.pipe()
    return io.FileIO(read_end, "r"), io.FileIO(write_end, "w")
