"""Opens the files of one directory, and nothing else. Every method blocks, and raises CallError.

A path is walked from the root one descriptor at a time, following no link. Each check is made on a descriptor, and the
file is read through the one that was checked, so there is no name to swap in between.
"""

import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path, PurePosixPath

from fastlymcpd.broker.errors import CallError, shown
from fastlymcpd.broker.request.call import FilePin
from fastlymcpd.config.base import KIB, ConfigError

CHUNK_BYTES = 256 * KIB
MAX_NAME_CHARS = 1024
MIN_SECRET_CHARS = 16  # a shorter one turns up in innocent files
NAME_HINT = 'Name a file by its path inside the input directory, such as "redirects.csv" or "pkg/app.tar.gz".'
COPY_HINT = "Ask the user to put a plain copy of the file in the input directory."
OWN_HINT = "The server's token, keys, config, audit trail and store are never given to a snippet or sent."

_Identity = tuple[int, int]  # a device and an inode


class InputDirectory:
    def __init__(self, path: Path, excluded: Sequence[Path] = (), secrets: Sequence[str] = ()) -> None:
        """Nothing at or below an `excluded` path is opened, and no file that holds one of `secrets` is read.

        Raises ConfigError.
        """
        try:
            self._root = path.resolve(strict=True)
        except (OSError, RuntimeError) as error:
            raise ConfigError(f"inputs.directory: {path}: {getattr(error, 'strerror', error)}") from None
        if not self._root.is_dir():
            raise ConfigError(f"inputs.directory: {path} is not a directory")
        self._excluded = excluded
        self._secrets = [secret.encode() for secret in secrets if len(secret) >= MIN_SECRET_CHARS]

    def size(self, name: str) -> int:
        with self._open(name) as file:
            return os.fstat(file.fileno()).st_size

    def read(self, name: str, max_bytes: int) -> tuple[FilePin, bytes]:
        data = b"".join(self.chunks(name, max_bytes))
        return FilePin(name=name, size=len(data), sha256=hashlib.sha256(data).hexdigest()), data

    def pin(self, name: str, max_bytes: int) -> FilePin:
        size, digest = 0, hashlib.sha256()
        for chunk in self.chunks(name, max_bytes):
            size += len(chunk)
            digest.update(chunk)
        return FilePin(name=name, size=size, sha256=digest.hexdigest())

    def is_unchanged(self, pin: FilePin) -> bool:
        try:
            return self.pin(pin["name"], pin["size"])["sha256"] == pin["sha256"]
        except CallError:
            return False

    def chunks(self, name: str, max_bytes: int) -> Iterator[bytes]:
        """Never more than `max_bytes` in all. What it gave is the whole file only if it ends with no error."""
        overlap, tail = max(map(len, self._secrets), default=1), b""
        with self._open(name) as file:
            before = os.fstat(file.fileno())
            check_size(name, left := before.st_size, max_bytes)
            # The files of /proc and /sys give a false size, so they fail here too.
            while (chunk := _read(name, file)) and (left := left - len(chunk)) >= 0:
                searched = tail + chunk
                if any(secret in searched for secret in self._secrets):
                    raise refused(name, "holds the server's own token or key", OWN_HINT)
                tail = searched[-overlap:]
                yield chunk
            if left or os.fstat(file.fileno()).st_mtime_ns != before.st_mtime_ns:
                raise changed(name)

    def _open(self, name: str) -> FileIO:
        parts = _parts(name)
        excluded = self._excluded_identities()
        try:
            with ExitStack() as opened:
                parent = current = os.open("/", os.O_PATH)
                opened.callback(os.close, current)
                for part in (*self._root.parts[1:], *parts):
                    # O_PATH neither waits for a FIFO's writer nor calls a device's driver.
                    parent, current = current, os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=current)
                    opened.callback(os.close, current)
                    found = os.fstat(current)
                    if stat.S_ISLNK(found.st_mode):
                        raise refused(name, "is reached through a symbolic link, and none is followed", COPY_HINT)
                    if (found.st_dev, found.st_ino) in excluded:
                        raise refused(name, "is one of the server's own, or is in inputs.exclude", OWN_HINT)
                # Links are counted through the name: by the descriptor, one that was just removed would be missed.
                _check_plain(name, found, os.stat(parts[-1], dir_fd=parent, follow_symlinks=False))
                return FileIO(f"/proc/self/fd/{current}")
        except (FileNotFoundError, NotADirectoryError):
            raise refused(name, "does not exist", NAME_HINT) from None
        except OSError as error:
            raise refused(name, f"can't be opened: {error.strerror}") from None

    def _excluded_identities(self) -> set[_Identity]:
        """Looked up each time, since the store is made on first use and a token's file may be replaced."""
        identities = set()
        for path in self._excluded:
            with suppress(OSError):
                found = path.stat()
                identities.add((found.st_dev, found.st_ino))
        return identities


def refused(name: str, why: str, hint: str | None = None) -> CallError:
    return CallError(f"The input file {shown(name)} {why}.", hint=hint)


def changed(name: str) -> CallError:
    return refused(name, "changed while it was being read", "Try again when it has been written in full.")


def check_size(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise refused(name, f"has {size:,} bytes, and the limit for this use is {max_bytes:,}")


def decode_text(name: str, data: bytes) -> str:
    hint = "Ask the user to save it as UTF-8; in a spreadsheet, as CSV UTF-8. If it is binary, use it as bytes."
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refused(name, f"is not UTF-8 text, at line {line}", hint) from None
    if "\0" in text:
        raise refused(name, "is not UTF-8 text: it has NUL bytes, as UTF-16 does", hint)
    return text


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name)
    if len(name) > MAX_NAME_CHARS or not path.parts or any(char < " " or "\ud800" <= char <= "\udfff" for char in name):
        raise CallError("That is not the name of an input file.", hint=NAME_HINT)
    if path.is_absolute() or ".." in path.parts:
        raise refused(name, "has a name that starts with `/` or holds `..`", NAME_HINT)
    return path.parts


def _check_plain(name: str, opened: os.stat_result, named: os.stat_result) -> None:
    if not stat.S_ISREG(opened.st_mode):
        raise refused(name, "is not a regular file", NAME_HINT)
    if not os.path.samestat(opened, named):
        raise changed(name)
    if opened.st_nlink != 1 or named.st_nlink != 1:
        raise refused(name, "has another hard link, which may be outside the input directory", COPY_HINT)


def _read(name: str, file: FileIO) -> bytes:
    try:
        return file.read(CHUNK_BYTES)
    except OSError as error:
        raise refused(name, f"can't be read: {error.strerror}") from None
