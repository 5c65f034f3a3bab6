"""Ten times the usual work takes at most ten times the time, and ten times the memory."""

import json
import mmap
from contextlib import ExitStack
from functools import partial
from statistics import median

from tests.bench import allocations, replies
from tests.bench.rig import CUSTOMERS
from tests.bench.table import Figure, multiple
from tests.bench.timing import in_parallel, in_turns, seconds, settle
from tests.support.fastly import random_text

FACTOR = 10
IN_THE_CHILD = ("reply", "result")  # Secrets and callers are the listener's work.
CHILD_ROUNDS = 21
QUEUE_CONFIG = "admission.wait_seconds = 120"
NOTE = (
    "Tenfold rows: the listener's memory is the peak of what it allocates for the work, by tracemalloc. The child's is "
    "how far its peak rises over that of `return 1`. Callers arrive at once, each with its own token, and are "
    "timed until the pool is full again; `admission.wait_seconds` is raised for them. No other row raises a limit."
)


def scaling(rig):
    rig.note(NOTE)
    # What each measures, the usual and the tenfold size with their names, the rounds, and any config.
    for work, prepare, sizes, rounds, config in (
        ("reply", _reply, {"0.3 MB": replies.USUAL, "3 MB": replies.LARGE}, 9, ""),
        ("result", _result, {"9 kB": 9_000, "90 kB": 90_000}, 9, ""),
        ("secrets", _secrets, {"100": 100, "1,000": 1000}, 5, ""),
        ("callers", _callers, {f"{count}": count for count in (CUSTOMERS // FACTOR, CUSTOMERS)}, 3, QUEUE_CONFIG),
    ):
        usual_name, name = sizes
        jobs = [partial(prepare, rig, size) for size in sizes.values()]
        readings = [
            ("time", "ms", _seconds(rig, jobs, rig.scaled(rounds), config)),
            ("listener", "MB", [_listener_bytes(rig, job, config) for job in jobs]),
        ]
        if work in IN_THE_CHILD:
            readings.append(("child", "MB", _child_bytes(rig, jobs)))
        for what, unit, (usual, tenfold) in readings:
            # A child's usual size fits partly in heap that an idle child holds, so that ratio has no target.
            target = None if what == "child" else ("<=", FACTOR)
            reference = Figure(usual, unit, f"for {usual_name}")
            yield multiple(f"Tenfold {work} ({name}), {what}", Figure(tenfold, unit), reference, target)


def _seconds(rig, jobs, rounds, config):
    def timed(work):
        settle(server)
        return seconds(work)

    with rig.server(config) as server, ExitStack() as stack:
        measures = [partial(timed, job(_connector(rig, server, stack))) for job in jobs]
        return [median(taken[1:]) for taken in in_turns(measures, rounds + 1)]


def _listener_bytes(rig, job, config):
    with allocations.traceable_server(rig, config) as server, ExitStack() as stack:
        work = job(_connector(rig, server, stack))
        work()  # so that what is loaded on first use does not pad the usual size
        return allocations.peak_bytes(server, work)


def _child_bytes(rig, jobs):
    def peak(work):
        work()
        settle(server)
        return server.records("execution")[-1]["peakMemoryBytes"]

    with rig.server() as server, ExitStack() as stack:
        connect = _connector(rig, server, stack)
        measures = [partial(peak, work) for work in (connect().execute, *(job(connect) for job in jobs))]
        idle, *peaks = map(median, in_turns(measures, rig.scaled(CHILD_ROUNDS)))
    return [max(each - idle, mmap.PAGESIZE) for each in peaks]  # less than a page can't be seen


def _connector(rig, server, stack):
    return lambda token=None: stack.enter_context(rig.client(server, token))


def _reply(rig, reply, connect):
    client = connect()
    return lambda: client.execute(reply.counting_code, reply.count)


def _result(rig, size_bytes, connect):
    client, record = connect(), {"name": "www.example.com", "version": 12345678}
    expected = [record] * (size_bytes // len(json.dumps(record, separators=(",", ":")) + ","))
    return lambda: client.execute(f"return Array.from({{length: {len(expected)}}}, () => ({record}))", expected)


def _secrets(rig, count, connect):
    client, code = connect(), f"return {[f'ghp_{random_text(36)}' for _ in range(count)]}"
    return lambda: client.execute(code, lambda result: str(result).count("{ENCRYPTED:") == count)


def _callers(rig, count, connect):
    clients = [connect(customer["token"]) for customer in rig.fastly.customers[:count]]

    def call_at_once():
        in_parallel([client.execute for client in clients])
        settle(clients[0].server)  # or the children that were ready would flatter the smaller crowd

    return call_at_once
