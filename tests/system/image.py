"""Builds the Debian guests, and keeps each until its recipe changes. Needs root, mmdebstrap and e2fsprogs."""

import fcntl
import hashlib
import shutil
import subprocess
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(__file__).parents[2] / ".cache" / "guests"
AGENT = Path(__file__).parent / "inside" / "agent.py"

BASE_PACKAGES = [
    *("systemd", "systemd-sysv", "udev", "dbus", "kmod", "linux-image-cloud-amd64", "tiny-initramfs"),
    # What the tests use.
    *("python3", "procps", "iproute2", "nftables", "curl", "rpm", "nginx-light"),
    # What the package may depend on: a guest has no network to fetch it from.
    *("ca-certificates", "init-system-helpers", "libseccomp2", "libcap2", "libstdc++6", "libatomic1"),
]
PACKAGES = {"bookworm": BASE_PACKAGES, "trixie": [*BASE_PACKAGES, "nodejs"]}

# These only take emulated CPU from the tests.
MASKED_UNITS = [
    *("getty.target", "serial-getty@.service", "ldconfig.service", "e2scrub_reap.service", "e2scrub_all.timer"),
    *("apt-daily.timer", "apt-daily-upgrade.timer", "dpkg-db-backup.timer", "fstrim.timer", "nginx.service"),
]
AGENT_UNIT = """\
[Service]
ExecStart=/usr/bin/python3 -I /opt/agent.py
Restart=always
OOMScoreAdjust=-500
"""
MAKE_INITRD = (
    'chroot "$1" mktirfs -o /boot/initrd -m no -M no --include-modules=virtio_pci,virtio_blk "$(ls "$1/lib/modules")"'
)


@dataclass(frozen=True)
class Image:
    kernel: Path
    initrd: Path
    disk: Path


def image(suite):
    directory = CACHE / suite
    built = Image(directory / "vmlinuz", directory / "initrd", directory / "root.img")
    stamp = directory / "recipe.sha256"
    recipe = hashlib.sha256(Path(__file__).read_bytes() + AGENT.read_bytes()).hexdigest()
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{suite}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != recipe:
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            _build(suite, directory / "root", built)
            stamp.write_text(recipe)
    return built


def _mirror():
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.run(query, check=True, capture_output=True, text=True).stdout.split()
    if not mirrors:
        raise RuntimeError("apt knows no Debian mirror to build the guests from; run `apt-get update` on a Debian host")
    return mirrors[0]


def _build(suite, root, built):
    # In a mount namespace, so that an interrupted build leaves nothing mounted under the cache.
    bootstrap = ["unshare", "--mount", "mmdebstrap", "--mode=root", "--variant=apt", "--dpkgopt=force-unsafe-io"]
    contents = [f"--include={','.join(PACKAGES[suite])}", f"--customize-hook={MAKE_INITRD}"]
    subprocess.run([*bootstrap, *contents, suite, root, _mirror()], check=True)

    (root / "etc/hostname").write_text("guest\n")
    (root / "etc/hosts").write_text("127.0.0.1 localhost guest\n::1 localhost\n")
    (root / "etc/resolv.conf").write_text("")
    (root / "etc/machine-id").write_text(uuid.uuid4().hex + "\n")
    units = root / "etc/systemd/system"
    for unit in MASKED_UNITS:
        (units / unit).symlink_to("/dev/null")
    shutil.copy(AGENT, root / "opt/agent.py")
    (units / "agent.service").write_text(AGENT_UNIT)
    (units / "multi-user.target.wants/agent.service").symlink_to("../agent.service")

    shutil.copy(next((root / "boot").glob("vmlinuz-*")), built.kernel)
    shutil.copy(root / "boot/initrd", built.initrd)
    subprocess.run(["mke2fs", "-q", "-t", "ext4", "-d", root, built.disk, "4G"], check=True)
    shutil.rmtree(root)


if __name__ == "__main__":
    for name in sys.argv[1:] or PACKAGES:
        image(name)
