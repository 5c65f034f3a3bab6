"""[http] and [metrics]: the listening addresses, and which requests are accepted."""

import re
from ipaddress import IPv6Address, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fastlymcpd.config.base import KIB, MIB, Count, FilePath, Seconds, SecretFile, Section

HEALTH_PATH = "/healthz"
READY_PATH = "/readyz"

_AUTHORITY = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+))(?::([0-9]{1,5}))?")
_PATH = re.compile(r"/|(/[A-Za-z0-9._~!$&'()*+,;=:@-]+)+/?")


def split_authority(authority: str) -> tuple[str, int | None]:
    """The name or address in `host[:port]`, normalised, and the port. Raises ValueError."""
    found = _AUTHORITY.fullmatch(authority.lower())
    if not found or int(found[3] or 0) > 65535:
        raise ValueError("must be a name or an address, with an optional port: mcp.example.com, [::1]:8231")
    name = str(IPv6Address(found[1])) if found[1] else found[2].removesuffix(".")
    return name, int(found[3]) if found[3] else None


def _allowed_host(host: str) -> str:
    bracketed = f"[{host}]" if host.count(":") > 1 and "[" not in host else host
    split_authority(bracketed)
    return bracketed


def _allowed_origin(origin: str) -> str:
    origin = origin.lower().removesuffix("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+", origin):
        raise ValueError("must be a scheme and a host, such as https://app.example.com, with no path or wildcard")
    # Browsers leave a default port out.
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(origin.partition(":")[0], ""))


def _network(proxy: str) -> str:
    try:
        network = ip_network(proxy, strict=False)
    except ValueError:
        raise ValueError("must be an IP address or a network, such as 127.0.0.1 or 10.0.0.0/8") from None
    # Peers are compared in their IPv4 form.
    if network.version == 6 and (mapped := network.network_address.ipv4_mapped):
        return f"{mapped}/{network.prefixlen - 96}"
    return proxy


def _path(path: str) -> str:
    if not _PATH.fullmatch(path) or {".", ".."} & set(path.split("/")):
        raise ValueError("must be a plain path such as /mcp, with no dot segment, escape or query")
    if path.rstrip("/") in (HEALTH_PATH, READY_PATH):
        raise ValueError("is taken by a health check; choose another path")
    return path


def _socket_mode(mode: str) -> str:
    if not re.fullmatch("0?[0-7]{3}", mode):
        raise ValueError('must be an octal mode, such as "0660"')
    return mode


class HttpSettings(Section):
    host: str | None = None
    port: Annotated[int, Field(ge=0, le=65535)] = 8231
    path: Annotated[str, AfterValidator(_path)] = "/mcp"
    socket: FilePath | None = None
    socket_mode: Annotated[str, AfterValidator(_socket_mode)] = "0660"
    allow_network: bool = False
    allow_origins: list[Annotated[str, AfterValidator(_allowed_origin)]] = Field(default_factory=list)
    allow_hosts: list[Annotated[str, AfterValidator(_allowed_host)]] = Field(default_factory=list)
    trusted_proxies: list[Annotated[str, AfterValidator(_network)]] = Field(default_factory=list)
    response_mode: Literal["auto", "json", "sse"] = "auto"
    auth_token_file: SecretFile | None = None
    require_auth_token: bool = False
    tls_cert_file: FilePath | None = None
    tls_key_file: SecretFile | None = None
    tls_client_ca_file: FilePath | None = None
    drain_grace_seconds: Annotated[float, Field(ge=0)] = 0
    max_body_bytes: Annotated[int, Field(ge=KIB)] = 4 * MIB
    max_connections: Count = 4096
    max_in_flight: Count = 512
    max_in_flight_per_token: Count = 128
    header_seconds: Seconds = 10
    body_seconds: Seconds = 30
    # Longer than a proxy's own (60 s for nginx), so that the proxy is the one to close.
    idle_seconds: Seconds = 120

    @model_validator(mode="after")
    def _tls_is_complete(self) -> Self:
        if any(self.tls_files) and not (self.tls_cert_file and self.tls_key_file):
            raise ValueError("TLS needs both `tls_cert_file` and `tls_key_file`, which may name the same file")
        return self

    @property
    def tls_files(self) -> tuple[Path | None, ...]:
        return self.tls_cert_file, self.tls_key_file, self.tls_client_ca_file

    @property
    def bind_host(self) -> str:
        return (self.host or ("0.0.0.0" if self.allow_network else "127.0.0.1")).strip("[]")


def _address(host: str) -> str:
    try:
        return str(ip_address(host.removeprefix("[").removesuffix("]")))
    except ValueError:
        raise ValueError('must be an IP address without a port, such as "192.0.2.11", or "::" for all') from None


class MetricsSettings(Section):
    host: Annotated[str, AfterValidator(_address)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] | None = None
