"""Binds the listening sockets."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.http import HttpSettings, MetricsSettings

BACKLOG_CONNECTIONS = 1024


class AddressBusy(Exception):
    """The address is in use or not yet assigned. Unlike a ConfigError, this may be temporary."""


def bind_http(settings: HttpSettings) -> list[socket.socket]:
    if settings.socket:
        return [_bind_unix(settings.socket, int(settings.socket_mode, 8))]
    return _bind_tcp(settings.bind_host, settings.port, "http.host and http.port")


def bind_metrics(settings: MetricsSettings) -> socket.socket | None:
    return (
        None if settings.port is None else _bind_tcp(settings.host, settings.port, "metrics.host and metrics.port")[0]
    )


@contextmanager
def exact_mode(mode: int) -> Iterator[None]:
    """Sets the umask so that new sockets and directories get `mode`. A later chmod could follow a symlink."""
    previous = os.umask(0o777 & ~mode)
    try:
        yield
    finally:
        os.umask(previous)


def remove_if_stale(path: Path) -> None:
    """Removes a socket file on which nothing listens, and leaves anything else alone."""
    with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        if path.is_socket() and probe.connect_ex(str(path)) == errno.ECONNREFUSED:
            path.unlink()


def _bind_tcp(host: str, port: int, setting: str) -> list[socket.socket]:
    """A socket for each address of `host` that this machine has, all on one port."""
    place = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    try:
        addresses = dict.fromkeys(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError):
        raise ConfigError(f"can't listen on {place}: no such host. Change {setting}.") from None
    bound: list[socket.socket] = []
    for remaining, (family, _, _, _, address) in zip(reversed(range(len(addresses))), addresses, strict=True):
        try:
            where = (address[0], port, *address[2:])
            dual = address[0] == "::"
            bound.append(socket.create_server(where, family=family, backlog=BACKLOG_CONNECTIONS, dualstack_ipv6=dual))
        except (OSError, ValueError) as error:
            code = error.errno if isinstance(error, OSError) else errno.EAFNOSUPPORT
            # `localhost` names ::1 even where IPv6 is off.
            if code in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) and (bound or remaining):
                continue
            for sock in bound:
                sock.close()
            raise _explain(code, place, setting) from None
        port = bound[0].getsockname()[1]
    return bound


def _bind_unix(path: Path, mode: int) -> socket.socket:
    remove_if_stale(path)
    sock = socket.socket(socket.AF_UNIX)
    try:
        if path.exists() and not path.is_socket():
            raise OSError(errno.EEXIST, "")
        with exact_mode(mode):
            sock.bind(str(path))
        sock.listen(BACKLOG_CONNECTIONS)
    except OSError as error:
        sock.close()
        raise _explain(error.errno or errno.ENAMETOOLONG, str(path), "http.socket") from None
    return sock


def _explain(code: int | None, place: str, setting: str) -> Exception:
    if code == errno.EADDRINUSE:
        return AddressBusy(f"can't listen on {place}: it is already in use. Stop what holds it, or change {setting}.")
    if code == errno.EADDRNOTAVAIL:
        return AddressBusy(f"can't listen on {place}: this machine has no such address now. Change {setting}.")
    return ConfigError(f"can't listen on {place}: {os.strerror(code or errno.EINVAL)}. Change {setting}.")
