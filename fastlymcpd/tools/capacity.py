"""How many executions may run and wait, from the settings and the size of the host."""

import os
from dataclasses import dataclass

import psutil

from fastlymcpd.config.base import MIB
from fastlymcpd.config.sandbox import AdmissionSettings
from fastlymcpd.linux.cgroup import Cgroup

_PER_CORE = 16  # a child spends its life waiting for Fastly
_ONE_AGENT = 8  # parallel calls
_MIN_RUNNING, _MAX_RUNNING = 2, 256
_DEFAULT_WAITING = 256


@dataclass(frozen=True, slots=True)
class Limit:
    running: int
    waiting: int


@dataclass(frozen=True, slots=True)
class Capacity:
    total: Limit
    per_customer: Limit
    per_token: Limit
    wait_seconds: float


@dataclass(frozen=True, slots=True)
class HostSize:
    cores: int
    memory_bytes: int

    @staticmethod
    def measure() -> "HostSize":
        cgroup = Cgroup.of(os.getpid())
        limit = cgroup.memory_limit_bytes() if cgroup else None
        installed = psutil.virtual_memory().total
        return HostSize(len(os.sched_getaffinity(0)), min(installed, limit or installed))


def plan_capacity(settings: AdmissionSettings, child_memory_mb: int, host: HostSize, *, shared: bool) -> Capacity:
    """With `shared`, no one customer or token can take all of it."""
    # Room for half of the children to be at their limit at once. Beyond that the OOM killer takes a child, never us.
    fits = host.memory_bytes // (child_memory_mb * MIB // 2)
    running = settings.max_executions or max(_MIN_RUNNING, min(fits, host.cores * _PER_CORE, _MAX_RUNNING))
    waiting = _DEFAULT_WAITING if settings.max_waiting is None else settings.max_waiting
    customer = token = total = Limit(running, waiting)
    if shared:
        customer = Limit(max(1, running * 3 // 4), waiting - waiting // 8)
        token = Limit(max(1, running // 4, min(_ONE_AGENT, running // 2)), max(waiting // 8, min(_ONE_AGENT, waiting)))
    return Capacity(
        total,
        Limit(settings.max_per_customer or max(customer.running, settings.max_per_token or 0), customer.waiting),
        Limit(settings.max_per_token or token.running, token.waiting),
        settings.wait_seconds,
    )
