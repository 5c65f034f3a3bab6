"""Reads the audit trail back, as lines of JSON, from files or from the journal."""

import contextlib
import gzip
import json
import re
import subprocess
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from fastlymcpd.audit.journal import IDENTIFIER, JSON_FIELD

UNIT = "fastlymcpd.service"
LOG_DIRECTORY = Path("/var/log/fastlymcpd")  # where the unit lets the service write
MAX_LINE_BYTES = 1024 * 1024
# A write that began before `until` ends after it, and must not look unfinished.
_END_ALLOWANCE = timedelta(hours=1)
_ROTATED = re.compile(r"[.-][0-9][0-9_-]*(?P<compression>\.\w+)?")


class TrailError(Exception):
    """The trail can't be read."""


def file_lines(path: Path, warn: Callable[[str], None]) -> Iterator[bytes]:
    """From the file, and from what logrotate has made of it: `.1`, `-20260131`, and those with `.gz`."""
    rotated = _rotated_files(path, warn)
    for file in rotated:
        try:
            yield from _lines(file)
        except TrailError as error:
            warn(f"{error} Calls may be missing.")
    if path.exists() or not rotated:  # After a rotation there is no file until the next record.
        yield from _lines(path)


def files_have_records(path: Path, since: datetime | None) -> bool:
    """Whether the file or a rotation was written to in the period. It goes by their times, and reads none."""
    with contextlib.suppress(OSError, TrailError):
        statuses = [file.stat() for file in (*_rotated_files(path, lambda _: None), path) if file.is_file()]
        return any(each.st_size and (since is None or each.st_mtime >= since.timestamp()) for each in statuses)
    return False


def service_file() -> Path | None:
    """The file that the service last wrote, as far as that can be told without its config."""
    with contextlib.suppress(OSError):
        if newest := max(LOG_DIRECTORY.glob("*.jsonl*"), key=lambda file: file.stat().st_mtime, default=None):
            return newest.with_name(newest.name.rpartition(".jsonl")[0] + ".jsonl")
    return None


def _rotated_files(path: Path, warn: Callable[[str], None]) -> list[Path]:
    try:
        siblings = sorted(file for file in path.parent.iterdir() if file.name.startswith(path.name))
    except OSError as error:
        raise TrailError(f"{path.parent} can't be read: {error.strerror}.") from error
    files = []
    for file in siblings:
        match = _ROTATED.fullmatch(file.name.removeprefix(path.name))
        if match is None or (match["compression"] and file.with_suffix("") in siblings):
            continue  # Not a rotation, or one that is still being compressed.
        if match["compression"] in (None, ".gz"):
            files.append(file)
        else:
            warn(f"{file} was not read: only gzip is understood. Unpack it to include it.")
    return files


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from iter(lambda: file.readline(MAX_LINE_BYTES), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise TrailError(f"{path} can't be read: {getattr(error, 'strerror', None) or 'it is damaged'}.") from error


def journal_has_records(unit: str, since: datetime | None, until: datetime | None) -> bool:
    """False too if there is no journal, or this user may not read it."""
    command = [*_journalctl(_trusted(unit), since, until), "--quiet", "--lines=1"]
    try:
        return bool(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, check=False).stdout)
    except OSError:
        return False


def journal_lines(unit: str, since: datetime | None, until: datetime | None) -> Iterator[bytes]:
    """The records of the unit, and of commands that root ran. Every event is read, or its number would be missed."""
    trusted = _trusted(unit)
    command = _journalctl(trusted, since, until)
    try:
        # Its stderr is left alone: that is where it says that this user may not see the system's records.
        journalctl = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    except OSError as error:
        raise TrailError(f"journalctl can't be run: {error.strerror}. Name an audit file with --file.") from error
    with journalctl:
        for line in journalctl.stdout or ():
            yield _trusted_record(line, trusted)
    if journalctl.returncode != 0:
        raise TrailError("journalctl failed. Run this as root, or as a member of the group systemd-journal.")


def _trusted(unit: str) -> list[dict[str, str]]:
    # Anyone can send our fields and ids, but only journald sets these. The transport leaves out stdout and stderr.
    return [{sender: value, "_TRANSPORT": "journal"} for sender, value in (("_SYSTEMD_UNIT", unit), ("_UID", "0"))]


def _journalctl(trusted: list[dict[str, str]], since: datetime | None, until: datetime | None) -> list[str]:
    command = ["journalctl", "--output=json", "--all", f"--output-fields={JSON_FIELD},_SYSTEMD_UNIT,_UID,_TRANSPORT"]
    for option, moment, allowance in (("--since", since, timedelta()), ("--until", until, _END_ALLOWANCE)):
        if moment is not None:
            command.append(f"{option}=@{max(0, int(moment.timestamp() + allowance.total_seconds()))}")
    of_unit, of_root = ([f"{name}={value}" for name, value in each.items()] for each in trusted)
    ours = f"SYSLOG_IDENTIFIER={IDENTIFIER}"
    return [*command, *of_unit, ours, "+", *of_root, ours]


def _trusted_record(line: bytes, trusted: list[dict[str, str]]) -> bytes:
    """The record in a journal entry. A bad or forged entry gives a line that is counted as unreadable."""
    with contextlib.suppress(ValueError):
        entry = json.loads(line)
        if isinstance(entry, dict) and JSON_FIELD in entry and any(each.items() <= entry.items() for each in trusted):
            return str(entry[JSON_FIELD]).encode()
    return b"?"
