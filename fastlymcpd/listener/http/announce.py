"""Tells the operator where the listener is, and what that exposes."""

import logging
import socket
import sys
from contextlib import suppress

from fastlymcpd import __version__
from fastlymcpd.listener.http.hosts import reaches_network
from fastlymcpd.listener.http.listener import ListenerParts

log = logging.getLogger(__name__)


def announce(parts: ListenerParts) -> None:
    http = parts.settings.http
    if reaches_network(parts.sockets) and not parts.tls:
        log.warning("tokens cross the network in plain HTTP here. Set http.tls_cert_file and http.tls_key_file.")
    mode = "one-token http" if parts.own_token else "remote http"
    lines = [f"fastlymcpd ({mode}) version={__version__} response-mode={http.response_mode}"]
    if parts.metrics_socket:
        lines.append(f"metrics at {_url(parts.metrics_socket, '/metrics')}")
    lines += [f"listening on {_url(sock, http.path, 'https' if parts.tls else 'http')}" for sock in parts.sockets]
    # Not through logging: scripts wait for the last line, exactly as it is.
    with suppress(OSError):
        print("\n".join(lines) + "\n", end="", file=sys.stderr, flush=True)


def _url(sock: socket.socket, path: str, scheme: str = "http") -> str:
    if sock.family == socket.AF_UNIX:
        return f"unix:{sock.getsockname()}:{path}"
    host, port = sock.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{scheme}://[{host}]:{port}{path}" if ":" in host else f"{scheme}://{host}:{port}{path}"
