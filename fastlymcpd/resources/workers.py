"""Runs parsing, encoding and sealing so that they never stall the event loop.

A thread would not do, since one call to `json.loads` or a regular expression holds the GIL until it ends. So a large
job is pickled to a worker process. A small one runs on the loop, with a rest after it if it was costly.
"""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakValueDictionary

import fastlymcpd
from fastlymcpd.config.base import KIB
from fastlymcpd.linux import hangup

ON_LOOP_BYTES = 64 * KIB
_COSTLY_SECONDS = 0.002

T = TypeVar("T")


class WorkerError(Exception):
    """A worker could not be started, or died during the job."""


class Workers:
    """Each process is started when it is first needed, and lives until `close`."""

    def __init__(self, count: int) -> None:
        self._loop_turns = _Turns(1)
        self._worker_turns = _Turns(count)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="worker")
        self._idle: list[_Worker] = []

    async def run(self, caller: str, size: int, job: Callable[[], T]) -> T:
        """`size` is that of the job's input. The job may get a copy of it, so it must return all that it finds.

        The loop unpickles the result, so a large one should be bytes and not many objects. Raises WorkerError.
        """
        return await (self._in_worker(caller, job) if size > ON_LOOP_BYTES else self._on_loop(caller, job))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()
        self._threads.shutdown(wait=False)

    async def _on_loop(self, caller: str, job: Callable[[], T]) -> T:
        async with self._loop_turns.turn(caller):
            started = time.thread_time()
            try:
                return job()
            finally:
                if (spent := time.thread_time() - started) > _COSTLY_SECONDS:
                    await asyncio.sleep(spent)

    async def _in_worker(self, caller: str, job: Callable[[], T]) -> T:
        async with self._worker_turns.turn(caller):
            worker = self._take()
            exchange = self._threads.submit(worker.exchange, job)
            try:
                result, error = await asyncio.wrap_future(exchange)
            except BaseException:
                worker.kill()
                exchange.add_done_callback(lambda _: worker.close())
                raise
            self._idle.append(worker)
        if error:
            raise error
        return cast(T, result)

    def _take(self) -> "_Worker":
        while self._idle:
            if (worker := self._idle.pop()).is_alive():
                return worker
            worker.close()
        try:
            return _Worker()
        except OSError as error:
            raise WorkerError(f"no worker process could be started ({error.strerror})") from None


class _Turns:
    """Each caller has one job in the queue at a time, so callers take turns however many jobs they have."""

    def __init__(self, count: int) -> None:
        self._slots = asyncio.Semaphore(count)
        self._callers: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    @asynccontextmanager
    async def turn(self, caller: str) -> AsyncIterator[None]:
        async with self._callers.setdefault(caller, asyncio.Lock()), self._slots:
            yield


class _Worker:
    def __init__(self) -> None:
        """Call it on the loop's thread: the kernel kills the process when the thread that started it ends."""
        # A socket, since another process of this user could open a pipe through /proc while the worker starts.
        ours, theirs = socket.socketpair()
        paths = [str(Path(fastlymcpd.__file__).parents[1]), *filter(os.path.isabs, sys.path)]
        with ours, theirs, hangup.blocked():
            self._process = subprocess.Popen(
                [sys.executable, "-S", "-P", "-m", "fastlymcpd.resources.worker", fastlymcpd.__version__],
                env={"PYTHONPATH": os.pathsep.join(paths)},
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,  # Ctrl-C is for the listener, which drains
            )
            self._stream = ours.makefile("rwb")

    def exchange(self, job: Callable[[], Any]) -> tuple[object, Exception | None]:
        """Blocks. Pickle moves large bytes straight to and from the socket, with no copy and without the GIL."""
        try:
            pickle.dump(job, self._stream, pickle.HIGHEST_PROTOCOL)
            self._stream.flush()
            return cast("tuple[object, Exception | None]", pickle.load(self._stream))
        except (OSError, EOFError, pickle.UnpicklingError):
            raise WorkerError("the server's worker process ended, perhaps for lack of memory") from None

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        with suppress(OSError):  # from flushing half a job
            self._stream.close()
