"""[changes]: where changes are kept, and for how long."""

import re
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AfterValidator

from fastlymcpd.config.base import Count, Seconds, SecretFile, Section

SQLITE = "sqlite"
SERVICE_STATE_DIRECTORY = Path("/var/lib/fastlymcpd")
_POSTGRES_PORT = 5432
_URL_OPTIONS = ("user", "sslmode", "sslrootcert", "sslcert", "sslkey", "target_session_attrs")


def _servers(url: str) -> list[tuple[str, int]]:
    """A URL may list several, with commas. A host that starts with "/" is the directory of a Unix socket."""
    authority = re.split("[/?#]", url.partition("://")[2])[0].rpartition("@")[2]
    servers = [urlsplit(f"//{server}") for server in authority.split(",")]
    if not all(server.hostname for server in servers):
        raise ValueError("a host is missing")
    return [(unquote(server.hostname or ""), server.port or _POSTGRES_PORT) for server in servers]


def _store(url: str) -> str:
    if url == SQLITE:
        return url
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError('must be "sqlite", or a URL such as postgresql://fastlymcpd@db.example.com/fastlymcpd')
    # Look at the text, not its parts: a password with a "/", "?" or "#" in it would end up in another part.
    if ":" in url.partition("://")[2].rpartition("@")[0] or "password=" in url.lower():
        raise ValueError("must not hold a password; put it in the file that changes.password_file names")
    try:
        options = parse_qsl(url.partition("?")[2], strict_parsing=True)
        _servers(url)
    except ValueError:
        raise ValueError("must be a URL such as postgresql://fastlymcpd@db.example.com/fastlymcpd") from None
    if any(name not in _URL_OPTIONS for name, _ in options):
        raise ValueError(f"may have only these options: {', '.join(_URL_OPTIONS)}")
    return url


class ChangesSettings(Section):
    store: Annotated[str, AfterValidator(_store)] = SQLITE
    key_file: SecretFile | None = None
    password_file: SecretFile | None = None
    timeout_seconds: Seconds = 10
    record: bool = True
    keep_days: Count = 30
    max_mb: Count = 1024
    plan_seconds: Seconds = 3600

    @property
    def tcp_servers(self) -> list[tuple[str, int]]:
        """The hosts and ports that the store connects to."""
        return [] if self.store == SQLITE else [each for each in _servers(self.store) if not each[0].startswith("/")]
