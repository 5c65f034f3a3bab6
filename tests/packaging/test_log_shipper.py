"""The shipped sysusers, tmpfiles and logrotate files, run by the real tools on a root directory of the test's own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.journald import require_mount_namespace
from tests.support.supervised import NOBODY, REACHABLE
from tests.support.tracing import require

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
# As the unit runs it: the service user, no other group, and UMask=0077.
WRITE = """
import os, sys
from fastlymcpd.audit.events import RecordsDropped
from fastlymcpd.audit.log import open_audit
from fastlymcpd.config.audit import AuditSettings
os.umask(0o077)
log = open_audit(AuditSettings(file=sys.argv[1], file_mode=sys.argv[2]), "free")
log.emit(RecordsDropped(count=1))
log.close()
"""
WITH_OWN_USERS = 'for each in passwd group; do mount --bind "$0/etc/$each" /etc/$each; done; exec "$@"'


def run(*command):
    subprocess.run(list(map(str, command)), check=True)


def as_user(uid, gid):
    return "setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"


@pytest.fixture
def root():
    require_mount_namespace()
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        (root / "etc").mkdir()
        run(require("systemd-sysusers"), f"--root={root}", CHECKOUT / "systemd/fastlymcpd.sysusers")
        yield root


def test_only_the_group_reads_the_file_and_its_rotations_and_only_once_the_mode_allows_it(root):
    users, groups = (
        {
            fields[0]: int(fields[2])
            for line in (root / "etc" / name).read_text().splitlines()
            if (fields := line.split(":"))
        }
        for name in ("passwd", "group")
    )
    service = as_user(users["fastlymcpd"], groups["fastlymcpd"])
    directory = root / "var/log/fastlymcpd"
    file = directory / "audit.jsonl"

    def write(mode):
        run(*REACHABLE, *service, sys.executable, "-c", WRITE, file, mode)

    def readable(group):
        reader = as_user(NOBODY.pw_uid, groups[group])
        files = sorted(directory.iterdir())
        return [
            each.name for each in files if subprocess.run([*reader, "test", "-r", each], check=False).returncode == 0
        ]

    # As release 0.1.0 left them.
    directory.mkdir(0o700, parents=True)
    file.touch(0o600)
    for each in (directory, file):
        os.chown(each, users["fastlymcpd"], groups["fastlymcpd"])
    run("systemd-tmpfiles", f"--root={root}", "--create", CHECKOUT / "systemd/fastlymcpd.tmpfiles")
    write("0600")
    assert readable("fastlymcpd-audit") == []

    config = root / "logrotate.conf"
    config.write_text((CHECKOUT / "packaging/logrotate.conf").read_text().replace("/var/log", f"{root}/var/log"))
    rotate = (require("logrotate"), "--force", f"--state={root}/state", config)
    for _ in range(2):
        write("0640")
        run("unshare", "--mount", "sh", "-ec", WITH_OWN_USERS, root, *rotate)
    write("0640")
    assert readable("fastlymcpd-audit") == ["audit.jsonl", "audit.jsonl.1", "audit.jsonl.2.gz"]
    assert readable("fastlymcpd") == []  # a proxy joins this one, for the socket
