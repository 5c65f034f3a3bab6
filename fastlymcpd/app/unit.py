"""What the packaged unit and the operator's drop-ins let the service reach. It reads files, and needs no systemd."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.text import read_text

UNIT_DIRECTORIES = (Path("/etc/systemd/system"), Path("/run/systemd/system"))
WRITABLE = (Path("/var/log/fastlymcpd"), Path("/var/lib/fastlymcpd"), Path("/run/fastlymcpd"))
# ProtectHome= hides the first three, and PrivateTmp= the others.
HIDDEN = (Path("/home"), Path("/root"), Path("/run/user"), Path("/tmp"), Path("/var/tmp"))

# The directives that make a directory writable, and what their relative paths are under.
_GRANTS = {
    "ReadWritePaths": "/",
    "BindPaths": "/",
    "LogsDirectory": "/var/log",
    "StateDirectory": "/var/lib",
    "RuntimeDirectory": "/run",
}


def granted_directories() -> list[Path]:
    added = (Path(base, _inside(word)) for name, base in _GRANTS.items() for word in _words(name))
    return [*WRITABLE, *added]


def can_write(path: Path) -> bool:
    return is_under(path, *granted_directories())


def hides(path: Path) -> bool:
    bound = (Path(_inside(word)) for word in _words("Bind(?:ReadOnly)?Paths"))
    return is_under(path, *HIDDEN) and not is_under(path, *bound) and not any(_words("ProtectHome|PrivateTmp"))


def holds_the_socket() -> bool:
    """Whether fastlymcpd.socket is enabled, so that the address in the config is not used."""
    links = ("fastlymcpd.service.requires", "sockets.target.wants")
    return any((each / link / "fastlymcpd.socket").is_symlink() for each in UNIT_DIRECTORIES for link in links)


def is_under(path: Path, *directories: Path) -> bool:
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(directory)) for directory in directories)


def _inside(word: str) -> str:
    """The path as the service sees it, in `-SOURCE:DESTINATION:OPTIONS`."""
    return word.lstrip("-+").split(":")[:2][-1]


def _words(directive: str) -> Iterator[str]:
    for directory in UNIT_DIRECTORIES:
        for file in (directory / "fastlymcpd.service", *directory.glob("fastlymcpd.service.d/*.conf")):
            with suppress(ConfigError):
                text = read_text(file, "the unit").replace("\\\n", " ")
                for value in re.findall(rf"^\s*(?:{directive})[ \t]*=(.*)", text, re.MULTILINE):
                    yield from (quoted or bare for quoted, bare in re.findall(r'"([^"]+)"|(\S+)', value))
