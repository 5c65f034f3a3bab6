"""How other commands talk to a running supervisor: `reload` uses its socket, and `doctor` reads its record."""

import socket
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.identity import Finding
from fastlymcpd.supervisor.root.rotation import read_fresh_tokens
from fastlymcpd.supervisor.root.runtime import CONTROL_SOCKET, RECORD, is_running

RELOADED = "reloaded"


class ServiceRecord(BaseModel, frozen=True):
    """Holds nothing secret: anyone may read it."""

    pid: int
    uid: int
    protections: list[Protection]
    findings: list[Finding] = []


def running_service(path: Path) -> ServiceRecord | None:
    """None unless a supervisor is running and has had a listener ready."""
    try:
        return ServiceRecord.model_validate_json((path / RECORD).read_bytes()) if is_running(path) else None
    except (OSError, ValidationError):
        return None


def request_reload(path: Path) -> str | None:
    """Connecting is the request, and the tokens that were read anew follow. Returns why it failed, if it did."""
    tokens = read_fresh_tokens(path)
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(str(path / CONTROL_SOCKET))
            with suppress(BrokenPipeError):  # it has answered already
                connection.sendall(tokens.model_dump_json().encode() if tokens else b"")
                connection.shutdown(socket.SHUT_WR)
            with connection.makefile(encoding="utf-8") as stream:
                answer = stream.read()
        except PermissionError:
            return "Only the user who started the service may reload it. Run this as root."
        except OSError as error:
            return f"No supervisor answers at {path / CONTROL_SOCKET}: {error.strerror or error}. Start the service."
    return None if answer == RELOADED else answer or "The supervisor ended before it answered. See its log."
