"""The Host and Origin checks, which keep a web page from reaching the server through a browser; and CORS."""

import socket
from collections.abc import Sequence
from contextlib import suppress

from fastlymcpd.auth.address import parse_ip
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.http import HttpSettings, split_authority

_LOOPBACK_HOSTS = ("127.0.0.1", "[::1]", "localhost")
_CORS_HEADERS = {
    "Vary": "Origin",
    "Access-Control-Allow-Methods": "GET, POST, DELETE, OPTIONS",
    "Access-Control-Allow-Headers": "Content-Type, Accept, Authorization, Fastly-Key, Fastly-MCP-Read-Only, "
    "Fastly-MCP-Max-Result-Bytes, Last-Event-ID, Mcp-Method, Mcp-Name, Mcp-Protocol-Version, Mcp-Session-Id, "
    "X-API-Key, X-Request-Id, Traceparent, Tracestate",
    "Access-Control-Expose-Headers": "Mcp-Session-Id, Retry-After, WWW-Authenticate, X-Request-Id",
}


def reaches_network(sockets: Sequence[socket.socket]) -> bool:
    return any(not parse_ip(host).is_loopback for host, _ in _tcp_addresses(sockets))


def require_token_off_loopback(sockets: Sequence[socket.socket], deployment_tokens: Sequence[str]) -> None:
    if reaches_network(sockets) and not deployment_tokens:
        raise ConfigError(
            "off loopback, anyone could use this server's Fastly token. Put a bearer token in http.auth_token_file, "
            "or run `fastlymcpd serve`, where each caller brings a token."
        )


def _tcp_addresses(sockets: Sequence[socket.socket]) -> list[tuple[str, int]]:
    return [sock.getsockname()[:2] for sock in sockets if sock.family != socket.AF_UNIX]


class Hosts:
    """DNS rebinding depends only on the name, so a name without a port allows any port, as proxies need."""

    def __init__(self, settings: HttpSettings, sockets: Sequence[socket.socket]) -> None:
        addresses = _tcp_addresses(sockets)
        self._allowed = {split_authority(host) for host in (*_LOOPBACK_HOSTS, *settings.allow_hosts)}
        self._allowed |= {(host.lower(), None) for host in (settings.bind_host, *dict(addresses))}
        self._on_network = settings.allow_network or reaches_network(sockets)
        if self._on_network:
            self._allowed.add((socket.gethostname().lower(), None))
        # The server has no pages, so its own origin is never a browser's.
        own = (f"http://{host}:{port}" for host in _LOOPBACK_HOSTS for _, port in addresses)
        self._origins = {*settings.allow_origins, *own}

    def check_host(self, host: str) -> None:
        with suppress(ValueError):
            name, port = split_authority(host)
            if (name, None) in self._allowed or (name, port) in self._allowed:
                return
            # DNS rebinding needs a name, so an IP address is safe.
            if self._on_network and parse_ip(name):
                return
        message = "This server does not answer to that Host. Its operator can add the name to http.allow_hosts."
        raise Refusal(Category.HOST_REJECTED, message)

    def cors_headers(self, origins: Sequence[str]) -> dict[str, str]:
        """The headers for the response, if the request's Origin is allowed."""
        if not origins:
            return {}
        if len(origins) > 1 or not origins[0].isascii() or origins[0].lower() not in self._origins:
            message = "That Origin is not allowed. The server's operator can add it to http.allow_origins."
            raise Refusal(Category.ORIGIN_REJECTED, message)
        return {"Access-Control-Allow-Origin": origins[0], **_CORS_HEADERS}
