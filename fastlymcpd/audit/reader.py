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

from fastlymcpd.audit.events import ApiCall, RecordsDropped
from fastlymcpd.audit.journal import JSON_FIELD, message_id

UNIT = "fastlymcpd.service"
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


def journal_lines(unit: str, since: datetime | None, until: datetime | None) -> Iterator[bytes]:
    """The `api_call` and `audit_records_dropped` records of the unit, and of commands that root ran."""
    # Anyone can send our fields and ids, but only journald sets these. The transport leaves out stdout and stderr.
    trusted = [{sender: value, "_TRANSPORT": "journal"} for sender, value in (("_SYSTEMD_UNIT", unit), ("_UID", "0"))]
    command = ["journalctl", "--output=json", "--all", f"--output-fields={JSON_FIELD},_SYSTEMD_UNIT,_UID,_TRANSPORT"]
    for option, moment, allowance in (("--since", since, timedelta()), ("--until", until, _END_ALLOWANCE)):
        if moment is not None:
            command.append(f"{option}=@{max(0, int(moment.timestamp() + allowance.total_seconds()))}")
    events = [f"MESSAGE_ID={message_id(event.event)}" for event in (ApiCall, RecordsDropped)]
    of_unit, of_root = ([*(f"{name}={value}" for name, value in each.items()), *events] for each in trusted)
    command += [*of_unit, "+", *of_root]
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


def _trusted_record(line: bytes, trusted: list[dict[str, str]]) -> bytes:
    """The record in a journal entry. A bad or forged entry gives a line that is counted as unreadable."""
    with contextlib.suppress(ValueError):
        entry = json.loads(line)
        if isinstance(entry, dict) and JSON_FIELD in entry and any(each.items() <= entry.items() for each in trusted):
            return str(entry[JSON_FIELD]).encode()
    return b"?"
