"""The C library, for the system calls that Python lacks."""

import ctypes
import os

MFD_CLOEXEC = 1

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long


def call(function: str, *args: object) -> int:
    """Calls a libc function that returns -1 and sets errno on failure, and raises OSError for that."""
    # Variadic functions read whole registers, so an int must not go in as a 32-bit C int.
    result: int = getattr(_libc, function)(*(ctypes.c_ulong(arg) if isinstance(arg, int) else arg for arg in args))
    if result == -1:
        errno = ctypes.get_errno()
        raise OSError(errno, os.strerror(errno))
    return result


def memfd_create(name: str) -> int:
    """A CPython built against an old glibc, as conda-forge's is, has no os.memfd_create."""
    return call("memfd_create", name.encode(), MFD_CLOEXEC)
