"""Creates the runtime directory, with the control socket and the service record. Their clients are in control.py."""

import fcntl
import os
import socket
from collections.abc import Mapping
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.linux.sockets import exact_mode

DEFAULT_DIRECTORY = "/run/fastlymcpd"
CONTROL_SOCKET = "control"
RECORD = "service.json"
MAX_WAITING_RELOADS = 16


def directory(environ: Mapping[str, str]) -> Path:
    return Path((environ.get("RUNTIME_DIRECTORY") or DEFAULT_DIRECTORY).split(":")[0])


class Runtime:
    """Opened before the drop, so both files are root's and the service user can neither connect nor replace them."""

    def __init__(self, path: Path) -> None:
        """Raises OSError if the directory can't be used, and ConfigError if another supervisor is using it."""
        if is_running(path):
            raise ConfigError(f"Another supervisor is using {path}. Stop it, or set RUNTIME_DIRECTORY for this one.")
        with exact_mode(0o755):
            path.mkdir(exist_ok=True)
        for name in (RECORD, CONTROL_SOCKET):
            (path / name).unlink(missing_ok=True)
        self._path = path
        self._record = os.open(path / RECORD, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        # The kernel releases the lock when this process ends, so readers can tell a stale record.
        fcntl.lockf(self._record, fcntl.LOCK_EX)
        os.fchmod(self._record, 0o644)
        self.control = socket.socket(socket.AF_UNIX)
        with exact_mode(0o600):
            self.control.bind(str(path / CONTROL_SOCKET))
        self.control.listen(MAX_WAITING_RELOADS)
        self.control.setblocking(False)

    def write_private(self, name: str, text: str) -> None:
        """Call it before the drop, after which the service user can neither read nor change the file."""
        (self._path / name).unlink(missing_ok=True)
        with exact_mode(0o600), (self._path / name).open("x") as file:
            file.write(text)

    def publish(self, record: bytes) -> None:
        # Padded to the file's length, so that a single write replaces all of the previous record.
        os.pwrite(self._record, record.ljust(os.fstat(self._record).st_size), 0)


def is_running(path: Path) -> bool:
    try:
        with (path / RECORD).open("rb") as record:
            fcntl.lockf(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
