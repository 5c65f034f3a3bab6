"""seccomp: a process gives up the system calls that a filter denies. See seccomp(2)."""

import ctypes

from fastlymcpd.linux.prctl import PR_SET_SECCOMP, prctl

SECCOMP_MODE_FILTER = 2
_INSTRUCTION_BYTES = 8


class _SockFprog(ctypes.Structure):
    _fields_ = (("len", ctypes.c_ushort), ("filter", ctypes.c_char_p))


def install(program: bytes) -> None:
    """Needs no_new_privs. Applies to this thread and its descendants."""
    fprog = _SockFprog(len(program) // _INSTRUCTION_BYTES, program)
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(fprog))
