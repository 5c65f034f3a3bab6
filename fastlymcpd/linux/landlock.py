"""Landlock: an unprivileged process limits itself to a list of files. See landlock(7)."""

import errno
import os
import stat
import struct
from collections.abc import Iterable

from fastlymcpd.linux import libc

_SYS_LANDLOCK_CREATE_RULESET = 444
_SYS_LANDLOCK_ADD_RULE = 445
_SYS_LANDLOCK_RESTRICT_SELF = 446
LANDLOCK_CREATE_RULESET_VERSION = 1
LANDLOCK_RULE_PATH_BENEATH = 1
LANDLOCK_ACCESS_FS_EXECUTE = 1 << 0
LANDLOCK_ACCESS_FS_READ_FILE = 1 << 2
LANDLOCK_ACCESS_FS_READ_DIR = 1 << 3

# For each ABI version, how many bits it knows of struct landlock_ruleset_attr: file access, network access, scopes.
# The versions that are left out added nothing to deny.
_KNOWN_BITS = {
    10: (17, 4, 2),  # UDP
    9: (17, 2, 2),  # Unix sockets that have a path
    6: (16, 2, 2),  # signals, and abstract Unix sockets
    5: (16, 2, 0),  # ioctl on devices
    4: (15, 2, 0),  # TCP
    3: (15, 0, 0),  # truncation
    2: (14, 0, 0),  # links and renames across directories
    1: (13, 0, 0),
}


def abi_version() -> int:
    """Raises OSError where the kernel has no Landlock, or has it switched off."""
    return libc.call("syscall", _SYS_LANDLOCK_CREATE_RULESET, None, 0, LANDLOCK_CREATE_RULESET_VERSION)


def create_ruleset(readable: Iterable[str], executable: Iterable[str]) -> int:
    """Returns the descriptor of a ruleset that denies all that this kernel can deny, but for these paths."""
    ruleset = _deny_everything()
    for path in readable:
        _allow(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE)
    for path in executable:
        _allow(ruleset, path, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_EXECUTE)
    return ruleset


def restrict_self(ruleset: int) -> None:
    """Needs no_new_privs. Applies to this thread and its descendants."""
    libc.call("syscall", _SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)


def _deny_everything() -> int:
    newest = abi_version()
    versions = sorted(version for version in _KNOWN_BITS if version <= newest)
    while True:
        version = versions.pop()
        attr = struct.pack("=3Q", *((1 << bits) - 1 for bits in _KNOWN_BITS[version]))
        try:
            return libc.call("syscall", _SYS_LANDLOCK_CREATE_RULESET, attr, len(attr), 0)
        except OSError as error:
            # Some backported kernels claim a version whose features they refuse.
            if not versions or error.errno not in (errno.EINVAL, errno.E2BIG):
                raise


def _allow(ruleset: int, path: str, access: int) -> None:
    try:
        fd = os.open(path, os.O_PATH | os.O_CLOEXEC)
    except (FileNotFoundError, PermissionError):
        return  # so it stays denied
    try:
        if stat.S_ISDIR(os.fstat(fd).st_mode):
            access |= LANDLOCK_ACCESS_FS_READ_DIR
        rule = struct.pack("=Qi", access, fd)
        libc.call("syscall", _SYS_LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, rule, 0)
    finally:
        os.close(fd)
