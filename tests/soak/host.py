"""What the soak needs of the host, and the mounts that it makes once it has namespaces of its own."""

import errno
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from fastlymcpd.config.base import MIB
from fastlymcpd.linux.cgroup import CGROUP_ROOT
from tests.support.supervised import NOBODY


def obstacle():
    """Why this host can't run the soak, if it can't."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        return "the soak needs root and iproute2, to make a network and a disk of its own"
    if not find_spec("prctl"):
        return "the soak needs the extra [supervisor]"
    if subprocess.run(["unshare", "--mount", "--net", "true"], capture_output=True, check=False).returncode:
        return "the soak needs mount and network namespaces, and this host allows none"
    return None


def hide_cgroups():
    """The supervisor would divide a cgroup that it could write to."""
    if CGROUP_ROOT.exists():
        _run("mount", "-t", "tmpfs", "-o", "ro", "tmpfs", CGROUP_ROOT)


@contextmanager
def small_disk(size_bytes):
    with tempfile.TemporaryDirectory(prefix="fastlymcpd-disk-") as path:
        _run("mount", "-t", "tmpfs", "-o", f"size={size_bytes},mode=700,uid={NOBODY.pw_uid}", "tmpfs", path)
        try:
            yield Path(path)
        finally:
            _run("umount", "--lazy", path)


@contextmanager
def filled(disk):
    ballast = disk / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(MIB))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    try:
        yield
    finally:
        ballast.unlink()


def _run(*command):
    subprocess.run(command, check=True)
