"""setfsuid(2) and setfsgid(2), which unlike setuid(2) apply to the calling thread alone."""

import ctypes
import errno
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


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


def access_files_as_owner(directory: Path) -> None:
    """Root's thread takes, for good, the file access of whoever owns the directory or its nearest existing parent.

    So all that root makes there is that user's, and a link there leads only to files that the user could open anyway.
    """
    if os.geteuid() == 0:
        owner = next(place for place in (directory, *directory.parents) if os.path.lexists(place))
        found = owner.lstat() if owner.lstat().st_uid else owner.stat()
        if found.st_uid:
            access_files_as(found.st_uid, found.st_gid)


def as_owner(directory: Path, work: Callable[[], _T]) -> _T:
    """Does the work as `access_files_as_owner` says, on a thread of its own, so that the caller's stays root."""
    if os.geteuid() != 0:
        return work()
    with ThreadPoolExecutor(1) as thread:
        thread.submit(access_files_as_owner, directory).result()
        return thread.submit(work).result()
