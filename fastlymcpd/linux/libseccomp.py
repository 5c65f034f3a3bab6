"""libseccomp, which compiles a seccomp filter."""

import ctypes.util
import importlib
import os
from typing import Any

from fastlymcpd.linux import libc

MFD_CLOEXEC = 1
_SONAMES = {"c": "libc.so.6", "seccomp": "libseccomp.so.2"}


def load() -> Any:
    """Imports pyseccomp. Raises OSError where the library is not installed."""
    # By default it finds its libraries by running ldconfig or a compiler, and the daemon must start no such program.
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
