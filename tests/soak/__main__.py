"""Runs the real service under load and faults, on a network of its own. Exits with 1 if a check fails.

The seed fixes the requests and the order of the faults, but not how they overlap. Each write has a mark in its path, by
which checks.py traces it through the stand-in, the audit trail and `writes`.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from statistics import median

from fastlymcpd.config.base import MIB
from tests.soak import checks, host
from tests.soak.evidence import AS_JSON
from tests.soak.run import soak
from tests.support.environment import forget_foreign_variables
from tests.support.namespaces import isolate

MAX_SECONDS = 1800
SHOWN_COMPLAINTS = 10


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=180, help="of faults, at the least (default 180)")
    parser.add_argument("--seed", type=int, default=1, help="picks the requests and the faults (default 1)")
    parser.add_argument("--evidence", type=Path, metavar="FILE", help="saves all that the checks read, as JSON")
    parser.add_argument("--every-layer", action="store_true", help="requires every protection; needs systemd and Yama")
    arguments = parser.parse_args()
    if not 1 <= arguments.seconds <= MAX_SECONDS:
        parser.error(f"--seconds must be from 1 to {MAX_SECONDS}")
    if arguments.evidence and not arguments.evidence.parent.is_dir():
        parser.error(f"--evidence: {arguments.evidence.parent} is not a directory")
    return arguments


def figures(evidence):
    def listed(counts):
        return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))

    off = {layer for record in evidence.records("startup") for layer, on in record["layers"].items() if not on}
    yield f"protections that were off: {', '.join(sorted(off)) or 'none'}"
    yield f"requests: {len(evidence.exchanges)}; writes that reached Fastly: {len(checks.writes_received(evidence))}"
    yield f"executions on record: {listed(Counter(record['outcome'] for record in evidence.records('execution')))}"
    yield f"plans and undos: {listed(Counter(change.status for change in evidence.changes))}"
    yield f"faults: {listed(evidence.faults)}"
    for each in evidence.usages:
        counts = f"{each.processes} processes, {each.descriptors} descriptors, {each.cgroups} cgroups"
        yield f"{each.moment}: {counts}, {each.memory_bytes / MIB:.1f} MiB"
    waves = checks.waves(evidence).values()
    for name, column in (("served", 0), ("refused", 1)):
        if times := [seconds * 1000 for wave in waves for seconds in wave[column]]:
            spread = f"median {median(times):.0f} ms, slowest {max(times):.0f} ms"
            yield f"{name} in {len(waves)} waves of {checks.OVERLOAD}: {len(times)}, {spread}"


def main():
    arguments = parse_arguments()
    if obstacle := host.obstacle():
        sys.exit(f"Nothing was run: {obstacle}.")
    forget_foreign_variables()
    isolate()
    if not arguments.every_layer:
        host.hide_cgroups()
    evidence = soak(arguments.seconds, arguments.seed, arguments.every_layer)
    if arguments.evidence:
        arguments.evidence.write_bytes(AS_JSON.dump_json(evidence))
    print(*figures(evidence), "", sep="\n")
    verdicts = {check.__name__.replace("_", " "): list(check(evidence)) for check in checks.CHECKS}
    for name, complaints in verdicts.items():
        verdict = f"FAILED, {len(complaints)} times" if complaints else "ok"
        print(f"{name}: {verdict}", *complaints[:SHOWN_COMPLAINTS], sep="\n    ")
    return 1 if any(verdicts.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
