"""Plans the jail from the layers that this host has."""

import math
import os
import resource
from dataclasses import dataclass, replace
from pathlib import Path

from fastlymcpd.config.base import MIB
from fastlymcpd.config.hardening import Layer
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import landlock, proc, rlimit
from fastlymcpd.sandbox.jail.jail import EXIT_LANDLOCK_DENIED, EXIT_RLIMIT_DENIED, EXIT_SECCOMP_DENIED, Jail
from fastlymcpd.sandbox.jail.syscalls import compile_filter
from fastlymcpd.sandbox.node import Node

OOM_SCORE_ADJ = 1000
_MAX_FILES = 64
_MAX_THREADS = 32
_ONE_CORE = "100000 100000"


@dataclass(frozen=True, slots=True)
class Plan:
    jail: Jail
    unavailable: dict[Layer, str]  # why the host can't give a layer

    def without_denied(self, exit_code: int, reason: str) -> "Plan | None":
        """The plan less the one step that a trial child was denied, or None if it ended for another cause."""
        jail = self.jail
        allowed = [each for each in jail.rlimits if exit_code != EXIT_RLIMIT_DENIED + each[0]]
        if allowed != jail.rlimits:
            layer, jail = Layer.PRLIMIT, replace(jail, rlimits=allowed)
        elif exit_code == EXIT_LANDLOCK_DENIED and jail.landlock:
            layer, jail = Layer.LANDLOCK, replace(jail, landlock=None)
        elif exit_code == EXIT_SECCOMP_DENIED and jail.seccomp:
            layer, jail = Layer.SECCOMP, replace(jail, seccomp=None)
        else:
            return None
        return Plan(jail, self.unavailable | {layer: reason})


def plan(node: Node, settings: SandboxSettings, cgroup: Path | None) -> Plan:
    unavailable = {}
    syscall_filter = paths = None
    try:
        syscall_filter = compile_filter()
    except OSError as error:
        unavailable[Layer.SECCOMP] = f"no filter could be made: {error}"
    try:
        os.close(landlock.create_ruleset([node.path], []))
        paths = node.paths()
    except OSError as error:
        unavailable[Layer.LANDLOCK] = f"the kernel does not offer it: {error.strerror}"
    cgroup_limits = {
        "memory.max": str(settings.memory_mb * MIB),
        "memory.swap.max": "0",
        "pids.max": str(_MAX_THREADS),
        "cpu.max": _ONE_CORE,
    }
    rlimits = _rlimits(node, settings, in_cgroup=cgroup is not None)
    return Plan(Jail(syscall_filter, paths, rlimits, str(cgroup) if cgroup else None, cgroup_limits), unavailable)


def data_limit(node: Node, settings: SandboxSettings, *, in_cgroup: bool) -> int:
    # A cgroup counts pages in use and reports OOM kills reliably, so its limit should be reached before this one.
    return node.data_bytes + settings.memory_mb * MIB * (2 if in_cgroup else 1)


def _rlimits(node: Node, settings: SandboxSettings, *, in_cgroup: bool) -> list[tuple[int, int, int]]:
    data_bytes = data_limit(node, settings, in_cgroup=in_cgroup)
    # The timeout comes first unless several threads use CPU. The soft limit is below the hard one so that the child
    # gets SIGXCPU; a SIGKILL would look like an OOM kill.
    cpu_seconds = math.ceil(settings.timeout_seconds) + 5
    # The kernel runs a core handler behind a pipe even when the limit is 0. Only the value 1 stops it. The
    # supervisor has set that already, since a handler may be installed while the service runs.
    core_bytes = int(proc.cores_are_piped() or rlimit.hard_limit(resource.RLIMIT_CORE) == 1)
    wanted = [
        (resource.RLIMIT_DATA, data_bytes, data_bytes),
        (resource.RLIMIT_CPU, cpu_seconds, cpu_seconds + 2),
        (resource.RLIMIT_NOFILE, _MAX_FILES, _MAX_FILES),
        (resource.RLIMIT_FSIZE, 0, 0),
        (resource.RLIMIT_CORE, core_bytes, core_bytes),
    ]

    def clamp(limit: int, value: int) -> int:
        hard_limit = rlimit.hard_limit(limit)
        return value if hard_limit == resource.RLIM_INFINITY else min(value, hard_limit)

    return [(limit, clamp(limit, soft), clamp(limit, hard)) for limit, soft, hard in wanted]
