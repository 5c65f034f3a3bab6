"""libseccomp, which compiles a seccomp filter."""

import ctypes.util
import importlib
import os
from typing import Any

from fastlymcpd.linux import libc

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
    with os.fdopen(libc.memfd_create("seccomp"), "w+b") as file:
        syscall_filter.export_bpf(file)
        file.seek(0)
        return file.read()
