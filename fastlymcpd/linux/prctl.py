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
PR_GET_SECUREBITS = 27
PR_SET_SECUREBITS = 28
PR_SET_NO_NEW_PRIVS = 38
PR_GET_NO_NEW_PRIVS = 39
PR_SET_THP_DISABLE = 41
PR_SET_VMA = 0x53564D41
_LINUX_CAPABILITY_VERSION_3 = 0x20080522


def prctl(option: int, arg2: object = 0, arg3: object = 0) -> int:
    return libc.call("prctl", option, arg2, arg3, 0, 0)


def set_dumpable(dumpable: bool) -> None:
    """While not dumpable, other processes of this user can't read our memory or environment. An exec resets it.

    A host may deny the call. The sandbox's trial reads the flag back, and reports the layer as off.
    """
    with suppress(OSError):
        prctl(PR_SET_DUMPABLE, int(dumpable))


def is_dumpable() -> bool:
    try:
        return prctl(PR_GET_DUMPABLE) == 1
    except OSError:
        return True


def set_parent_death_signal(signal: int) -> None:
    prctl(PR_SET_PDEATHSIG, int(signal))


def disable_huge_pages() -> None:
    """The setting is inherited across fork and exec."""
    prctl(PR_SET_THP_DISABLE, 1)


def set_no_new_privs() -> None:
    prctl(PR_SET_NO_NEW_PRIVS, 1)


def has_no_new_privs() -> bool:
    return prctl(PR_GET_NO_NEW_PRIVS) == 1


def known_capabilities() -> range:
    """The numbers of the capabilities that this kernel has. Older gVisors have no cap_last_cap in /proc."""
    count = 0
    with suppress(OSError):
        while True:
            prctl(PR_CAPBSET_READ, count)
            count += 1
    return range(count)


def drop_capabilities() -> None:
    """Drops every capability, and prevents gaining any by an exec, even for uid 0. Raises OSError if it can't."""
    set_no_new_privs()
    if not has_no_new_privs():
        raise OSError("the kernel ignored PR_SET_NO_NEW_PRIVS")
    # Ends with EINVAL past the last capability, or with EPERM at once for an ordinary user.
    with suppress(OSError):
        for capability in itertools.count():
            prctl(PR_CAPBSET_DROP, capability)
    header = (ctypes.c_uint32 * 2)(_LINUX_CAPABILITY_VERSION_3, 0)
    held = (ctypes.c_uint32 * 6)()
    try:
        libc.call("capset", header, held)
    except OSError:
        # A host may deny the call, as SystemCallFilter=~@privileged does. That is harmless if there is none to drop.
        libc.call("capget", header, held)
        if any(held):
            raise
