"""seccomp: libseccomp compiles a filter, and the kernel takes it. See seccomp(2)."""

import ctypes
import ctypes.util
import importlib
import os
from typing import Any

from fastlymcpd.linux import libc
from fastlymcpd.linux.prctl import PR_SET_SECCOMP, prctl

SECCOMP_MODE_FILTER = 2
MFD_CLOEXEC = 1
_INSTRUCTION_BYTES = 8
_SONAMES = {"c": "libc.so.6", "seccomp": "libseccomp.so.2"}


class _SockFprog(ctypes.Structure):
    _fields_ = (("len", ctypes.c_ushort), ("filter", ctypes.c_char_p))


def libseccomp() -> Any:
    """Imports pyseccomp. Raises OSError where the library is not installed."""
    # Left alone, it finds its libraries by running ldconfig, and failing that a compiler. We start nothing but Node.
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: _SONAMES.get(name)
    try:
        return importlib.import_module("pyseccomp")
    finally:
        ctypes.util.find_library = find_library


def export(syscall_filter: Any) -> bytes:
    """The BPF program of a pyseccomp filter."""
    # A CPython built against an old glibc, as conda-forge's is, has no os.memfd_create.
    with os.fdopen(libc.call("memfd_create", b"seccomp", MFD_CLOEXEC), "w+b") as file:
        syscall_filter.export_bpf(file)
        file.seek(0)
        return file.read()


def install(program: bytes) -> None:
    """Needs no_new_privs. Binds this thread and all that it starts."""
    fprog = _SockFprog(len(program) // _INSTRUCTION_BYTES, program)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(fprog))
