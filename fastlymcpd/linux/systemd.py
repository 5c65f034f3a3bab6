"""What systemd passes to a service: listening sockets and a stream to the journal. See systemd.exec(5)."""

import os
import socket
from collections.abc import Mapping

from fastlymcpd.config.base import ConfigError

SD_LISTEN_FDS_START = 3


def inherited_sockets(environ: Mapping[str, str]) -> list[socket.socket]:
    if environ.get("LISTEN_PID") != str(os.getpid()):
        return []
    advice = "Give the socket unit only ListenStream= lines, and Accept=no."
    try:
        count = int(environ.get("LISTEN_FDS", "0"))
        sockets = [socket.socket(fileno=SD_LISTEN_FDS_START + index) for index in range(count)]
    except (OSError, ValueError) as error:
        raise ConfigError(f"LISTEN_FDS does not count open sockets: {error}. {advice}") from error
    for inherited in sockets:
        if inherited.type != socket.SOCK_STREAM or not inherited.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
            raise ConfigError(f"Descriptor {inherited.fileno()} is not a listening stream socket. {advice}")
    return sockets


def stderr_is_journal() -> bool:
    """The variable alone is not enough: it is inherited by processes whose stderr has since been redirected."""
    try:
        stderr = os.fstat(2)
    except OSError:
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"
