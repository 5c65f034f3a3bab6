"""The most that a listener has allocated at once. Its resident size can't tell, since small work fits in free heap."""

import os
import re
import signal
from pathlib import Path

from tests.bench.timing import settle
from tests.support.server import Server
from tests.support.waiting import wait_until


def traceable_server(rig, config):
    return Server(rig.fastly, config=config, env={"PYTHONPATH": str(Path(__file__).with_name("tracing"))})


def peak_bytes(server, work):
    """Once for each server."""
    _toggle(server, "tracing\n")
    work()
    return int(_toggle(server, r"peak bytes: (\d+)\n")[1])


def _toggle(server, answer):
    settle(server)
    os.kill(server.pid, signal.SIGUSR2)
    return wait_until(lambda: re.search(answer, server.stderr))
