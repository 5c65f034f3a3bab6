"""The sink that speaks journald's native protocol: one datagram for each record."""

import array
import ctypes
import errno
import fcntl
import os
import re
import socket
import struct
import syslog
import uuid
from pathlib import Path

from fastlymcpd.audit.record import Record, summary, to_json

SOCKET_PATH = Path("/run/systemd/journal/socket")
IDENTIFIER = "fastlymcpd"
FIELD_PREFIX = "FASTLYMCPD_"
JSON_FIELD = FIELD_PREFIX + "JSON"

# A CPython built against an old glibc, as the packaged one is, has neither os.memfd_create nor these.
MFD_CLOEXEC, MFD_ALLOW_SEALING = 1, 2
F_ADD_SEALS = 1033
F_SEAL_SEAL, F_SEAL_SHRINK, F_SEAL_GROW, F_SEAL_WRITE = 1, 2, 4, 8

# Operators' filters and systemd/fastlymcpd.catalog hold the ids made from this, so it never changes.
_ID_NAMESPACE = uuid.UUID("6f1d3c0e-8a47-4b52-9d16-2c7be5a09f84")
_PRIORITIES = {
    "change": syslog.LOG_NOTICE,
    "control": syslog.LOG_WARNING,
    "cancel": syslog.LOG_WARNING,
    "probe": syslog.LOG_WARNING,
    "audit_records_dropped": syslog.LOG_WARNING,
    "internal_error": syslog.LOG_ERR,
    "sandbox_violation": syslog.LOG_ERR,
}
_WORD_START = re.compile(r"(?=[A-Z])")


def message_id(event: str) -> str:
    return uuid.uuid5(_ID_NAMESPACE, event).hex


class JournalSink:
    def __init__(self, path: Path = SOCKET_PATH) -> None:
        if not path.is_socket():
            raise OSError(errno.ENOENT, f"No socket at {path}")
        # Never connected, so it outlives a restart of journald.
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._address = str(path)

    def write(self, record: Record) -> None:
        entry = b"".join(_field(name, value) for name, value in _fields(record).items())
        try:
            self._socket.sendto(entry, self._address)
        except OSError as error:
            if error.errno not in (errno.EMSGSIZE, errno.ENOBUFS):
                raise
            self._send_as_memfd(entry)

    def reopen(self) -> None:
        """There is nothing to reopen: each datagram is addressed by path."""

    def close(self) -> None:
        self._socket.close()

    def _send_as_memfd(self, entry: bytes) -> None:
        descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"audit", MFD_CLOEXEC | MFD_ALLOW_SEALING)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with os.fdopen(descriptor, "wb") as memfd:
            memfd.write(entry)
            memfd.flush()
            fcntl.fcntl(memfd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [memfd.fileno()]))
            self._socket.sendmsg([], [rights], 0, self._address)


def _fields(record: Record) -> dict[str, str]:
    event = str(record["event"])
    usual_priority = syslog.LOG_NOTICE if record.get("write") else syslog.LOG_INFO
    native = {
        FIELD_PREFIX + _WORD_START.sub("_", name).upper(): value if isinstance(value, str) else to_json(value)
        for name, value in record.items()
    }
    return {
        "MESSAGE": summary(record),
        "MESSAGE_ID": message_id(event),
        "PRIORITY": str(_PRIORITIES.get(event, usual_priority)),
        "SYSLOG_IDENTIFIER": IDENTIFIER,
        JSON_FIELD: to_json(record),
        **native,
    }


def _field(name: str, value: str) -> bytes:
    """Always the length-prefixed form, in which no value can start another field."""
    data = value.encode()
    return name.encode() + b"\n" + struct.pack("<Q", len(data)) + data + b"\n"
