"""How `ps` and `cancel` reach the listeners. Each has a Unix socket under the state directory, until it exits.

A request is one line of JSON, and the answer is an array of jobs. The supervisor has no part in it.
"""

import asyncio
import errno
import logging
import os
import re
import secrets
import socket
import stat
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, TypeAdapter

from fastlymcpd.config.base import MIB
from fastlymcpd.incident.jobs import CANCEL_SECONDS, Jobs, JobView
from fastlymcpd.linux.fsuid import as_owner
from fastlymcpd.linux.sockets import remove_if_stale

DIRECTORY = "listeners"
ANSWER_SECONDS = CANCEL_SECONDS + 7
_MAX_LINE_BYTES = 16 * MIB
_MAX_SOCKETS = 256
_SOCKET_NAME = re.compile(r"(?P<pid>[0-9]{1,10})-[0-9a-f]{8}")
_VIEWS = TypeAdapter(list[JobView])

log = logging.getLogger(__name__)


class JobRequest(BaseModel, frozen=True):
    action: Literal["list", "cancel"] = "list"
    ids: list[str] | None = None  # None for all
    why: str = ""


@dataclass(slots=True)
class Answers:
    jobs: list[JobView] = field(default_factory=list)
    listeners: int = 0  # that answered
    problems: list[str] = field(default_factory=list)


@asynccontextmanager
async def serve_jobs(state: Path | None, jobs: Jobs) -> AsyncIterator[None]:
    """With no usable state directory it only warns."""
    name = f"{os.getpid()}-{secrets.token_hex(4)}"
    with socket.socket(socket.AF_UNIX) as sock:
        try:
            if state is None:
                raise OSError(errno.ENOENT, "it is not set")
            as_owner(state, partial(_listen, sock, state, name))
        except OSError as error:
            log.warning("the state directory can't be used (%s), so ps and cancel can't reach this listener", error)
            state = None
        if state is None:
            yield
            return
        try:
            with closing(await asyncio.start_unix_server(partial(_answer, jobs), sock=sock, limit=_MAX_LINE_BYTES)):
                yield
        finally:
            with suppress(OSError):
                as_owner(state, (state / DIRECTORY / name).unlink)


def _listen(sock: socket.socket, state: Path, name: str) -> None:
    for directory in (state, state / DIRECTORY):
        directory.mkdir(0o700, parents=True, exist_ok=True)
    with _short_path(state / DIRECTORY, os.O_DIRECTORY) as directory:
        for other in directory.iterdir():
            if _SOCKET_NAME.fullmatch(other.name):
                remove_if_stale(other)
        # Under its own name, it would look stale until it listens.
        unready = directory / f".{name}"
        os.fchmod(sock.fileno(), 0o600)
        sock.bind(str(unready))
        sock.listen()
        unready.rename(directory / name)


async def _answer(jobs: Jobs, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with closing(writer), suppress(OSError, ValueError):
        request = JobRequest.model_validate_json(await asyncio.wait_for(reader.readline(), ANSWER_SECONDS))
        views = await jobs.cancel(request.ids, request.why) if request.action == "cancel" else jobs.views()
        writer.write(_VIEWS.dump_json(views) + b"\n")


async def ask_listeners(state: Path, request: JobRequest) -> Answers:
    """Raises OSError if the directory can't be read."""
    answers = Answers()

    async def ask(path: Path, pid: str) -> None:
        try:
            jobs = await asyncio.wait_for(_ask(path, request), ANSWER_SECONDS)
            answers.jobs += jobs
            answers.listeners += 1
        except (FileNotFoundError, ConnectionRefusedError):
            pass  # it has exited
        except (OSError, ValueError) as error:
            how = "gave an answer that can't be read" if isinstance(error, ValueError) else "did not answer"
            answers.problems.append(f"The listener with process id {pid} {how}.")

    with ExitStack() as stack:
        try:
            directory = stack.enter_context(_short_path(state / DIRECTORY, os.O_DIRECTORY))
        except FileNotFoundError:
            return answers
        names = [found for path in directory.iterdir() if (found := _SOCKET_NAME.fullmatch(path.name))]
        if len(names) > _MAX_SOCKETS:
            raise OSError(f"{state / DIRECTORY} has over {_MAX_SOCKETS} sockets. Restart the service.")
        await asyncio.gather(*(ask(directory / found[0], found["pid"]) for found in names))
    answers.jobs.sort(key=lambda job: -job.seconds)
    return answers


async def _ask(path: Path, request: JobRequest) -> list[JobView]:
    # Whoever owns the directory must not be able to aim root's connection at another program's socket.
    with _short_path(path) as pinned:
        found = pinned.stat()
        if not stat.S_ISSOCK(found.st_mode) or found.st_uid != path.parent.stat().st_uid:
            raise FileNotFoundError
        reader, writer = await asyncio.open_unix_connection(str(pinned), limit=_MAX_LINE_BYTES)
    with closing(writer):
        writer.write(request.model_dump_json().encode() + b"\n")
        if not (line := await reader.readline()):
            raise ConnectionResetError
        return _VIEWS.validate_json(line)


@contextmanager
def _short_path(path: Path, flags: int = 0) -> Iterator[Path]:
    """A name for the file itself, never for what it links to, that fits in the 108 bytes of a socket's address."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW | flags)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)
