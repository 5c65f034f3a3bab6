"""The benchmarks' own workings. Whether a target is met is for `make bench` to say."""

import subprocess
import sys

import pytest

from tests.bench.rig import CannotMeasure, open_rig
from tests.bench.table import Figure, absolute, faster, growth, multiple, share


@pytest.mark.parametrize(
    ("compare", "target", "good", "bad"),
    [
        (faster, (">=", 100), 1, 1.1),
        (multiple, ("<=", 3), 300, 301),
        (share, (">=", 70), 70, 69),
        (growth, ("<", 5), 104, 106),
    ],
)
def test_a_row_is_judged_against_its_reference(compare, target, good, bad):
    rows = [compare("work", Figure(ours, "ms"), Figure(100, "ms"), target) for ours in (good, bad)]
    assert [row.cells()[-1] for row in rows] == ["met", "MISSED"]


def test_a_row_with_no_reference_is_judged_in_its_own_unit():
    assert [absolute("work", Figure(size, "MB"), ("<", 12)).missed for size in (11.9e6, 12.1e6)] == [False, True]


@pytest.mark.extended
def test_a_wrong_answer_is_not_timed():
    with open_rig(quick=True) as rig, rig.server() as server:
        with rig.client(server) as client, pytest.raises(CannotMeasure, match='"result":2'):
            client.execute("return 2")
        with rig.client(server, "unknown") as client, pytest.raises(CannotMeasure, match="401"):
            client.execute()


@pytest.mark.extended
def test_chosen_rows_make_one_table_and_set_the_exit_code(pytestconfig):
    command = [sys.executable, "-m", "tests.bench", "--quick", "reply", "scanning"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    verdicts = [line.split()[-2] for line in done.stdout.splitlines() if line.startswith("|")][2:]
    assert len(verdicts) == 2, done.stdout + done.stderr
    assert done.returncode == ("MISSED" in verdicts)
