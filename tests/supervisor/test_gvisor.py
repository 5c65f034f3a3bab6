"""`supervise` under the real gVisor, which has no network but its own loopback."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.namespaces import private_network
from tests.support.supervised import NOBODY, REACHABLE
from tests.support.tracing import require


@pytest.mark.extended
def test_it_drops_root_serves_and_filters_system_calls(tmp_path):
    runsc = [require("runsc"), f"--root={tmp_path}", "--network=none", "--ignore-cgroups", "do"]
    argv = [*REACHABLE, *runsc, sys.executable, "-m", "tests.supervisor.under_gvisor"]
    with private_network():
        done = subprocess.run(argv, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)

    assert (found["result"], found["exit"]) == ("shop", 0)
    assert {name for name, on in found["layers"].items() if not on} <= {"landlock", "prlimit", "cgroup", "nftables"}
    assert set(found["status"]["Uid"].split()) == {str(NOBODY.pw_uid)}
    assert {int(value, 16) for name, value in found["status"].items() if name.startswith("Cap")} == {0}
    assert found["write"] == ["done", "violation"]
