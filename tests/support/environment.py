"""Keeps a developer's own settings away from the tests, the demo and the benchmarks."""

import atexit
import os
import shutil
import tempfile
from fnmatch import fnmatchcase

# A real token, a proxy, or systemd's own variables would change what the server does, and where it sends things.
FOREIGN_VARIABLES = (
    "FASTLY*",
    "*_PROXY",
    "NODE_OPTIONS",
    "NODE_EXTRA_CA_CERTS",
    "JOURNAL_STREAM",
    "NOTIFY_SOCKET",
    "WATCHDOG_*",
    "LISTEN_*",
    "CREDENTIALS_DIRECTORY",
)


def forget_foreign_variables():
    """Also points the store of changes at a temporary directory, and so away from the developer's own."""
    for name in list(os.environ):
        if any(fnmatchcase(name.upper(), pattern) for pattern in FOREIGN_VARIABLES):
            del os.environ[name]
    state = os.environ["STATE_DIRECTORY"] = tempfile.mkdtemp(prefix="fastlymcpd-state-")
    atexit.register(shutil.rmtree, state, ignore_errors=True)
