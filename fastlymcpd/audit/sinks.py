"""Chooses and opens the sink that the settings name."""

import errno
import os
from pathlib import Path
from typing import Literal, Protocol

from fastlymcpd.audit.journal import JournalSink
from fastlymcpd.audit.lines import FileSink, StreamSink
from fastlymcpd.audit.record import Record
from fastlymcpd.config.audit import AuditSettings
from fastlymcpd.config.base import ConfigError
from fastlymcpd.linux.systemd import stderr_is_journal


class Sink(Protocol):
    """Used by one thread at a time. Any method may block or raise OSError."""

    def write(self, record: Record) -> None:
        """Returns only once the kernel has the whole record."""

    def reopen(self) -> None: ...

    def close(self) -> None: ...


def open_sink(settings: AuditSettings, stdout: Literal["free", "output", "mcp"]) -> Sink:
    """`stdout` says what the command uses stdout for.

    Records share it with a command's output only if audit.file names it, and never share it with MCP messages.
    """
    if settings.file is not None and not (stdout == "mcp" and _is_piped_stdout(settings.file)):
        return _open_file(settings.file)
    try:
        if settings.sink == "journal" or (settings.sink == "auto" and stderr_is_journal()):
            return JournalSink()
        return StreamSink(os.dup(1 if stdout == "free" and settings.sink != "stderr" else 2))
    except OSError as error:
        raise ConfigError(
            f'audit.sink = "{settings.sink}" can\'t be used: {error.strerror}. Choose another sink, or set audit.file.'
        ) from error


def _is_piped_stdout(path: Path) -> bool:
    try:
        return path.is_fifo() and os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def _open_file(path: Path) -> Sink:
    try:
        if path.is_fifo() or path.is_char_device():
            # O_NONBLOCK makes a pipe with no reader an error, not a start that hangs.
            return StreamSink(os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY))
        return FileSink(path)
    except OSError as error:
        reason = "It is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise ConfigError(
            f"The audit file {path} can't be opened: {reason}. "
            "Set audit.file to a file that this user owns, or can create in a directory that exists."
        ) from error
