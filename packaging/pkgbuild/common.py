"""Where things are, and the few tools that every step uses."""

import fcntl
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from fastlymcpd import __version__

PACKAGING = Path(__file__).resolve().parents[1]
CHECKOUT = PACKAGING.parent
CACHE = CHECKOUT / ".cache" / "packages"
# Relative to the root of the installed system.
RUNTIME = Path("usr/lib/fastlymcpd/runtime")
DOC = Path("usr/share/doc/fastlymcpd")
OLDEST_GLIBC = (2, 28)
DEFAULT_MAINTAINER = "The fastlymcpd authors <maintainers@fastlymcpd.example>"


class BuildError(Exception):
    """The message says what to change."""


@dataclass(frozen=True, slots=True)
class Release:
    version: str
    number: int
    date: datetime
    maintainer: str

    @classmethod
    def of_checkout(cls, number: int, maintainer: str) -> Self:
        # It goes into a control file and a spec, where a line break starts a field and % a macro.
        if not (maintainer.isprintable() and re.fullmatch(r"[^<>%@\s][^<>%@]* <[^<>%@\s]+@[^<>%@\s]+>", maintainer)):
            raise BuildError(f"--maintainer {maintainer!r} is not of the form 'Name <name@example.com>'")
        seconds = os.environ.get("SOURCE_DATE_EPOCH") or time.time()
        return cls(__version__, number, datetime.fromtimestamp(int(seconds), UTC), maintainer)

    def __str__(self) -> str:
        return f"{self.version}-{self.number}"


def run(*argv: str | Path, env: Mapping[str, str] | None = None, stdin: bytes = b"") -> str:
    """Returns its stdout. `env` adds to ours."""
    try:
        done = subprocess.run(
            argv, env={**os.environ, "LC_ALL": "C.UTF-8", **(env or {})}, input=stdin, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise BuildError(f"{argv[0]} is not installed; docs/deployment.md lists what the build needs") from None
    if done.returncode:
        raise BuildError(f"{' '.join(map(str, argv))} failed:\n{(done.stdout + done.stderr).decode(errors='replace')}")
    return done.stdout.decode()


def put(path: Path, content: Path | str | bytes, mode: int = 0o644) -> None:
    """Makes a new file, so a tree that shares the old one through a hard link keeps it."""
    if isinstance(content, Path):
        content = content.read_bytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def link_tree(source: Path, destination: Path) -> None:
    shutil.copytree(source, destination, symlinks=True, copy_function=os.link, dirs_exist_ok=True)


def files_in(directory: Path) -> list[Path]:
    return sorted(path for path in directory.rglob("*") if path.is_file() and not path.is_symlink())


def fill(template: Path, **values: object) -> str:
    text = template.read_text()
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    return text


@contextmanager
def fresh_directory(path: Path) -> Iterator[Path]:
    """After a failure it stays, to be looked at."""
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    yield path
    shutil.rmtree(path)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
