"""This process's own limits. See getrlimit(2). A host may deny reading them as well as setting them."""

import errno
import os
import resource
from contextlib import suppress

_USUAL_FILE_LIMIT = 1024


def file_limit() -> int:
    try:
        return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    except OSError:
        return _USUAL_FILE_LIMIT


def hard_limit(limit: int) -> int:
    """RLIM_INFINITY if it can't be read."""
    try:
        return resource.getrlimit(limit)[1]
    except OSError:
        return resource.RLIM_INFINITY


def set_limit(limit: int, soft: int, hard: int) -> None:
    """Raises OSError, also for the EPERM and EINVAL that Python turns into a ValueError."""
    try:
        resource.setrlimit(limit, (soft, hard))
    except ValueError:
        raise OSError(errno.EPERM, os.strerror(errno.EPERM)) from None


def raise_file_limit() -> None:
    """Raises the soft limit on descriptors to the hard one. The usual 1,024 is for select(2)."""
    hard = hard_limit(resource.RLIMIT_NOFILE)
    with suppress(OSError):
        set_limit(resource.RLIMIT_NOFILE, hard, hard)
