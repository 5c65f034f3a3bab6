"""How many executions may run and wait, and how much their messages may hold, by the settings and the host."""

import logging
import os
from dataclasses import dataclass

import psutil

from fastlymcpd.config.base import MIB
from fastlymcpd.config.sandbox import AdmissionSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux.cgroup import Cgroup

_PER_CORE = 16  # a child mostly waits for Fastly
_ONE_AGENT = 8  # the tool calls that one agent makes in parallel
_MIN_RUNNING, _MAX_RUNNING = 2, 256
_DEFAULT_WAITING = 256
_MAX_BUDGET_BYTES = 256 * MIB
_HOST_MEMORY_PER_BUDGET = 16
_MIN_WORKERS, _MAX_WORKERS = 2, 4  # with two, one caller's long job never holds up another's
_FILES_PER_CHILD = 3
_OTHER_FILES = 64

log = logging.getLogger(__name__)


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
class Buffers:
    """The listener's memory for messages in flight, and the processes that parse the large ones."""

    reply_bytes: int
    request_bytes: int
    workers: int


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


def plan_buffers(settings: AdmissionSettings, host: HostSize) -> Buffers:
    default = min(_MAX_BUDGET_BYTES, host.memory_bytes // _HOST_MEMORY_PER_BUDGET)
    replies, requests = (mb * MIB if mb else default for mb in (settings.reply_memory_mb, settings.request_memory_mb))
    return Buffers(replies, requests, max(_MIN_WORKERS, min(host.cores, _MAX_WORKERS)))


def plan_capacity(settings: AdmissionSettings, child_memory_mb: int, host: HostSize, *, shared: bool) -> Capacity:
    """With `shared`, no one customer or token can take all of it."""
    # Half of the children can be at their limit at once. Past that the OOM killer takes a child, not the listener.
    buffers = plan_buffers(settings, host)
    fits = (host.memory_bytes - buffers.reply_bytes - buffers.request_bytes) // (child_memory_mb * MIB // 2)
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


def check_file_limit(capacity: Capacity, settings: Settings, limit: int) -> None:
    """Each execution has its caller's connection, its child's pipes, and a connection for each call in flight."""
    running, calls = capacity.total.running, settings.api.max_concurrent_calls
    children = running + settings.sandbox.ready_children
    needed = running * (1 + calls) + capacity.total.waiting + children * _FILES_PER_CHILD + _OTHER_FILES
    if needed > limit:
        log.warning(
            "the limit on open files is %d, and %d executions with %d calls each can need %d. Raise it (ulimit -n, "
            "or LimitNOFILE= under systemd), or lower admission.max_executions or api.max_concurrent_calls",
            *(limit, running, calls, needed),
        )
