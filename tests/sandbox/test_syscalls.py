"""The list of system calls, on each architecture. `make test-arm64` runs the filter on the second."""

import pytest

from fastlymcpd.linux import libseccomp
from fastlymcpd.sandbox.jail.syscalls import compile_filter

# Older calls that arm64 never had, and what glibc calls there instead.
REPLACED_ON_ARM64 = {
    "access": "faccessat",
    "arch_prctl": None,  # the thread pointer is a register
    "dup2": "dup3",
    "epoll_wait": "epoll_pwait",
    "lstat": "newfstatat",
    "open": "openat",
    "poll": "ppoll",
    "readlink": "readlinkat",
    "stat": "newfstatat",
    "time": "clock_gettime",
}
NEWER_THAN_SOME_LIBSECCOMPS = {"mseal"}


@pytest.fixture
def compiled_for(monkeypatch):
    """Compiles the filter for an architecture, and gives the names that resolved and those that did not."""
    lib = libseccomp.load()
    resolve, new_filter = lib.resolve_syscall, lib.SyscallFilter

    def compile_for(architecture):
        numbers = {}

        def foreign_filter(action):
            rules = new_filter(action)
            rules.remove_arch(lib.Arch.NATIVE)
            rules.add_arch(architecture)
            return rules

        monkeypatch.setattr(lib, "SyscallFilter", foreign_filter)
        monkeypatch.setattr(
            lib, "resolve_syscall", lambda _, name: numbers.setdefault(name, resolve(architecture, name))
        )
        assert architecture.to_bytes(4, "little").hex() in compile_filter().program_hex
        resolved = {name for name, number in numbers.items() if number >= 0}
        return resolved, numbers.keys() - resolved - NEWER_THAN_SOME_LIBSECCOMPS

    return compile_for


def test_every_name_resolves_for_x86_64(compiled_for):
    assert compiled_for(libseccomp.load().Arch.X86_64)[1] == set()


def test_every_name_resolves_for_aarch64_or_has_its_replacement_in_the_list(compiled_for):
    resolved, missing = compiled_for(libseccomp.load().Arch.AARCH64)
    assert missing == REPLACED_ON_ARM64.keys()
    assert set(REPLACED_ON_ARM64.values()) - resolved == {None}
