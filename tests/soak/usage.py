"""Counts what the service holds."""

import os
import time
from contextlib import suppress

import psutil

from fastlymcpd.linux.cgroup import Cgroup
from tests.soak.evidence import Usage

SETTLE_SECONDS = 60
STEADY_READINGS = 5


def node_children(service):
    """Below the supervisor come the listeners, then their spawners, and then these."""
    processes = [psutil.Process(service.pid)]
    for _ in range(3):
        processes = [child for parent in processes for child in _children(parent)]
    return processes


def at_start(service, fastly_port):
    """Leaves out the kept-alive connections to Fastly. Later readings count them, and so wait for them to close."""
    return _settle(service, "at the start", fastly_port, lambda _: True)


def at_rest(service, moment, start):
    """Waits for the counts to come back. If they never do, the last reading says so."""
    return _settle(service, moment, None, lambda usage: usage.is_back_to(start))


def _settle(service, moment, ignored_port, is_wanted):
    readings, deadline = [], time.monotonic() + SETTLE_SECONDS
    while not readings or time.monotonic() < deadline:
        with suppress(psutil.NoSuchProcess):
            readings.append(_read(service, moment, ignored_port))
        last = [(usage.processes, usage.descriptors, usage.cgroups) for usage in readings[-STEADY_READINGS:]]
        if len(last) == STEADY_READINGS and len(set(last)) == 1 and is_wanted(readings[-1]):
            break
        time.sleep(0.2)
    return readings[-1]


def _read(service, moment, ignored_port):
    family, children = [psutil.Process(service.pid), *service.family()], node_children(service)
    daemons = [process for process in family if process not in children]
    peers = [connection.raddr for process in daemons for connection in process.net_connections("tcp")]
    ignored = sum(peer.port == ignored_port for peer in peers if peer)
    descriptors = sum(process.num_fds() for process in daemons) - ignored
    memory_bytes = sum(process.memory_info().rss for process in daemons)
    return Usage(moment, len(family), descriptors, _cgroups(service), memory_bytes)


def _cgroups(service):
    own = Cgroup.of(service.pid)
    return sum(1 for _ in os.walk(own.path.parent)) if own and own.path.name == "daemon" else 0


def _children(process):
    try:
        return process.children()
    except psutil.NoSuchProcess:
        return []
