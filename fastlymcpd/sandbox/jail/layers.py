"""Plans the jail from the layers that this host has."""

import math
import resource
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.config.base import MIB
from fastlymcpd.config.hardening import Layer
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import landlock, proc
from fastlymcpd.sandbox.jail.jail import Jail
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


def plan(node: Node, settings: SandboxSettings, cgroup: Path | None) -> Plan:
    unavailable = {}
    syscall_filter = paths = None
    try:
        syscall_filter = compile_filter()
    except OSError as error:
        unavailable[Layer.SECCOMP] = f"no filter could be made: {error}"
    try:
        landlock.abi_version()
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


def _rlimits(node: Node, settings: SandboxSettings, *, in_cgroup: bool) -> list[tuple[int, int, int]]:
    # A cgroup counts pages in use and reports OOM kills reliably, so its limit should be reached before this one.
    data_bytes = node.data_bytes + settings.memory_mb * MIB * (2 if in_cgroup else 1)
    # The timeout comes first unless several threads use CPU. The soft limit is below the hard one so that the child
    # gets SIGXCPU; a SIGKILL would look like an OOM kill.
    cpu_seconds = math.ceil(settings.timeout_seconds) + 5
    # The kernel runs a core handler behind a pipe even when the limit is 0. Only the value 1 stops it. The
    # supervisor has set that already, since a handler may be installed while the service runs.
    core_bytes = int(proc.cores_are_piped() or resource.getrlimit(resource.RLIMIT_CORE)[1] == 1)
    wanted = [
        (resource.RLIMIT_DATA, data_bytes, data_bytes),
        (resource.RLIMIT_CPU, cpu_seconds, cpu_seconds + 2),
        (resource.RLIMIT_NOFILE, _MAX_FILES, _MAX_FILES),
        (resource.RLIMIT_FSIZE, 0, 0),
        (resource.RLIMIT_CORE, core_bytes, core_bytes),
    ]

    def clamp(limit: int, value: int) -> int:
        hard_limit = resource.getrlimit(limit)[1]
        return value if hard_limit == resource.RLIM_INFINITY else min(value, hard_limit)

    return [(limit, clamp(limit, soft), clamp(limit, hard)) for limit, soft, hard in wanted]
