"""The standard streams, and the diagnostics that go to stderr."""

import logging
import os
import sys

from fastlymcpd.linux.systemd import stderr_is_journal


def open_standard_streams() -> None:
    """A closed one becomes /dev/null. Otherwise a socket or the audit file would get its number, and its traffic."""
    streams = (("stdin", "r"), ("stdout", "w"), ("stderr", "w"))
    while (fd := os.open(os.devnull, os.O_RDWR)) < len(streams):
        name, mode = streams[fd]
        os.set_inheritable(fd, True)
        setattr(sys, name, os.fdopen(fd, mode, errors="backslashreplace", closefd=False))
    os.close(fd)


def set_up_logging() -> None:
    """Diagnostics go to stderr, where the journal reads a leading <N> as the priority."""
    for level, name, priority in (
        (logging.INFO, "", 6),
        (logging.WARNING, "warning: ", 4),
        (logging.ERROR, "error: ", 3),
    ):
        logging.addLevelName(level, f"<{priority}>{name}" if stderr_is_journal() else f"[fastlymcpd] {name}")
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s%(message)s")
    logging.getLogger("fastlymcpd").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a closed stderr must not stop the server
