"""Chooses and opens the sinks that the settings name."""

import errno
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Literal, Protocol

from fastlymcpd.audit.journal import JournalSink
from fastlymcpd.audit.lines import FileSink, StreamSink
from fastlymcpd.audit.record import Record
from fastlymcpd.config.audit import AuditSettings
from fastlymcpd.config.base import ConfigError
from fastlymcpd.linux.systemd import stderr_is_journal

Stdout = Literal["free", "output", "mcp"]


class Sink(Protocol):
    """Used by one thread at a time. Any method may block or raise OSError."""

    def write(self, record: Record) -> None:
        """Returns only once the kernel has the whole record."""

    def reopen(self) -> None: ...

    def close(self) -> None: ...


def open_sinks(settings: AuditSettings, stdout: Stdout) -> list[Sink]:
    """`stdout` says what the command uses stdout for.

    Records share it with a command's output only if audit.file names it, and never share it with MCP messages.
    """
    if settings.file is None or (stdout == "mcp" and _is_piped_stdout(settings.file)):
        return [_open_journal_or_stream(settings, stdout)]
    sinks = [_open_file(settings.file, int(settings.file_mode, 8))]
    if settings.sink == "both":
        with ExitStack() as on_failure:
            on_failure.callback(sinks[0].close)
            sinks.append(_open_journal_or_stream(settings, stdout))
            on_failure.pop_all()
    return sinks


def _open_journal_or_stream(settings: AuditSettings, stdout: Stdout) -> Sink:
    try:
        if settings.sink in ("journal", "both") or (settings.sink == "auto" and stderr_is_journal()):
            return JournalSink()
        return StreamSink(os.dup(1 if stdout == "free" and settings.sink != "stderr" else 2))
    except OSError as error:
        advice = 'Set it to "file"' if settings.sink == "both" else "Choose another sink, or set audit.file"
        raise ConfigError(f'audit.sink = "{settings.sink}" can\'t be used: {error.strerror}. {advice}.') from error


def _is_piped_stdout(path: Path) -> bool:
    try:
        return path.is_fifo() and os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def _open_file(path: Path, mode: int) -> Sink:
    try:
        if path.is_fifo() or path.is_char_device():
            # O_NONBLOCK makes a pipe with no reader an error, not a start that hangs.
            return StreamSink(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY))
        return FileSink(path, mode)
    except OSError as error:
        reason = "It is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise ConfigError(
            f"The audit file {path} can't be opened: {reason}. "
            "Set audit.file to a file that this user owns, or can create in a directory that exists."
        ) from error
