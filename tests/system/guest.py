"""A running Debian guest under QEMU, with no network device, driven through a virtio-serial port.

`python -m tests.system.guest SUITE DIRECTORY` keeps one up, for `pytest tests/system --guest DIRECTORY`.
"""

import json
import signal
import socket
import subprocess
import sys
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

from tests.system.image import image

# Emulation is ten to fifty times slower than the host, and varies fourfold.
PATIENCE_SECONDS = 300
# With addresses that never change, QEMU translates each program once.
KERNEL_ARGUMENTS = "norandmaps root=/dev/vda rootfstype=ext4 rw console=ttyS0 quiet panic=-1 mitigations=off"


def wait_for(condition, what, timeout=PATIENCE_SECONDS):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up after {timeout} s of waiting for {what}"
        time.sleep(0.5)
    return value


class Guest:
    def __init__(self, directory, patience=PATIENCE_SECONDS):
        self._patience = patience
        self._socket = socket.socket(socket.AF_UNIX)
        wait_for(lambda: self._socket.connect_ex(str(directory / "commands")) == 0, "QEMU's socket", patience / 10)
        self._reader = self._socket.makefile("rb")

    def close(self):
        self._reader.close()
        self._socket.close()

    def run(self, *argv, user=None, stdin=b"", check=True, timeout=None):
        """Runs a command to its end, as root unless `user` is given. The output is text."""
        argv, timeout = [str(argument) for argument in argv], timeout or self._patience
        if user:
            argv = ["setpriv", f"--reuid={user}", f"--regid={self.group(user)}", "--clear-groups", *argv]
        reply, stdout = self._ask({"argv": argv, "timeout": timeout}, stdin, timeout + 60)
        result = subprocess.CompletedProcess(argv, reply["status"], stdout.decode(errors="replace"), reply["stderr"])
        assert not check or result.returncode == 0, f"{argv}: {result.returncode}\n{result.stdout}{result.stderr}"
        return result

    def output(self, *argv, **options):
        return self.run(*argv, **options).stdout.strip()

    def succeeds(self, *argv, **options):
        return self.run(*argv, check=False, **options).returncode == 0

    def group(self, user):
        return self.output("id", "-g", user)

    def read(self, path):
        return self.run("cat", path).stdout

    def write(self, path, content, mode=0o644):
        content = content.encode() if isinstance(content, str) else content
        reply, _ = self._ask({"path": str(path), "mode": mode}, content, self._patience)
        assert reply["status"] == 0, reply["stderr"]

    def reboot(self):
        self.run("systemd-run", "--on-active=1", "--timer-property=AccuracySec=100ms", "systemctl", "reboot")
        self.wait_for_boot()

    def wait_for_boot(self):
        self._receive("booted", self._patience)
        wait_for(
            lambda: self.run("systemctl", "is-system-running", check=False).stdout.strip() in ("running", "degraded"),
            "the end of the boot",
            self._patience,
        )

    def _ask(self, header, payload, timeout):
        name = uuid.uuid4().hex
        self._socket.settimeout(timeout)
        self._socket.sendall(json.dumps({**header, "id": name, "size": len(payload)}).encode() + b"\n" + payload)
        return self._receive(name, timeout)

    def _receive(self, name, timeout):
        """Skips the answers to requests that an interrupted test left behind."""
        self._socket.settimeout(timeout)
        while line := self._reader.readline():
            reply = json.loads(line)
            payload = self._reader.read(reply["size"])
            if reply["id"] == name:
                return reply, payload
        raise ConnectionError("QEMU has ended; see console.log in the guest's directory")


def boot(suite, directory, *qemu_options):
    """A fresh guest. What it writes survives its reboots and goes when it ends."""
    built = image(suite)
    machine = {
        "-machine": "q35",
        "-cpu": "Nehalem",
        "-m": "3072",
        "-kernel": built.kernel,
        "-initrd": built.initrd,
        "-append": KERNEL_ARGUMENTS,
        "-drive": f"file={built.disk},format=raw,if=virtio,snapshot=on",
    }
    return emulate("x86_64", directory, machine, *qemu_options)


@contextmanager
def emulate(architecture, directory, machine, *qemu_options, patience=PATIENCE_SECONDS):
    """Yields the Guest once it has booted. `machine` has QEMU's options for its hardware and what it boots."""
    options = machine | {
        "-accel": "tcg",
        "-smp": "1",
        "-nic": "none",
        "-display": "none",
        "-serial": f"file:{directory}/console.log",
        "-chardev": f"socket,id=commands,path={directory}/commands,server=on,wait=off",
    }
    devices = ["-device", "virtio-serial-pci", "-device", "virtserialport,chardev=commands,name=commands"]
    argv = [
        f"qemu-system-{architecture}",
        "-nodefaults",
        *(word for pair in options.items() for word in pair),
        *devices,
    ]
    with subprocess.Popen(["setpriv", "--pdeathsig=KILL", *argv, *qemu_options], stdin=subprocess.DEVNULL) as qemu:
        try:
            with closing(Guest(directory, patience)) as guest:
                guest.wait_for_boot()
                yield guest
        finally:
            qemu.kill()


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    with boot(sys.argv[1], Path(sys.argv[2])) as kept:
        kept.close()  # The port serves one client at a time.
        print("the guest is up; Ctrl-C ends it", flush=True)
        signal.pause()
