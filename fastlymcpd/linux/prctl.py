"""prctl(2) and capset(2), through ctypes so that nothing but the supervisor needs a compiler."""

import ctypes
import itertools
from contextlib import suppress

from fastlymcpd.linux import libc

PR_SET_PDEATHSIG = 1
PR_GET_DUMPABLE = 3
PR_SET_DUMPABLE = 4
PR_SET_NAME = 15
PR_GET_NAME = 16
PR_SET_SECCOMP = 22
PR_CAPBSET_READ = 23
PR_CAPBSET_DROP = 24
PR_SET_NO_NEW_PRIVS = 38
PR_SET_THP_DISABLE = 41
PR_SET_VMA = 0x53564D41
_LINUX_CAPABILITY_VERSION_3 = 0x20080522


def prctl(option: int, arg2: object = 0, arg3: object = 0) -> int:
    return libc.call("prctl", option, arg2, arg3, 0, 0)


def set_dumpable(dumpable: bool) -> None:
    """While not dumpable, other processes of this user can't read our memory or environment. An exec resets it."""
    prctl(PR_SET_DUMPABLE, int(dumpable))


def is_dumpable() -> bool:
    return prctl(PR_GET_DUMPABLE) == 1


def set_parent_death_signal(signal: int) -> None:
    prctl(PR_SET_PDEATHSIG, int(signal))


def disable_huge_pages() -> None:
    """The setting is inherited across fork and exec."""
    prctl(PR_SET_THP_DISABLE, 1)


def set_no_new_privs() -> None:
    prctl(PR_SET_NO_NEW_PRIVS, 1)


def drop_capabilities() -> None:
    """Drops every capability, and prevents gaining any by an exec, even for uid 0."""
    set_no_new_privs()
    # Ends with EINVAL past the last capability, or with EPERM at once for an ordinary user.
    with suppress(OSError):
        for capability in itertools.count():
            prctl(PR_CAPBSET_DROP, capability)
    header = (ctypes.c_uint32 * 2)(_LINUX_CAPABILITY_VERSION_3, 0)
    libc.call("capset", header, (ctypes.c_uint32 * 6)())
