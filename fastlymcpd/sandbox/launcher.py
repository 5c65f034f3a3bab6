"""Starts the spawner, and asks it to start and kill children."""

import asyncio
import itertools
import json
import logging
import signal
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import fastlymcpd
from fastlymcpd.linux import hangup
from fastlymcpd.sandbox.child import Child, Exit, LaunchError
from fastlymcpd.sandbox.jail.jail import Jail
from fastlymcpd.sandbox.spawner import MAX_MESSAGE_BYTES

_CLOSE_SECONDS = 5
_KILL_SECONDS = 10  # a spawner that takes longer to kill a child is stuck, and is replaced

log = logging.getLogger(__name__)


class Launcher:
    """Starts the spawner when it is first needed, and again if it has died."""

    def __init__(self, jail: Jail) -> None:
        self._jail = jail
        self._ids = itertools.count(1)
        self._spawner: _SpawnerConnection | None = None

    @property
    def spawner_is_dumpable(self) -> bool:
        return self._spawner is None or self._spawner.dumpable

    async def launch(self, argv: Sequence[str]) -> Child:
        try:
            if self._spawner is None or self._spawner.lost:
                self._spawner = _SpawnerConnection(self._jail)
            return await self._spawner.launch(next(self._ids), argv)
        except OSError as error:
            raise LaunchError(str(error)) from error

    async def close(self) -> None:
        if self._spawner:
            await self._spawner.close()


class _SpawnerConnection:
    """One spawner, and the children that it has been asked for."""

    def __init__(self, jail: Jail) -> None:
        self._loop = asyncio.get_running_loop()
        self._children: dict[int, Child] = {}
        self._outbox: deque[tuple[bytes, list[int], Child | None]] = deque()
        self._gone = asyncio.Event()
        self._closing = False
        self.dumpable = True
        self._socket, spawner_end = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with spawner_end, hangup.blocked():
            self._process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-m", "fastlymcpd.sandbox.spawner"],
                env={"PYTHONPATH": str(Path(fastlymcpd.__file__).parents[1])},
                stdin=spawner_end.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the listener, which drains
            )
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._receive)
        self._send(jail.to_json())

    @property
    def lost(self) -> bool:
        return self._gone.is_set()

    async def launch(self, child_id: int, argv: Sequence[str]) -> Child:
        if self.lost:  # A new spawner may have died already, and would never answer.
            raise LaunchError("the spawner ended as it started")
        child = self._children[child_id] = Child(kill=lambda: self._kill(child_id))
        self._send(json.dumps(["start", child_id, list(argv)]).encode(), child)
        try:
            await child.attach()
        except BaseException:
            child.close()
            raise
        return child

    async def close(self) -> None:
        self._closing = True
        if not self.lost:
            self._socket.shutdown(socket.SHUT_WR)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._gone.wait(), _CLOSE_SECONDS)
            self._end()

    def _kill(self, child_id: int) -> None:
        if child := self._children.get(child_id):
            self._send(json.dumps(["kill", child_id]).encode())
            stuck = self._loop.call_later(_KILL_SECONDS, self._end)
            child.exit.add_done_callback(lambda _: stuck.cancel())

    def _send(self, message: bytes, child: Child | None = None) -> None:
        self._outbox.append((message, child.child_fds if child else [], child))
        if len(self._outbox) == 1:
            self._flush()

    def _flush(self) -> None:
        while self._outbox and not self.lost:
            message, fds, child = self._outbox[0]
            try:
                socket.send_fds(self._socket, [message], fds)
            except BlockingIOError:
                self._loop.add_writer(self._socket, self._resume)
                return
            except OSError:
                if not self._closing:
                    self._end()
                return
            self._outbox.popleft()
            if child:
                child.close_child_fds()

    def _resume(self) -> None:
        self._loop.remove_writer(self._socket)
        self._flush()

    def _receive(self) -> None:
        try:
            message = self._socket.recv(MAX_MESSAGE_BYTES)
        except BlockingIOError:
            return
        except OSError:
            message = b""
        match json.loads(message) if message else None:
            case ["hello", dumpable]:
                self.dumpable = dumpable
            case ["started", child_id, pid]:
                self._children[child_id].started(pid)
            case ["failed", child_id, why]:
                self._children.pop(child_id).exited(Exit(code=1, note=why))
            case ["exited", child_id, code, cpu_ms, peak_memory_bytes, oom_killed]:
                self._children.pop(child_id).exited(Exit(code, cpu_ms, peak_memory_bytes, oom_killed))
            case _:
                self._end()

    def _end(self) -> None:
        if self.lost:
            return
        self._gone.set()
        self._loop.remove_reader(self._socket)
        self._loop.remove_writer(self._socket)
        self._socket.close()
        self._process.kill()
        code = self._process.wait()
        if not self._closing:
            log.warning("the spawner ended (status %s), and its children with it; starting another", code)
        while self._children:
            self._children.popitem()[1].exited(Exit(code=-signal.SIGKILL, note="the sandbox's spawner ended"))
