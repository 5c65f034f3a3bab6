"""ReloadRequests: the queue of requests for one, and the check that the new config needs no restart."""

import logging
import socket
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import STORE_KEY, STORE_PASSWORD, UNIT_CREDENTIALS
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.control import RELOADED
from fastlymcpd.supervisor.notify import Notifier
from fastlymcpd.supervisor.root.runtime import MAX_WAITING_RELOADS
from fastlymcpd.supervisor.root.source import UNIT_TOKEN_FILE, ConfigSource

# These are applied before root is dropped, so changing them needs a restart.
RESTART_SETTINGS = (
    *("http.bind_host", "http.port", "http.socket", "http.socket_mode", "http.auth_token_file"),
    *("http.tls_cert_file", "http.tls_key_file", "http.tls_client_ca_file"),
    *("metrics.port", "supervisor.user", "supervisor.blocked_addresses", "supervisor.block_forwarded"),
    *("changes.store", "changes.key_file", "changes.password_file"),
)

log = logging.getLogger(__name__)


class ConfigReloader:
    def __init__(self, source: ConfigSource, initial: Settings) -> None:
        self._source = source
        self._initial = initial
        # The service user can't read a credential's file, but can usually see that it was replaced or edited.
        configured = (initial.http.auth_token_file, initial.changes.key_file, initial.changes.password_file)
        files = [
            *filter(None, (*configured, *initial.http.tls_files)),
            UNIT_TOKEN_FILE,
            UNIT_CREDENTIALS / STORE_KEY,
            UNIT_CREDENTIALS / STORE_PASSWORD,
        ]
        self._credential_files = {file: _inode_and_mtime(file) for file in files}

    def read(self) -> Settings:
        """The settings as they are now. Raises ConfigError if they are wrong, or only a restart can apply them."""
        settings = self._source.settings()
        changes = [
            name.replace("bind_host", "host")
            for name in RESTART_SETTINGS
            if attrgetter(name)(settings) != attrgetter(name)(self._initial)
        ]
        changes += [
            f"the credential in {file}"
            for file, at_start in self._credential_files.items()
            if _inode_and_mtime(file) != at_start
        ]
        if changes:
            raise ConfigError(f"A change of {' and '.join(changes)} needs a restart: systemctl restart fastlymcpd.")
        return settings


def _inode_and_mtime(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


class ReloadRequests:
    """Requests that come during a reload share the next one, which reads the config anew."""

    def __init__(self, notifier: Notifier) -> None:
        self._notifier = notifier
        self._waiting: list[socket.socket] = []
        self._current: list[socket.socket] = []
        self.requested = False
        self.in_progress = False
        self.last_failure: str | None = None

    def accept(self, control: socket.socket) -> None:
        with suppress(OSError):
            caller, _ = control.accept()
            if len(self._waiting) < MAX_WAITING_RELOADS:
                self._waiting.append(caller)
                self.requested = True
            else:
                _answer(caller, "Too many reloads are waiting. Try again when they are done.")

    def begin(self) -> None:
        self._current, self._waiting = self._waiting, []
        self.requested, self.in_progress = False, True
        self._notifier.reloading()

    def finish(self, failure: str | None) -> None:
        self.in_progress, self.last_failure = False, failure
        if failure:
            log.error("the reload failed, and the old settings stay in force: %s", failure)
        else:
            log.info("reloaded")
        self._notifier.ready()
        while self._current:
            _answer(self._current.pop(), failure or RELOADED)

    def cancel_all(self) -> None:
        self.requested = self.in_progress = False
        for callers in (self._current, self._waiting):
            while callers:
                _answer(callers.pop(), "The service is stopping.")


def _answer(caller: socket.socket, text: str) -> None:
    with caller, suppress(OSError):
        caller.send(text.encode(errors="replace"), socket.MSG_DONTWAIT)
