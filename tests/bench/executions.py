"""`execute` of `return 1`: how long one takes, and how many a second can be kept up."""

from contextlib import ExitStack
from statistics import median, quantiles

from tests.bench import baseline
from tests.bench.rig import ROOT, CannotMeasure
from tests.bench.table import Figure, faster, multiple, share
from tests.bench.timing import CONCURRENCY, samples, settle, sustained_rate

PACKAGED_NODE = ROOT / ".cache/node26/bin/node"
SUSTAINED_SECONDS = 10


def latency(rig):
    rig.note(baseline.NOTE)
    with rig.server() as server, rig.client(server) as client:
        ready = samples(client.execute, rig.scaled(200), before=lambda: settle(server))
    with rig.server("ready_children = 0") as server, rig.client(server) as client:
        cold = samples(client.execute, rig.scaled(25), before=lambda: settle(server))
    theirs = samples(lambda: baseline.execute(rig.node, rig.token), rig.scaled(11))
    reference = Figure(median(theirs), "ms", "baseline, median")
    p99 = quantiles(ready, n=100, method="inclusive")[-1]
    yield faster("`return 1`, ready child, median", Figure(median(ready), "ms"), reference, (">=", 100))
    yield faster("`return 1`, ready child, p99", Figure(p99, "ms"), reference)
    yield faster("`return 1`, empty pool, median", Figure(median(cold), "ms"), reference)


def throughput(rig):
    rig.note(baseline.NOTE)
    work, ours, bare = _rates(rig, rig.node)
    theirs = _rate(rig, [lambda: baseline.execute(rig.node, rig.token)] * CONCURRENCY)
    yield multiple(work, ours, Figure(theirs, "/s", "baseline"), (">=", 15))
    yield share(work, ours, bare, (">=", 70))


def packaged(rig):
    if not PACKAGED_NODE.exists():
        raise CannotMeasure(f"{PACKAGED_NODE} is missing; install micromamba, and `make bench` will fetch it")
    work, ours, bare = _rates(rig, str(PACKAGED_NODE))
    yield share(f"{work} (packaged)", ours, bare, (">=", 70))


def _rates(rig, node):
    with rig.server(node=node) as server, ExitStack() as clients:
        ours = _rate(rig, [clients.enter_context(rig.client(server)).execute for _ in range(CONCURRENCY)])
    bare = _rate(rig, [lambda: baseline.start_bare(node)] * CONCURRENCY)
    return f"Sustained, Node {baseline.version(node)}", Figure(ours, "/s"), Figure(bare, "/s", "bare starts")


def _rate(rig, workers):
    duration = rig.scaled(SUSTAINED_SECONDS)
    rig.note(f"Sustained rates: {CONCURRENCY} at a time on both sides, for {duration} s, once the ready pool is spent.")
    return sustained_rate(workers, duration)
