"""Private namespaces, so that tests which run as root change nothing on the host.

`python -m tests.support.namespaces COMMAND...` runs a command where every user can reach Python and the checkout.
"""

import os
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from fastlymcpd.linux import libc

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000


@contextmanager
def private_network():
    """Puts this thread, and the threads and processes that it starts, on a network with nothing but loopback."""
    import pytest

    give_up = pytest.fail if os.environ.get("CI") else pytest.skip
    if os.geteuid() != 0 or not shutil.which("ip"):
        give_up("needs root and iproute2")
    with Path("/proc/thread-self/ns/net").open() as original:
        try:
            libc.call("unshare", CLONE_NEWNET)
        except OSError as error:
            give_up(f"can't make a network namespace: {error.strerror}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            libc.call("setns", original.fileno(), CLONE_NEWNET)


def isolate():
    """Private mounts and a private network, for the rest of this process's life. Call it before any thread starts."""
    private_mounts()
    libc.call("unshare", CLONE_NEWNET)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def private_mounts():
    libc.call("unshare", CLONE_NEWNS)
    libc.call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)


def expose(paths):
    """In a new mount namespace, covers each private directory above the paths with one that holds only them."""
    hidden = {path: closed for path in paths if (closed := _closed_ancestor(path))}
    if not hidden:
        return
    private_mounts()
    # A closed directory that is itself wanted is shown entry by entry.
    wanted = [entry for path, closed in hidden.items() for entry in (path.iterdir() if path == closed else [path])]
    handles = {path: (os.open(path, os.O_PATH), path.is_dir()) for path in wanted}
    for closed in set(hidden.values()):
        libc.call("mount", b"tmpfs", bytes(closed), b"tmpfs", 0, b"mode=755")
    for path, (handle, is_dir) in sorted(handles.items()):
        path.mkdir(parents=True, exist_ok=True) if is_dir else path.touch()
        libc.call("mount", f"/proc/self/fd/{handle}".encode(), bytes(path), None, MS_BIND | MS_REC, None)


def _closed_ancestor(path):
    return next((each for each in reversed((path, *path.parents)) if not each.stat().st_mode & stat.S_IXOTH), None)


if __name__ == "__main__":
    node = Path(shutil.which("node")).resolve().parents[1]
    private_mounts()  # even where nothing is closed: the command may mount
    os.umask(0o022)
    expose({Path(sys.base_prefix), Path(sys.prefix), Path(__file__).resolve().parents[2], node})
    os.execvp(sys.argv[1], sys.argv[1:])
