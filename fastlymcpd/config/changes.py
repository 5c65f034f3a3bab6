"""[changes]: where changes are kept, and for how long."""

from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator

from fastlymcpd.config.base import Count, FilePath, Seconds, Section

SQLITE = "sqlite"
_URL_OPTIONS = ("host", "port", "user", "sslmode", "sslrootcert", "sslcert", "sslkey", "target_session_attrs")


def _store(url: str) -> str:
    if url == SQLITE:
        return url
    if not url.startswith(("postgresql://", "postgres://")):
        raise ValueError('must be "sqlite", or a URL such as postgresql://fastlymcpd@db.example.com/fastlymcpd')
    # Look at the text, not its parts: a password with a "/", "?" or "#" in it would end up in another part.
    if ":" in url.partition("://")[2].rpartition("@")[0] or "password=" in url.lower():
        raise ValueError("must not hold a password; put it in the file that changes.password_file names")
    try:
        options = parse_qsl(urlsplit(url).query, strict_parsing=True)
    except ValueError:
        raise ValueError("must be a URL such as postgresql://fastlymcpd@db.example.com/fastlymcpd") from None
    if any(name not in _URL_OPTIONS for name, _ in options):
        raise ValueError(f"may have only these options: {', '.join(_URL_OPTIONS)}")
    return url


class ChangesSettings(Section):
    store: Annotated[str, AfterValidator(_store)] = SQLITE
    key_file: FilePath | None = None
    password_file: FilePath | None = None
    timeout_seconds: Seconds = 10
    record: bool = True
    keep_days: Count = 30
    max_mb: Count = 1024
    plan_seconds: Seconds = 3600
