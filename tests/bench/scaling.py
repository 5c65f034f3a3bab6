"""Ten times the usual work takes at most ten times the time, and ten times the memory."""

import json
import re
from contextlib import ExitStack
from pathlib import Path
from statistics import median

from tests.bench import replies
from tests.bench.rig import CUSTOMERS
from tests.bench.table import Figure, multiple
from tests.bench.timing import in_parallel, samples, settle
from tests.support.fastly import random_text

FACTOR = 10
TARGET = ("<=", FACTOR)
# The listener's peak at start-up and its free heap hide about this much: a 3 MB reply raises its peak by 8 MB, and a
# 1 MB reply by almost nothing. A smaller reading is too low to divide by.
HIDDEN_BYTES = 3_000_000
QUEUE_CONFIG = "[admission]\nwait_seconds = 120"
NOTE = (
    "Tenfold rows: each size has a fresh server. Extra memory is how far the listener's peak and the largest child's "
    "rise over those of `return 1`; the first 3 MB can't be seen, so that is a reference's floor. Callers arrive at "
    "once, each with its own token, and are timed until the pool is full again; `admission.wait_seconds` is raised for "
    "them. No other row raises a limit."
)


def scaling(rig):
    rig.note(NOTE)
    # What each measures, the usual and the tenfold size with their names, the rounds, and any config.
    for work, prepare, sizes, rounds, config in (
        ("reply", _reply, {"0.3 MB": replies.USUAL, "3 MB": replies.LARGE}, 9, ""),
        ("result", _result, {"9 kB": 9_000, "90 kB": 90_000}, 9, ""),
        ("secrets", _secrets, {"100": 100, "1,000": 1000}, 5, ""),
        ("callers", _callers, {f"{count}": count for count in (CUSTOMERS // FACTOR, CUSTOMERS)}, 2, QUEUE_CONFIG),
    ):
        small, large = sizes
        measured = (_measure(rig, prepare, size, rig.scaled(rounds), config) for size in sizes.values())
        (usual_seconds, usual_bytes), (seconds, extra_bytes) = measured
        reference = Figure(usual_seconds, "ms", f"for {small}")
        yield multiple(f"Tenfold {work} ({large}), time", Figure(seconds, "ms"), reference, TARGET)
        label = f"for {small}" if usual_bytes > HIDDEN_BYTES else f"floor; {small} read {Figure(usual_bytes, 'MB')}"
        reference = Figure(max(usual_bytes, HIDDEN_BYTES), "MB", label)
        yield multiple(f"Tenfold {work} ({large}), extra memory", Figure(extra_bytes, "MB"), reference, TARGET)


def _measure(rig, prepare, size, rounds, config):
    with rig.server(config) as server, ExitStack() as stack:

        def connect(token=None):
            return stack.enter_context(rig.client(server, token))

        samples(connect().execute, 2)
        idle = _peak_bytes(server)
        taken = samples(prepare(rig, connect, size), rounds, before=lambda: settle(server))
        return median(taken), _peak_bytes(server) - idle


def _peak_bytes(server):
    settle(server)
    listener = int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{server.pid}/status").read_text())[1]) * 1024
    return listener + max(record["peakMemoryBytes"] for record in server.wait_for("execution"))


def _reply(rig, connect, reply):
    client = connect()
    return lambda: client.execute(reply.counting_code, reply.count)


def _result(rig, connect, size_bytes):
    client, record = connect(), {"name": "www.example.com", "version": 12345678}
    expected = [record] * (size_bytes // len(json.dumps(record, separators=(",", ":")) + ","))
    return lambda: client.execute(f"return Array.from({{length: {len(expected)}}}, () => ({record}))", expected)


def _secrets(rig, connect, count):
    client, code = connect(), f"return {[f'ghp_{random_text(36)}' for _ in range(count)]}"
    return lambda: client.execute(code, lambda result: str(result).count("{ENCRYPTED:") == count)


def _callers(rig, connect, count):
    clients = [connect(customer["token"]) for customer in rig.fastly.customers[:count]]

    def call_at_once():
        in_parallel([client.execute for client in clients])
        settle(clients[0].server)  # or the children that were ready would flatter the smaller crowd

    return call_at_once
