"""The builds of Node that the sandbox is tested on: the machine's own, and those that `make other-nodes` fetches."""

import os
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
NODES = ["node", *(pytest.param(name, marks=pytest.mark.extended) for name in ("node24", "node26"))]


def node_path(name):
    if name == "node":
        return name
    path = CACHE / name / "bin" / "node"
    if not path.exists():
        message = f"{name} is not in .cache; `make other-nodes` fetches it where micromamba is installed"
        pytest.fail(message) if os.environ.get("CI") else pytest.skip(message)
    return str(path)
