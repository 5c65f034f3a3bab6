"""[api]: where Fastly is, and how much one execution may ask of it."""

from ipaddress import ip_address
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from fastlymcpd.config.base import Count, FilePath, Seconds, SecretFile, Section
from fastlymcpd.config.http import split_authority


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be a URL such as https://api.fastly.com")
    if parts.path not in ("", "/") or parts.query or parts.fragment or "@" in parts.netloc:
        raise ValueError("must be a scheme, a host and a port, with no user, path or query")
    # urlsplit finds a host in text such as `x[::1]`, where the HTTP client would find another, or none.
    try:
        split_authority(parts.netloc)
        parts.hostname.encode("idna")  # as the resolver will, which refuses an empty or overlong label
    except ValueError:
        raise ValueError("must have an ASCII host name or an address, such as https://api.fastly.com") from None
    if parts.scheme == "http" and not _is_loopback(parts.hostname):
        raise ValueError("plain HTTP would expose tokens, so it is accepted for loopback only; use https://")
    return f"{parts.scheme}://{parts.netloc}"


OriginUrl = Annotated[str, AfterValidator(origin_url)]


class ApiSettings(Section):
    url: OriginUrl = "https://api.fastly.com"
    realtime_url: OriginUrl = "https://rt.fastly.com"
    ca_file: FilePath | None = None
    token_file: SecretFile | None = None
    max_response_bytes: Count = 32_000_000
    max_request_bytes: Annotated[int, Field(ge=1, lt=2**32)] = 64_000_000
    max_calls: Count = 2000
    max_concurrent_calls: Count = 100  # as many as Fastly's CLI uses to delete keys
    read_timeout_seconds: Seconds = 8
    write_timeout_seconds: Seconds = 30
