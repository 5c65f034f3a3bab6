"""`make test-arm64`: installs the wheel in an emulated Debian 13 arm64 guest, and runs the jail's tests and the demo.

The host runs no arm64 program, so it needs no binfmt handler. Debian's packages are unpacked without their scripts,
and the guest runs from memory, as one initramfs.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

from tests.system import image
from tests.system.guest import emulate
from tests.system.service import CHECKOUT, Service

SUITE, PYTHON_VERSION, GLIBC_MINOR = "trixie", "3.13", 41
PACKAGES = [
    *("systemd", "systemd-sysv", "udev", "kmod", "linux-image-cloud-arm64", "mount", "util-linux", "libc-bin"),
    *("base-files", "base-passwd", "dash", "coreutils", "tar", "procps", "iproute2", "nftables", "ca-certificates"),
    *("python3", "python3-venv", "python3-prctl", "libseccomp2", "nodejs"),
]
TEST_TOOLS = ("pytest", "pytest-asyncio", "pytest-timeout", "hypothesis", "trustme", "asyncpg")
TESTS = ("tests/sandbox/test_jail.py", "tests/sandbox/test_sandbox.py", "tests/sandbox/test_endings.py")
MAX_SECONDS = 3600
BIN = "/opt/venv/bin"

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def run(*argv, **options):
    subprocess.run(argv, check=True, **options)


def unpack_debian(root):
    contents = ["--variant=extract", "--architectures=arm64", f"--include={','.join(PACKAGES)}"]
    run("unshare", "--mount", "mmdebstrap", "--mode=root", *contents, SUITE, root, image._mirror())
    # What the packages' scripts would have done.
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    (modules,) = (root / "usr/lib/modules").iterdir()
    run("depmod", "--basedir", root, modules.name)
    (root / "opt").mkdir()
    (root / "etc/machine-id").write_text("")
    (root / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")
    units = root / "etc/systemd/system"
    (units / "multi-user.target.wants").mkdir(parents=True, exist_ok=True)
    (units / "getty.target").symlink_to("/dev/null")
    shutil.copy(image.AGENT, root / "opt/agent.py")
    (units / "agent.service").write_text(image.AGENT_UNIT)
    (units / "multi-user.target.wants/agent.service").symlink_to("../agent.service")


def fetch_wheels(directory):
    """Ours, and those of its dependencies and of the tests for the guest's Python."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "build", "--outdir", scratch, CHECKOUT, stdout=subprocess.DEVNULL)
        shutil.copytree(scratch, directory, ignore=shutil.ignore_patterns("*.tar.gz"))
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", directory, "sdnotify")  # published only as source
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC_MINOR + 1))]
    target = [f"--python-version={PYTHON_VERSION}", *(f"--platform={tag}_aarch64" for tag in tags)]
    places = ["--only-binary=:all:", "--find-links", directory, "--dest", directory]
    run(*PIP, "download", *target, *places, *project["dependencies"], *TEST_TOOLS)


def build(directory):
    """Returns QEMU's options for the guest."""
    root, initramfs = directory / "root", directory / "initramfs"
    unpack_debian(root)
    fetch_wheels(root / "opt/wheels")
    kernel = shutil.move(next((root / "boot").glob("vmlinuz-*")), directory / "vmlinuz")
    names = b"\0".join(bytes(path.relative_to(root)) for path in sorted(root.rglob("*")))
    run("cpio", "--create", "--null", "--quiet", "--format=newc", "-O", initramfs, input=names, cwd=root)
    shutil.rmtree(root)
    return {
        "-machine": "virt",
        "-cpu": "cortex-a72",
        "-m": "4096",
        "-icount": "shift=0",  # The clock counts instructions, so a slow or busy host trips no timeout in the guest.
        "-kernel": kernel,
        "-initrd": initramfs,
        "-append": "norandmaps rdinit=/usr/lib/systemd/systemd console=ttyAMA0 quiet panic=-1 mitigations=off",
    }


def step(guest, title, *argv):
    """Prints the command's output once it has ended, and returns whether it succeeded."""
    print(f"{title} ...", flush=True)
    start = time.monotonic()
    done = guest.run("env", "--chdir=/opt", *argv, check=False)
    verdict = "FAILED" if done.returncode else "ok"
    print(f"{done.stdout}{done.stderr}{title}: {verdict}, {time.monotonic() - start:.0f} s", flush=True)
    return done.returncode == 0


def install(guest):
    # Without the checkout's fastlymcpd/, so that the tests import the installed wheel.
    Service(guest).copy_tree("/opt", "tests", "pyproject.toml")
    guest.run("ldconfig")
    guest.run("sh", "-c", "cat /usr/share/ca-certificates/*/*.crt > /etc/ssl/certs/ca-certificates.crt")  # pip loads it
    guest.run("python3", "-m", "venv", "--system-site-packages", "--without-pip", Path(BIN).parent)
    (pip,) = guest.output("sh", "-c", "echo /usr/share/python-wheels/pip-*.whl").split()
    options = ["--quiet", "--no-compile", "--no-index", "--find-links=wheels"]
    return step(guest, "pip install", f"{BIN}/python", f"{pip}/pip", "install", *options, "fastlymcpd", *TEST_TOOLS)


def check(guest, pytest_arguments):
    pytest = [f"{BIN}/pytest", "-q", "-m", "not extended"]
    steps = {
        "versions": ["sh", "-c", "uname -mr && python3 --version && node --version"],
        "the demo": [f"{BIN}/python", "-m", "tests.support.demo"],
    }
    steps |= {"pytest": [*pytest, *pytest_arguments]} if pytest_arguments else {file: [*pytest, file] for file in TESTS}
    failed = [title for title, argv in steps.items() if not step(guest, title, *argv)]
    return not failed


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.system.arm64", description=__doc__)
    parser.epilog = "Other arguments go to pytest, in place of the jail's test files."
    _, pytest_arguments = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        with emulate("aarch64", directory, build(directory), patience=MAX_SECONDS) as guest:
            return 0 if install(guest) and check(guest, pytest_arguments) else 1


if __name__ == "__main__":
    sys.exit(main())
