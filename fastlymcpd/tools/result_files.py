"""Results too large for a reply, as private files for an agent on the same machine."""

import asyncio
import os
import re
import secrets
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from fastlymcpd.config.output import ResultsSettings

MAX_FILE_BYTES = 4_000_000
MAX_FILES = 20
MAX_AGE_SECONDS = 6 * 3600
SWEEP_SECONDS = 600
_NAME = re.compile(r"result-(\d{14})-[0-9a-f]{12}\.json")


class ResultFiles:
    def __init__(self, directory: Path, clock: Callable[[], float] = time.time) -> None:
        self._directory = directory
        self._clock = clock

    @staticmethod
    def from_settings(settings: ResultsSettings) -> "ResultFiles | None":
        if isinstance(settings.directory, str):
            return None
        return ResultFiles(settings.directory or Path(tempfile.gettempdir(), f"fastlymcpd-results-{os.geteuid()}"))

    def write(self, data: bytes) -> Path:
        """Raises OSError, and leaves no partial file."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._check_directory()
        path = self._directory / f"result-{round(self._clock() * 1000):014}-{secrets.token_hex(6)}.json"
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0) as file:
            try:
                if file.write(data) != len(data):
                    raise OSError("the disk is full")
            except OSError:
                path.unlink()
                raise
        self.sweep()
        return path

    async def keep_swept(self) -> None:
        while True:
            await asyncio.to_thread(self.sweep)
            await asyncio.sleep(SWEEP_SECONDS)

    def sweep(self) -> None:
        """Removes our old files, and no others."""
        with suppress(OSError):
            self._check_directory()
            names = sorted(
                (path.name for path in self._directory.iterdir() if _NAME.fullmatch(path.name)), reverse=True
            )
            for rank, name in enumerate(names):
                if rank >= MAX_FILES or int(name.split("-")[1]) / 1000 < self._clock() - MAX_AGE_SECONDS:
                    (self._directory / name).unlink(missing_ok=True)

    def _check_directory(self) -> None:
        # The default is under /tmp, where anyone could have made it first.
        found = self._directory.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
            raise OSError(f"{self._directory} is a link, or a directory that another user can write to")
