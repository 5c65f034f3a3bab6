"""The sockets that systemd's socket unit passes."""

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
