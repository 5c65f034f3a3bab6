"""The start of `fastlymcpd supervise`: prepare the host, drop root, and only then load the supervisor's loop."""

import logging
import os
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import RawCredential
from fastlymcpd.config.sources import Override
from fastlymcpd.linux import hangup
from fastlymcpd.linux.sockets import AddressBusy
from fastlymcpd.supervisor.root.prepare import prepare
from fastlymcpd.supervisor.root.source import UNIT_TOKEN_FILE, ConfigSource

log = logging.getLogger(__name__)


def supervise(config: Path | None, overrides: Sequence[Override], inline_credentials: Iterable[RawCredential]) -> int:
    """Returns the exit status. The unit restarts the service after EX_TEMPFAIL, but not after a ConfigError."""
    signals = _catch_signals()
    if inline := [given.source for given in inline_credentials if given.text]:
        raise ConfigError(
            f"supervise takes no credential from a flag or a variable, where others can read it: remove "
            f"{' and '.join(inline)}. A deployment token goes in {UNIT_TOKEN_FILE} or http.auth_token_file."
        )
    source = ConfigSource(config, os.environ, overrides, root_only=os.geteuid() == 0)
    try:
        host = prepare(source)
    except AddressBusy as error:
        log.error("%s", error)
        return os.EX_TEMPFAIL

    # Root is dropped. Import all the rest now: later, an upgrade may have replaced the files with another version's.
    try:
        from fastlymcpd.supervisor import loop
    except (ImportError, OSError) as error:
        log.error(
            "uid %d can't load the supervisor: %s. Install fastlymcpd and its Python where that user can read them.",
            os.geteuid(),
            error,
        )
        return os.EX_TEMPFAIL
    return loop.run(source, host, signals)


def _catch_signals() -> int:
    """Returns a descriptor from which each byte read is a signal's number."""
    caught, wake_up = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGCHLD):
        signal.signal(number, lambda *_: None)
    hangup.handle(lambda: None)
    return caught
