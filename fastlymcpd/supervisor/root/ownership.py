"""Checks that only root can change a file that root is about to trust."""

import os
import stat
from pathlib import Path

from fastlymcpd.config.base import ConfigError

MAX_SYMLINKS = 40


def require_root_only(path: Path) -> None:
    """Raises ConfigError unless only root can change the file, or any directory or link on the way to it.

    It does not ask "can the service user write it?", because the file itself names that user.
    """
    resolved, remaining, links = Path("/"), list(path.absolute().parts), 0
    while remaining:
        if links > MAX_SYMLINKS:
            raise ConfigError(f"{path} can't be read: too many symbolic links.")
        step = resolved / remaining.pop(0)
        try:
            status = step.lstat()
        except OSError as error:
            raise ConfigError(f"{path} can't be read by uid {os.geteuid()}: {error.strerror}.") from error
        # In a sticky directory, others can add entries but can't replace root's. An ACL shows in the group's bits.
        sticky = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_ISVTX
        shared = status.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and not sticky and not stat.S_ISLNK(status.st_mode)
        if status.st_uid != 0 or shared:
            remedy = f"chmod go-w {step}" if status.st_uid == 0 else f"chown -h root {step}"
            raise ConfigError(
                f"{path} is refused, because {step} is writable by users other than root, "
                f"and the service user must not be one. Run: {remedy}"
            )
        if stat.S_ISLNK(status.st_mode):
            remaining[:0] = step.readlink().parts
            links += 1
        else:
            resolved = step
