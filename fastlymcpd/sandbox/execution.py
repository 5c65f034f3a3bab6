"""Runs one snippet in one child: sends the code, answers its calls, and works out how it ended."""

import asyncio
import itertools
import re
import signal
from collections.abc import Awaitable, Callable
from functools import partial

from fastlymcpd.config.base import MIB
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.resources.share import Share
from fastlymcpd.resources.workers import WorkerError
from fastlymcpd.sandbox import protocol
from fastlymcpd.sandbox.child import Child, Exit
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.sandbox.outcome import Ending, Outcome, Returned, Stopped, Threw
from fastlymcpd.sandbox.protocol import (
    CallFrame,
    Console,
    Error,
    Failure,
    ProtocolError,
    Reply,
    ReserveFrame,
    Result,
    Setup,
)
from fastlymcpd.sandbox.window import CallWindow

MAX_CONSOLE_BYTES = 4 * MIB
_FRAMES_PER_YIELD = 64  # Yield to the event loop this often, so that a child's output can't starve it.
_EXIT_SECONDS = 5
_STDERR_CHARACTERS = 2000
_ALLOCATION_FAILURE = re.compile(r"out of memory|allocation failed|bad_alloc|invalid size error|Fatal .*OOM", re.I)
_CRASH_SIGNALS = frozenset({signal.SIGSEGV, signal.SIGBUS, signal.SIGTRAP, signal.SIGILL, signal.SIGABRT})
_OOM_HINT = "Work on less data at a time: page, filter, and keep only the fields that you need."
_CPU_HINT = (
    "Look for an endless loop, or compute less. `timeout_seconds` gives no more CPU time; "
    "the server's operator can raise sandbox.timeout_seconds."
)

CallHandler = Callable[[str, str, bytes], Awaitable[Reply | Failure]]
"""Takes a call's class, method and options (JSON), all as the child wrote them."""


class SnippetRun:
    def __init__(
        self, child: Child, settings: SandboxSettings, setup: Setup, console: ConsoleLog, share: Share
    ) -> None:
        self._child = child
        self._settings = settings
        self._setup = setup
        self._console = console
        self._share = share
        self._window = CallWindow(share.requests, setup.call_bytes)
        self._calls: set[asyncio.Task[None]] = set()
        self._ending: asyncio.Future[Ending] = asyncio.get_running_loop().create_future()

    async def run(self, code: str, answer: CallHandler, deadline: Deadline, inputs: str = "") -> Ending:
        """Whatever happens, cancellation included, the child is killed and its open calls are cancelled."""
        self._child.write(protocol.run_frame(code, inputs, limits=self._setup.results, seconds=deadline.remaining))
        self._start(self._read_until_ended(answer))
        deadline.passed.add_done_callback(lambda _: self._time_out(deadline.seconds))
        try:
            return await self._ending
        finally:
            deadline.close()
            for task in self._calls:
                task.cancel()
            self._window.close()
            self._child.close()

    def _start(self, work: Awaitable[None]) -> asyncio.Task[None]:
        def finished(task: asyncio.Task[None]) -> None:
            self._calls.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._ending.done():
                self._ending.set_exception(error)

        task = asyncio.ensure_future(work)
        self._calls.add(task)
        task.add_done_callback(finished)
        return task

    def _end(self, ending: Ending) -> None:
        if not self._ending.done():
            self._ending.set_result(ending)

    def _time_out(self, seconds: float) -> None:
        message = f"Execution timed out after {seconds:g} s."
        self._end(Stopped(Outcome.TIMEOUT, message, "Look for an endless loop, or split the work over several calls."))

    async def _read_until_ended(self, answer: CallHandler) -> None:
        try:
            self._end(await self._read_frames(answer))
        except (EOFError, protocol.TruncatedFrame) as error:
            self._end(await self._explain_exit(truncated_frame=isinstance(error, ProtocolError)))
        except ProtocolError as error:
            self._end(_invalid_output(str(error)))
        except WorkerError as error:
            self._end(Stopped(Outcome.CRASHED, f"The snippet ran, but its result could not be checked: {error}."))

    async def _read_frames(self, answer: CallHandler) -> Ending:
        for count in itertools.count(1):
            head, body = await protocol.read_frame(self._child.stdout, self._setup, self._window.room)
            match head:
                case CallFrame():
                    self._start_call(head, body, answer)
                    del body  # or it would outlive its place in the budget
                case ReserveFrame():
                    self._start(self._reserve(head.size))
                case Console():
                    self._console.add(head)
                    if self._console.written_bytes > MAX_CONSOLE_BYTES:
                        message = f"Output too large: stopped after {MAX_CONSOLE_BYTES // MIB} MiB of console output."
                        return Stopped(Outcome.OUTPUT_TOO_LARGE, message, "Log less, and return a summary.")
                case Result() if body or head.preview is not None:
                    if body:
                        await self._share.run(len(body), partial(protocol.check_json, body))
                    return Returned(head, body)
                case Error():
                    return Threw(head)
                case _:
                    break
            if count % _FRAMES_PER_YIELD == 0:
                await asyncio.sleep(0)
        raise ProtocolError("a frame out of turn")

    async def _reserve(self, size: int) -> None:
        try:
            await self._window.reserve(size)
        except ProtocolError as error:
            self._end(_invalid_output(str(error)))
        else:
            await self._child.send(protocol.proceed_frame(), b"")

    def _start_call(self, call: CallFrame, options: bytes, answer: CallHandler) -> None:
        counted = self._window.admit(len(options))

        async def handle(options: bytes) -> None:
            reply = await answer(call.api_class, call.method, options)
            del options
            counted.close()
            start, body = protocol.answer_frame(call.id, reply)
            with self._share.replies.hold(len(start) + len(body)):
                await self._child.send(start, body)

        # A task that is cancelled before it has begun runs none of its code.
        self._start(handle(options)).add_done_callback(lambda _: counted.close())

    async def _explain_exit(self, *, truncated_frame: bool) -> Stopped:
        try:
            how = await asyncio.wait_for(self._child.wait(), _EXIT_SECONDS)
        except TimeoutError:
            return _invalid_output("the end of its output before any result")
        if truncated_frame and how.code >= 0:
            return _invalid_output("half a frame")
        return _classify_exit(how, self._child.stderr(), self._settings)


def _invalid_output(what: str) -> Stopped:
    return Stopped(Outcome.CRASHED, f"Subprocess wrote invalid output ({what}) and was stopped.")


def _classify_exit(how: Exit, stderr: str, settings: SandboxSettings) -> Stopped:
    """Why a child exited without being told to. Its signal and cgroup events are trusted over its stderr."""
    if how.violation:
        return Stopped(Outcome.SANDBOX_VIOLATION, "Subprocess was killed for a system call that the sandbox forbids.")
    if how.code == -signal.SIGXCPU:
        message = f"Execution used more than its {settings.timeout_seconds:g} s of CPU time."
        return Stopped(Outcome.CPU_LIMIT, message, _CPU_HINT)
    # Node does not report every failed allocation as one: it can be a segfault, or a failed check in V8.
    allocation_crash = -how.code in _CRASH_SIGNALS and (how.peak_memory_bytes or 0) > settings.memory_mb * MIB // 2
    if how.oom_killed or allocation_crash or _ALLOCATION_FAILURE.search(stderr):
        message = f"Execution ran out of memory ({settings.memory_mb} MiB, of which {settings.heap_mb} MiB of heap)."
        hint = f"{_OOM_HINT} The server's operator can raise sandbox.memory_mb and sandbox.heap_mb."
        return Stopped(Outcome.OOM, message, hint)
    if how.code == -signal.SIGKILL and not how.note:
        return Stopped(
            Outcome.OOM, "Execution was killed from outside, likely as the host is out of memory.", _OOM_HINT
        )
    # Whole lines only, so that no secret is cut in two.
    shown = stderr if len(stderr) <= _STDERR_CHARACTERS else stderr[:_STDERR_CHARACTERS].rpartition("\n")[0]
    return Stopped(Outcome.CRASHED, f"Subprocess ended with no result ({how}). {shown}".strip())
