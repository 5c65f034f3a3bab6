"""Ways of timing work."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from tests.bench.rig import CannotMeasure

CORES = len(os.sched_getaffinity(0))
CONCURRENCY = 2 * CORES  # fills the cores, even while some callers wait
QUIET_SECONDS = 0.03  # longer than the pool waits before it replaces a child
PATIENCE_SECONDS = 30


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def samples(work, rounds, before=lambda: None):
    """The seconds that each round took, after one that warms up. `before` is not timed."""
    taken = []
    for _ in range(rounds + 1):
        before()
        taken.append(seconds(work))
    return taken[1:]


def in_turns(measures, turns):
    """Each measure's readings. Taken in turn, they share the changes in the machine's speed, which can be twofold."""
    return list(zip(*([measure() for measure in measures] for _ in range(turns)), strict=True))


def in_parallel(jobs):
    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(lambda job: job(), jobs))


def sustained_rate(workers, duration):
    """Completions per second, with each worker called in a loop on its own thread.

    A first fifth is not counted, and the count begins with no pause, so whatever was ready beforehand has been spent.
    """
    opens = time.perf_counter() + duration / 5

    def rate_of(work):
        while (start := time.perf_counter()) < opens:
            work()
        count = 0
        while (now := time.perf_counter()) < opens + duration or not count:
            work()
            count += 1
        return count / (now - start)

    return sum(in_parallel([lambda work=work: rate_of(work) for work in workers]))


def settle(server):
    """Waits until no process of the server has run for a moment, by when its pool is full again."""
    listener = server.listener()
    deadline = time.monotonic() + PATIENCE_SECONDS
    before = None
    while time.monotonic() < deadline:
        now = None
        with suppress(psutil.NoSuchProcess):
            family = [listener, *listener.children(recursive=True)]
            if all(process.status() == psutil.STATUS_SLEEPING for process in family):
                now = {process.pid: process.cpu_times() for process in family}
        if now and now == before:
            return
        before = now
        time.sleep(QUIET_SECONDS)
    raise CannotMeasure(f"the server did not come to rest in {PATIENCE_SECONDS} s")
