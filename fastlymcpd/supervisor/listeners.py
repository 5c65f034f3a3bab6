"""Starts listeners with what root left, and clears up after them."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence

from fastlymcpd.config.hardening import Layer
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux import yama
from fastlymcpd.linux.cgroup import Cgroup
from fastlymcpd.supervisor import cgroups
from fastlymcpd.supervisor.channel import Orders
from fastlymcpd.supervisor.process import ListenerProcess
from fastlymcpd.supervisor.root import Host


class Listeners:
    def __init__(self, host: Host, command: Sequence[str], environ: Mapping[str, str]) -> None:
        self._host = host
        self._command = command
        self._environ = environ
        self._numbers = itertools.count(1)
        self._spent_cgroups: list[Cgroup] = []
        self.alive: dict[int, ListenerProcess] = {}

    def start(self, settings: Settings, now: float) -> ListenerProcess:
        """Raises OSError."""
        host = self._host
        cgroup = cgroups.create(host.tree, f"listener-{next(self._numbers)}") if host.tree else None
        orders = Orders(
            settings=settings,
            credentials=host.credentials,
            http_descriptors=[each.fileno() for each in host.http_sockets],
            metrics_descriptor=host.metrics_socket.fileno() if host.metrics_socket else None,
            cgroup=cgroup.path if cgroup else None,
            # The sysctl may have changed since the start.
            host_protections=[yama.check() if each.layer is Layer.YAMA else each for each in host.protections],
        )
        try:
            if cgroup:
                cgroups.pass_controllers_down(cgroup)
            listener = ListenerProcess(self._command, orders, self._environ, now)
        except OSError:
            self._spent_cgroups += [cgroup] if cgroup else []
            raise
        self.alive[listener.pid] = listener
        return listener

    def reap(self) -> Iterator[tuple[ListenerProcess, str]]:
        """The listeners that have ended, and how. Orphans come to us, as PID 1 or subreaper, and are reaped too."""
        while pid := _next_ended():
            if listener := self.alive.pop(pid, None):
                self._spent_cgroups += [Cgroup(listener.cgroup)] if listener.cgroup else []
                yield listener, listener.reap()
            else:
                os.waitpid(pid, 0)
        self._spent_cgroups = [cgroup for cgroup in self._spent_cgroups if not cgroups.remove(cgroup)]


def _next_ended() -> int | None:
    try:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return ended.si_pid if ended else None
