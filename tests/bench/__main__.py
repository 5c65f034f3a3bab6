"""Measures fastlymcpd beside references from the same run, and prints one table. Exits with 1 if a target is missed."""

import argparse
import os
import platform
import sys

from tests.bench import baseline, calls, executions, jobs, large, memory, scaling, scanning, search, startup, table
from tests.bench.rig import CannotMeasure, open_rig
from tests.bench.timing import CORES
from tests.support.environment import forget_foreign_variables
from tests.support.namespaces import isolate

# Each takes the rig and yields rows.
BENCHMARKS = {
    "fleet": jobs.fleet,
    "keys": jobs.keys,
    "backends": jobs.backends,
    "colleague": jobs.colleague,
    "planned-fleet": jobs.planned_fleet,
    "planned-items": jobs.planned_items,
    "latency": executions.latency,
    "throughput": executions.throughput,
    "packaged": executions.packaged,
    "snapshot": executions.snapshot,
    "calls": calls.sequential,
    "reply": calls.large_reply,
    "search": search.search,
    "startup": startup.stdio,
    "scanning": scanning.scanning,
    "scaling": scaling.scaling,
    "child": memory.ready_child,
    "memory": memory.memory,
    "replies-memory": large.replies_memory,
    "fairness": large.fairness,
    "audit": large.audit_memory,
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="few rounds: shows that the rows work, not what they are")
    parser.add_argument("--every-layer", action="store_true", help="requires every protection; needs systemd and Yama")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is named {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    return arguments


def main():
    arguments = parse_arguments()
    forget_foreign_variables()
    rows, failures = [], []
    if arguments.every_layer:
        isolate()
    with open_rig(arguments.quick, arguments.every_layer) as rig:
        software = f"Python {platform.python_version()}, Node {baseline.version(rig.node)}"
        rig.note(
            f"{CORES} cores ({platform.machine()}), {software}; load average {os.getloadavg()[0]:.1f} at the start."
        )
        if arguments.quick:
            rig.note("A quick run: these figures are too rough to quote.")
        for name in arguments.names or BENCHMARKS:
            print(f"measuring {name} ...", file=sys.stderr, flush=True)
            try:
                rows.extend(BENCHMARKS[name](rig))
            except CannotMeasure as error:
                failures.append(f"NOT MEASURED, {name}: {error}")
    print(table.render(rows), "", *(f"- {note}" for note in rig.notes + failures), sep="\n")
    return 1 if failures or any(row.missed for row in rows) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except CannotMeasure as error:
        sys.exit(f"Nothing was measured: {error}")
