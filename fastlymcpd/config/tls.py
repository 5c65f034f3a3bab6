"""The listener's certificate and key. They are read here and parsed in the listener, since root may be reading."""

import logging
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from fastlymcpd.config.http import HttpSettings
from fastlymcpd.config.text import read_text

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TlsFiles:
    """The PEM text of each file."""

    certificate: str
    key: str = field(repr=False)
    client_ca: str | None


def read_tls_files(settings: HttpSettings, check_file: Callable[[Path], None] = lambda _: None) -> TlsFiles | None:
    """None if TLS is off. `check_file` may refuse a file. Raises ConfigError."""

    def read(path: Path, name: str) -> str:
        check_file(path)
        return read_text(path, f"http.{name}")

    if not (settings.tls_cert_file and settings.tls_key_file):
        return None
    files = TlsFiles(
        read(settings.tls_cert_file, "tls_cert_file"),
        read(settings.tls_key_file, "tls_key_file"),
        read(settings.tls_client_ca_file, "tls_client_ca_file") if settings.tls_client_ca_file else None,
    )
    if settings.tls_key_file.stat().st_mode & stat.S_IROTH:
        log.warning("every user can read the TLS key. Run: chmod 600 %s", settings.tls_key_file)
    return files
