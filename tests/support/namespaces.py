"""Private namespaces, so that tests which run as root change nothing on the host.

`python -m tests.support.namespaces COMMAND...` runs a command where every user can reach Python and the checkout.
"""

import ctypes
import os
import shutil
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CLONE_NEWNS = 0x20000
CLONE_NEWNET = 0x40000000
_libc = ctypes.CDLL(None, use_errno=True)


@contextmanager
def private_network():
    """Puts this thread, and the threads and processes that it starts, on a network with nothing but loopback."""
    import pytest

    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs root and iproute2")
    with Path("/proc/thread-self/ns/net").open() as original:
        if _libc.unshare(CLONE_NEWNET):
            pytest.skip(f"can't make a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert _libc.setns(original.fileno(), CLONE_NEWNET) == 0


def _open_the_way_to(paths):
    """Covers each private directory above the paths, such as root's home, with one that holds only them."""
    assert _libc.unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "--make-rprivate", "/"], check=True)
    held = {path: os.open(path, os.O_PATH) for path in sorted(paths)}
    os.umask(0o022)
    for path in held:
        for parent in reversed(path.parents):
            if parent.exists() and not parent.stat().st_mode & stat.S_IXOTH:
                subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", parent], check=True)
    for path, descriptor in held.items():
        if not path.exists():
            path.mkdir(parents=True)
            bind = ["mount", "--no-canonicalize", "--bind", f"/proc/self/fd/{descriptor}", path]
            subprocess.run(bind, check=True, pass_fds=[descriptor])


if __name__ == "__main__":
    node = Path(shutil.which("node")).resolve().parents[1]
    _open_the_way_to({Path(sys.base_prefix), Path(sys.prefix), Path(__file__).resolve().parents[2], node})
    os.execvp(sys.argv[1], sys.argv[1:])
