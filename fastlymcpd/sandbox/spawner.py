"""The spawner: a small, single-threaded process that forks, confines and reaps children, and never sees a token.

Its stdin is a SOCK_SEQPACKET socket to the listener. The first message is the Jail; then each is one JSON array:

    to it:    ["start", id, argv] with the child's stdin, stdout and stderr attached;  ["kill", id]
    from it:  ["hello", dumpable];  ["started", id, pid];  ["failed", id, why]
              ["exited", id, code, cpu_ms, peak_memory_bytes, oom_killed]

When the socket closes, it kills every child and exits. If it is killed, the kernel kills them.
"""

import json
import os
import select
import signal
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.linux import hangup, prctl
from fastlymcpd.linux.cgroup import Cgroup
from fastlymcpd.sandbox.jail.jail import Jail, Jailer

MAX_MESSAGE_BYTES = 128 * 1024
_CGROUP_RETRY_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class _Child:
    id: int
    cgroup: Cgroup | None


class _Spawner:
    def __init__(self, listener: socket.socket, jail: Jail) -> None:
        self._listener = listener
        self._jail = jail
        self._jailer = Jailer(jail)
        self._children: dict[int, _Child] = {}
        self._cgroups = Cgroup(Path(jail.cgroup)) if jail.cgroup else None
        self._cgroups_to_remove = self._cgroups.children() if self._cgroups else []  # a killed spawner leaves some

    def run(self) -> None:
        signals, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        hangup.ignore()
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # whatever started the listener may have blocked some
        signal.signal(signal.SIGSYS, signal.SIG_DFL)  # or ignored this one, which a child's filter may rely on
        self._send("hello", prctl.is_dumpable())
        while True:
            self._remove_cgroups()
            timeout = _CGROUP_RETRY_SECONDS if self._cgroups_to_remove else None
            readable, _, _ = select.select([self._listener.fileno(), signals], [], [], timeout)
            if signals in readable:
                os.read(signals, 4096)
                self._reap(os.WNOHANG)
            if self._listener.fileno() in readable and not self._handle_request():
                break
        for pid in self._children:
            os.kill(pid, signal.SIGKILL)
        self._reap(0)
        self._remove_cgroups()

    def _handle_request(self) -> bool:
        try:
            message, fds, _, _ = socket.recv_fds(self._listener, MAX_MESSAGE_BYTES, 3)
        except ConnectionError:
            return False
        match json.loads(message) if message else None:
            case ["start", child_id, argv]:
                self._start(child_id, argv, fds)
            case ["kill", child_id]:
                for pid in (pid for pid, child in self._children.items() if child.id == child_id):
                    os.kill(pid, signal.SIGKILL)
            case _:
                return False
        return True

    def _start(self, child_id: int, argv: list[str], stdio: list[int]) -> None:
        cgroup = None
        try:
            if len(stdio) != 3:
                raise OSError("the spawner is out of file descriptors")
            if self._cgroups:
                cgroup = self._cgroups.create(f"execution-{child_id}")
                for file, value in self._jail.cgroup_limits.items():
                    if cgroup.has(file):  # the trial reports which limits were applied
                        cgroup.write(file, value)
            pid = self._jailer.start(argv, stdio, cgroup)
        except OSError as error:
            self._cgroups_to_remove += [cgroup] if cgroup else []
            self._send("failed", child_id, str(error))
        else:
            self._children[pid] = _Child(child_id, cgroup)
            self._send("started", child_id, pid)
        finally:
            for fd in stdio:
                os.close(fd)

    def _reap(self, options: int) -> None:
        while self._children:
            pid, status, usage = os.wait4(-1, options)
            if not pid:
                return
            child = self._children.pop(pid)
            oom_killed = False
            if child.cgroup:
                with suppress(OSError):
                    oom_killed = child.cgroup.oom_kills() > 0
                self._cgroups_to_remove.append(child.cgroup)
            cpu_ms = round((usage.ru_utime + usage.ru_stime) * 1000)
            self._send("exited", child.id, os.waitstatus_to_exitcode(status), cpu_ms, usage.ru_maxrss << 10, oom_killed)

    def _remove_cgroups(self) -> None:
        self._cgroups_to_remove = [cgroup for cgroup in self._cgroups_to_remove if not cgroup.destroy()]

    def _send(self, *message: object) -> None:
        with suppress(ConnectionError):  # the next read finds the listener gone
            self._listener.send(json.dumps(message).encode())


def main() -> None:
    # Children inherit this: if a core handler runs despite their limit, it gets none of their memory.
    with suppress(OSError):
        Path("/proc/self/coredump_filter").write_text("0")
    # They inherit this too. Where transparent huge pages are always on, as on Debian, each child would grow by 2 MB.
    with suppress(OSError):
        prctl.disable_huge_pages()
    prctl.set_dumpable(False)
    prctl.set_parent_death_signal(signal.SIGKILL)  # even if we are stopped, and so can't see the socket close
    listener = socket.socket(fileno=0)
    if jail := listener.recv(MAX_MESSAGE_BYTES):
        spawner = _Spawner(listener, Jail.from_json(jail))
        prctl.drop_capabilities()
        spawner.run()


if __name__ == "__main__":
    main()
