"""The builds of Node that the sandbox is tested on: the machine's own, and those that `make other-nodes` fetches."""

import os
from pathlib import Path

import pytest

from tests.support.snapshot import with_snapshot

CACHE = Path(__file__).parents[2] / ".cache"
PACKAGED = "node26-snapshot"
NODES = ["node", *(pytest.param(name, marks=pytest.mark.extended) for name in ("node24", "node26", PACKAGED))]


def node_path(name):
    if name == "node":
        return name
    if name == PACKAGED:
        return with_snapshot(node_path("node26"))
    path = CACHE / name / "bin" / name.rstrip("0123456789")
    if not path.exists():
        message = f"{name} is not in .cache; `make other-nodes` fetches it where micromamba is installed"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
    return str(path)
