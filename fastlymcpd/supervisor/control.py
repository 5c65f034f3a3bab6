"""How other commands talk to a running supervisor: `reload` uses its socket, and `doctor` reads its record."""

import socket
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fastlymcpd.config.hardening import Protection
from fastlymcpd.supervisor.root.runtime import CONTROL_SOCKET, RECORD, is_running

RELOADED = "reloaded"


class ServiceRecord(BaseModel, frozen=True):
    """Holds nothing secret: anyone may read it."""

    pid: int
    uid: int
    protections: list[Protection]


def running_service(path: Path) -> ServiceRecord | None:
    """None unless a supervisor is running and has had a listener ready."""
    try:
        return ServiceRecord.model_validate_json((path / RECORD).read_bytes()) if is_running(path) else None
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
