"""`execute` of `return 1`: how long one takes, and how many a second can be kept up."""

from contextlib import ExitStack
from functools import partial
from itertools import chain
from statistics import mean, median, quantiles

from tests.bench import baseline
from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, faster, multiple, share
from tests.bench.timing import CONCURRENCY, in_turns, samples, seconds, settle, sustained_rate

LATENCY_TURNS = 10
SUSTAINED_TURNS = 5
SUSTAINED_SECONDS = 4


def latency(rig):
    rig.note(baseline.NOTE)
    ready, reference = _latencies(rig, "", 20)
    p99 = quantiles(ready, n=100, method="inclusive")[-1]
    yield faster("`return 1`, ready child, median", Figure(median(ready), "ms"), reference, (">=", 100))
    yield faster("`return 1`, ready child, p99", Figure(p99, "ms"), reference)
    cold, reference = _latencies(rig, "sandbox.ready_children = 0", 3)
    yield faster("`return 1`, empty pool, median", Figure(median(cold), "ms"), reference)


def _latencies(rig, config, rounds_each_turn):
    def execute():
        taken = samples(client.execute, rig.scaled(rounds_each_turn), before=lambda: settle(server))
        settle(server)
        return taken

    def run_baseline():
        return seconds(lambda: baseline.execute(rig.node, rig.token))

    with rig.server(config) as server, rig.client(server) as client:
        ours, theirs = in_turns([execute, run_baseline], rig.scaled(LATENCY_TURNS))
    return list(chain(*ours)), Figure(median(theirs), "ms", "baseline, median")


def throughput(rig):
    rig.note(baseline.NOTE)
    work = f"Sustained, Node {baseline.version(rig.node)}"
    ours, bare, theirs = _rates(rig, rig.node, lambda: baseline.execute(rig.node, rig.token))
    yield multiple(work, Figure(ours, "/s"), Figure(theirs, "/s", "baseline"), (">=", 15))
    yield share(work, Figure(ours, "/s"), Figure(bare, "/s", "bare starts"), (">=", 70))


def packaged(rig):
    ours, bare = _rates(rig, rig.packaged_node)
    work = f"Sustained, Node {baseline.version(rig.packaged_node)} (packaged)"
    yield share(work, Figure(ours, "/s"), Figure(bare, "/s", "bare starts"), (">=", 70))


def snapshot(rig):
    """The same Node with and without the snapshot. CPU time holds up on a busy machine, where the rate does not."""
    if rig.every_layer:
        raise CannotMeasure("the installed Node always has its snapshot")
    with ExitStack() as stack:
        servers = [stack.enter_context(rig.server(node=node)) for node in (rig.packaged_node, rig.conda_node)]
        workers = [[stack.enter_context(rig.client(each)).execute for _ in range(CONCURRENCY)] for each in servers]
        before = [sum(_cpu_seconds(server).values()) for server in servers]
        measures = [partial(_rate, *pair) for pair in zip(servers, workers, strict=True)]
        rates = [mean(each) for each in in_turns(measures, rig.scaled(SUSTAINED_TURNS))]
        costs = [
            (sum(_cpu_seconds(server).values()) - start) / len(server.records("execution"))
            for server, start in zip(servers, before, strict=True)
        ]
    node, without = f"Node {baseline.version(rig.conda_node)} (packaged)", "without the snapshot"
    yield multiple(f"Sustained, {node}", Figure(rates[0], "/s"), Figure(rates[1], "/s", without), (">=", 1.5))
    yield faster(f"An execution's CPU, {node}", Figure(costs[0], "ms"), Figure(costs[1], "ms", without), (">=", 1.5))


def _rates(rig, node, *other_references):
    """The server's rate, that of bare starts, and that of each other reference."""
    turns = rig.scaled(SUSTAINED_TURNS)
    rig.note(f"Sustained rates: {CONCURRENCY} at a time on each side, in {turns} turns of {SUSTAINED_SECONDS} s.")
    with rig.server(node=node) as server, ExitStack() as stack:
        executing = [stack.enter_context(rig.client(server)).execute for _ in range(CONCURRENCY)]
        references = [[work] * CONCURRENCY for work in (lambda: baseline.start_bare(node), *other_references)]
        before = _cpu_seconds(server)
        rates = in_turns([partial(_rate, server, workers) for workers in (executing, *references)], turns)
        executions = len(server.records("execution"))
        spent = [f"{name} {(now - before[name]) * 1000 / executions:.1f}" for name, now in _cpu_seconds(server).items()]
    rig.note(f"CPU for each execution on Node {baseline.version(node)}, in ms: {', '.join(spent)}.")
    return [mean(each) for each in rates]


def _rate(server, workers):
    settle(server)
    return sustained_rate(workers, SUSTAINED_SECONDS)


def _cpu_seconds(server):
    settle(server)
    listener = server.listener()
    (spawner,) = listener.children()
    ours, its = listener.cpu_times(), spawner.cpu_times()
    return {
        "child": its.children_user + its.children_system,
        "spawner": its.user + its.system,
        "listener": ours.user + ours.system,
    }
