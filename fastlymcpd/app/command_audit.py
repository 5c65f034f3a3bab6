"""Where the commands on changes write their audit records."""

import os
from pathlib import Path

from fastlymcpd.audit.journal import SOCKET_PATH
from fastlymcpd.audit.lines import FILE_MODE
from fastlymcpd.config.settings import Settings


def with_command_audit(settings: Settings) -> Settings:
    """Sends a command's records to the journal by default, not to the terminal, and keeps the service's file usable."""
    audit = settings.audit
    if audit.file is None and audit.sink == "auto" and SOCKET_PATH.is_socket():
        return settings.model_copy(update={"audit": audit.model_copy(update={"sink": "journal"})})
    if audit.file is not None and os.geteuid() == 0:
        _create_for_directory_owner(audit.file)
    return settings


def _create_for_directory_owner(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, FILE_MODE)
    except OSError:
        return  # It exists, or else opening the sink says what is wrong.
    try:
        directory = path.parent.stat()
        os.fchown(descriptor, directory.st_uid, directory.st_gid)
    finally:
        os.close(descriptor)
