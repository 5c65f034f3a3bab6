"""A real journald with our catalog, in namespaces of its own, so that the host's journal and /var/log are untouched."""

import os
import subprocess
import uuid
from pathlib import Path

import pytest

from tests.support.tracing import require
from tests.support.waiting import wait_until

CATALOG = Path(__file__).parents[2] / "systemd/fastlymcpd.catalog"
START = """
for each in /run /var/log /var/lib/systemd /usr/lib/systemd/catalog; do mount -t tmpfs -o mode=755 tmpfs $each; done
echo "$2" > /run/machine-id
mount --bind /run/machine-id /etc/machine-id
mkdir -p /run/systemd/journald.conf.d
printf '[Journal]\\nStorage=volatile\\nReadKMsg=no\\nAudit=no\\nForwardToWall=no\\n' \\
    > /run/systemd/journald.conf.d/test.conf
cp "$1" /usr/lib/systemd/catalog/
journalctl --update-catalog
SYSTEMD_LOG_TARGET=console exec /usr/lib/systemd/systemd-journald
"""


def require_mount_namespace():
    if os.geteuid() != 0 or subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs root, and a mount namespace")


class Journald:
    """`inside` is a prefix for commands that should see it. `root` leads to its files from outside."""

    def __enter__(self):
        require("journalctl")
        require_mount_namespace()
        self._process = subprocess.Popen(
            ["unshare", "--mount", "--net", "sh", "-ec", START, "sh", CATALOG, uuid.uuid4().hex]
        )
        self.root = Path(f"/proc/{self._process.pid}/root")
        self.socket = self.root / "run/systemd/journal/socket"
        self.inside = ("nsenter", "--mount", f"--target={self._process.pid}")
        try:
            # Until the mounts are there, `root` leads to the host's socket.
            wait_until(
                lambda: (self.root / "run/systemd/journald.conf.d/test.conf").exists() and self.socket.is_socket()
            )
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def run(self, *command):
        return subprocess.run([*self.inside, *map(str, command)], capture_output=True, text=True, check=False)
