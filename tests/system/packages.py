"""The packages that go with the .deb under test."""

import re
import subprocess

from tests.system.service import CHECKOUT


def rpm_beside(deb):
    (rpm,) = deb.parent.glob(f"fastlymcpd-{deb.name.split('_')[1]}.*.rpm")
    return rpm


def previous_deb():
    built = sorted(CHECKOUT.glob(".cache/previous/*/dist/*.deb"), key=lambda path: path.stat().st_mtime)
    assert built, "the last release has not been built: run `make previous-package`"
    return built[-1]


def next_version(deb, directory):
    """The same .deb, with ".1" added to the version of the package and of the daemon in it."""
    root, newer = directory / "root", directory / "newer.deb"
    subprocess.run(["dpkg-deb", "--raw-extract", deb, root], check=True)
    (module,) = root.glob("usr/lib/fastlymcpd/runtime/lib/*/site-packages/fastlymcpd/__init__.py")
    for path, version in ((module, r'(__version__ = "[^"]+)'), (root / "DEBIAN/control", r"(Version: [^-]+)")):
        path.write_text(re.sub(version, r"\1.1", path.read_text()))
    (root / "DEBIAN/md5sums").unlink()
    subprocess.run(["dpkg-deb", "-Zgzip", "-z1", "--root-owner-group", "--build", root, newer], check=True)
    return newer
