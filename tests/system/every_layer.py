"""Runs the soak or the benchmarks on the installed .deb in a guest, where every protection can be on.

The guest's clock counts instructions, one to the nanosecond. So it acts as a slow machine with one core, whose time
limits hold and whose figures do not depend on what else the host is doing.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.system.guest import boot
from tests.system.service import CHECKOUT, PYTHON, Service, newest_deb

SUITE = "trixie"
COUNTING_CLOCK = ("-icount", "shift=0")
MAX_SECONDS = 4 * 3600
BIN = Path(PYTHON).parent


def baseline_modules():
    """The directories of the npm `fastly` package and of all that it needs."""
    found = subprocess.run(["npm", "query", "#fastly, #fastly *"], cwd=CHECKOUT, capture_output=True, check=True)
    return [package["location"] for package in json.loads(found.stdout)]


def prepare(guest, deb):
    service = Service(guest)
    service.install(deb)
    service.systemctl("stop")
    service.copy_tree("/opt", "tests/support", "tests/soak", "tests/bench", *baseline_modules())
    guest.run("sysctl", "kernel.yama.ptrace_scope=1")
    # The layout that a checkout has.
    guest.run("ln", "-s", "/usr/bin/fastlymcpd", BIN)
    guest.run("mkdir", "/opt/.cache")
    guest.run("ln", "-s", BIN.parent, "/opt/.cache/node26")


def run(guest, program, arguments):
    environment = ["env", "--chdir=/opt", f"PATH={BIN}:/usr/sbin:/usr/bin"]
    command = [PYTHON, "-m", f"tests.{program}", "--every-layer", *arguments]
    done = guest.run(*environment, *command, check=False, timeout=MAX_SECONDS)
    print(done.stderr, done.stdout, sep="", end="")
    return done.returncode


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.every_layer", description=__doc__)
    parser.add_argument("program", choices=("soak", "bench"))
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own")
    options = parser.parse_args()
    if not (deb := newest_deb()):
        parser.error("dist/ has no .deb: run `make packages`")
    with tempfile.TemporaryDirectory() as directory, boot(SUITE, Path(directory), *COUNTING_CLOCK) as guest:
        print("installing ...", file=sys.stderr, flush=True)
        prepare(guest, deb)
        print(f"running the {options.program}, whose output comes at its end ...", file=sys.stderr, flush=True)
        return run(guest, options.program, options.arguments)


if __name__ == "__main__":
    sys.exit(main())
