"""The kernel's layers around a child: what they are, and the steps from a fork to a confined Node."""

import ctypes
import errno
import json
import os
import signal
import struct
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import NoReturn

from fastlymcpd.linux import landlock, libc, prctl, rlimit, seccomp
from fastlymcpd.linux.cgroup import Cgroup

OWN_PID = 0x7FED5EC0  # A placeholder for the child's pid in the filter. It is above any real pid.
# A child exits with one of these if the host denies it that step. For an rlimit, the resource's number is added.
EXIT_RLIMIT_DENIED = 100
EXIT_LANDLOCK_DENIED = 120
EXIT_SECCOMP_DENIED = 121
_EXIT_NOT_STARTED = 127
_DENIALS = (errno.EPERM, errno.EACCES, errno.ENOSYS, errno.EINVAL, errno.EOPNOTSUPP)
_ENVIRONMENT = {"TZ": "UTC", "UV_THREADPOOL_SIZE": "1"}


@dataclass(frozen=True, slots=True)
class Filter:
    program_hex: str
    execve_number: int
    exec_key: int


@dataclass(frozen=True, slots=True)
class Paths:
    readable: list[str]
    executable: list[str]


@dataclass(frozen=True, slots=True)
class Jail:
    """A layer that the host lacks is None."""

    seccomp: Filter | None
    landlock: Paths | None
    rlimits: list[tuple[int, int, int]]  # resource, soft, hard
    cgroup: str | None  # each child gets one of its own below this
    cgroup_limits: dict[str, str]

    def to_json(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @staticmethod
    def from_json(text: bytes) -> "Jail":
        fields = json.loads(text)
        fields["seccomp"] = fields["seccomp"] and Filter(**fields["seccomp"])
        fields["landlock"] = fields["landlock"] and Paths(**fields["landlock"])
        return Jail(**fields)


class Jailer:
    """Starts children. Shared set-up is done once, to keep the work after each fork small."""

    def __init__(self, jail: Jail) -> None:
        self._jail = jail
        self._ruleset: int | None = None
        self._ruleset_inodes: list[tuple[int, int] | None] = []
        self._program = bytes.fromhex(jail.seccomp.program_hex) if jail.seccomp else b""
        self._environment = _c_strings([f"{name}={value}" for name, value in _ENVIRONMENT.items()])

    def start(self, argv: Sequence[str], stdio: Sequence[int], cgroup: Cgroup | None) -> int:
        """Returns the child's pid. A child that can't be confined says why on its stderr and exits; it never runs."""
        parent = os.getpid()
        arguments = _c_strings(argv)
        if self._jail.landlock:
            self._renew_ruleset(self._jail.landlock)
        if pid := os.fork():
            return pid
        try:
            for target, fd in enumerate(stdio):
                os.dup2(fd, target)
                os.close(fd)
            prctl.set_parent_death_signal(signal.SIGKILL)
            if os.getppid() == parent:
                self._confine(cgroup)
                self._exec(arguments)
        except Exception as error:
            os.write(2, f"could not confine and start {argv[0]}: {error}\n".encode())
        finally:
            os._exit(_EXIT_NOT_STARTED)

    def _renew_ruleset(self, paths: Paths) -> None:
        """Landlock rules refer to inodes, so the ruleset is rebuilt when an upgrade replaces Node or a library."""
        inodes = [_inode(path) for path in (*paths.readable, *paths.executable)]
        if self._ruleset is None or inodes != self._ruleset_inodes:
            previous, self._ruleset = self._ruleset, landlock.create_ruleset(paths.readable, paths.executable)
            self._ruleset_inodes = inodes
            if previous is not None:
                os.close(previous)

    def _confine(self, cgroup: Cgroup | None) -> None:
        if cgroup:
            cgroup.enter()
        for limit, soft, hard in self._jail.rlimits:
            _apply(EXIT_RLIMIT_DENIED + limit, "setrlimit", rlimit.set_limit, limit, soft, hard)
        if self._ruleset is not None:
            _apply(EXIT_LANDLOCK_DENIED, "landlock_restrict_self", landlock.restrict_self, self._ruleset)
        if self._program:
            program = self._program.replace(_immediate(OWN_PID), _immediate(os.getpid()))
            _apply(EXIT_SECCOMP_DENIED, "prctl(PR_SET_SECCOMP)", seccomp.install, program)

    def _exec(self, arguments: "ctypes.Array[ctypes.c_char_p]") -> NoReturn:
        call = (arguments[0], arguments, self._environment)
        if syscall_filter := self._jail.seccomp:
            libc.call("syscall", syscall_filter.execve_number, *call, syscall_filter.exec_key)
        else:
            libc.call("execve", *call)
        raise AssertionError("execve returned")


def _apply(exit_if_denied: int, name: str, step: Callable[..., None], *arguments: object) -> None:
    try:
        step(*arguments)
    except OSError as error:
        if error.errno not in _DENIALS:
            raise
        os.write(2, f"the host denies {name}: {error.strerror}\n".encode())
        os._exit(exit_if_denied)


def _inode(path: str) -> tuple[int, int] | None:
    try:
        found = os.stat(path)  # noqa: PTH116 - several times for every child, and pathlib would triple the cost
    except OSError:
        return None
    return found.st_dev, found.st_ino


def _c_strings(strings: Sequence[str]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * (len(strings) + 1))(*map(os.fsencode, strings), None)


def _immediate(value: int) -> bytes:
    return struct.pack("=I", value)
