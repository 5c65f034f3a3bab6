"""Makes a conda-forge Node start from a snapshot, as the packages' does."""

import asyncio
import atexit
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from fastlymcpd.sandbox.node import find_node


def copy_node(path, directory):
    """A conda-forge Node is a small program that finds its libraries in ../lib, so the copy shares those."""
    program = Path(path).resolve()
    (directory / "bin").mkdir()
    (directory / "lib").symlink_to(program.parents[1] / "lib")
    return str(shutil.copy(program, directory / "bin"))


@cache
def with_snapshot(path):
    """A copy of that Node as the packages have it, with a snapshot of this checkout's runner."""
    directory = Path(tempfile.mkdtemp(prefix="fastlymcpd-node-"))
    atexit.register(shutil.rmtree, directory)
    directory.chmod(0o755)
    copy = copy_node(path, directory)
    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
        thread.submit(asyncio.run, find_node(copy)).result().snapshot.build()
    return copy
