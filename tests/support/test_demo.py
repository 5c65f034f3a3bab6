import subprocess
import sys

import pytest

from tests.support import demo
from tests.support.fastly import Reply

pytestmark = pytest.mark.extended


def test_the_demo_runs(pytestconfig):
    command = [sys.executable, "-m", "tests.support.demo"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "All of it happened" in done.stdout


@pytest.mark.parametrize(
    ("path", "reply", "complaint"),
    [
        ("*/purge/*", Reply(200, {"status": "ok"}), "not true that the key was purged"),
        ("*/snippet", Reply(409, {"msg": "Duplicate record"}), "apply failed.*409"),
    ],
    ids=["a write that only seems to work", "a refused write"],
)
def test_the_demo_fails_when_a_step_does(fastly, path, reply, complaint):
    fastly.script(reply, "POST", path)
    with pytest.raises(SystemExit, match=complaint):
        demo.main(fastly)
