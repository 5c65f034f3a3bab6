"""setfsuid(2) and setfsgid(2), which unlike setuid(2) apply to the calling thread alone."""

import ctypes
import errno
import os


def access_files_as(uid: int, gid: int) -> None:
    """The thread opens and creates files as this user, and loses the capabilities that override file permissions.

    Also drops the process's supplementary groups, which root has no need of.
    """
    libc = ctypes.CDLL(None)
    if os.getgroups():
        os.setgroups([])
    for call, wanted in ((libc.setfsgid, gid), (libc.setfsuid, uid)):
        call.restype = ctypes.c_uint
        call(ctypes.c_uint(wanted))
        if call(-1) != wanted:  # these calls report no errors; an invalid id reads the current one
            raise OSError(errno.EPERM, f"can't act as user {uid}, who owns it")
