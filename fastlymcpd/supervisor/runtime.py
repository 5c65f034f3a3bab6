"""The runtime directory: the socket that `fastlymcpd reload` calls, and the record that `doctor` reads."""

import fcntl
import os
import socket
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import Protection
from fastlymcpd.linux.sockets import exact_mode

DEFAULT_DIRECTORY = "/run/fastlymcpd"
CONTROL_SOCKET = "control"
RECORD = "service.json"
RELOADED = "reloaded"
MAX_WAITING_RELOADS = 16


class ServiceRecord(BaseModel, frozen=True):
    """Holds nothing secret: anyone may read it."""

    pid: int
    uid: int
    protections: list[Protection]


def directory(environ: Mapping[str, str]) -> Path:
    return Path((environ.get("RUNTIME_DIRECTORY") or DEFAULT_DIRECTORY).split(":")[0])


class Runtime:
    """Opened before the drop, so both files are root's and the service user can neither call nor replace them."""

    def __init__(self, path: Path) -> None:
        """Raises OSError if the directory can't be used, and ConfigError if another supervisor is using it."""
        if _is_running(path):
            raise ConfigError(f"Another supervisor is using {path}. Stop it, or set RUNTIME_DIRECTORY for this one.")
        with exact_mode(0o755):
            path.mkdir(exist_ok=True)
        for name in (RECORD, CONTROL_SOCKET):
            (path / name).unlink(missing_ok=True)
        self._record = os.open(path / RECORD, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        # The lock ends with this process, which tells a live record from a stale one.
        fcntl.lockf(self._record, fcntl.LOCK_EX)
        os.fchmod(self._record, 0o644)
        self.control = socket.socket(socket.AF_UNIX)
        with exact_mode(0o600):
            self.control.bind(str(path / CONTROL_SOCKET))
        self.control.listen(MAX_WAITING_RELOADS)
        self.control.setblocking(False)

    def publish(self, record: ServiceRecord) -> None:
        # One write that never shortens the file, so that a reader finds no remains of the last one.
        os.pwrite(self._record, record.model_dump_json().encode().ljust(os.fstat(self._record).st_size), 0)


def _is_running(path: Path) -> bool:
    try:
        with (path / RECORD).open("rb") as record:
            fcntl.lockf(record, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def running_service(path: Path) -> ServiceRecord | None:
    """None unless a supervisor is running and has had a listener ready."""
    try:
        return ServiceRecord.model_validate_json((path / RECORD).read_bytes()) if _is_running(path) else None
    except (OSError, ValidationError):
        return None


def request_reload(path: Path) -> str | None:
    """Connecting is the whole request, so the supervisor parses nothing. Returns why the reload failed, if it did."""
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(path / CONTROL_SOCKET))
            with connection.makefile(encoding="utf-8") as stream:
                answer = stream.read()
        except PermissionError:
            return "Only the user who started the service may reload it. Run this as root."
        except OSError as error:
            return f"No supervisor answers at {path / CONTROL_SOCKET}: {error.strerror or error}. Start the service."
    return None if answer == RELOADED else answer or "The supervisor ended before it answered. See its log."
