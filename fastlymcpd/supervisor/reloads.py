"""ReloadRequests: the queue of requests for one, and the check that the new config needs no restart."""

import logging
import socket
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from pydantic import ValidationError

from fastlymcpd.config.base import MIB, ConfigError
from fastlymcpd.config.credentials import (
    STORE_KEY,
    STORE_PASSWORD,
    UNIT_CREDENTIALS,
    Credentials,
    require_deployment_token,
)
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.control import RELOADED
from fastlymcpd.supervisor.notify import Notifier
from fastlymcpd.supervisor.root.rotation import FreshTokens
from fastlymcpd.supervisor.root.runtime import MAX_WAITING_RELOADS
from fastlymcpd.supervisor.root.source import UNIT_TOKEN_FILE, ConfigSource

# These are applied before root is dropped, so changing them needs a restart.
RESTART_SETTINGS = (
    *("http.bind_host", "http.port", "http.socket", "http.socket_mode", "http.auth_token_file"),
    *("http.tls_cert_file", "http.tls_key_file", "http.tls_client_ca_file"),
    *("metrics.port", "supervisor.user", "supervisor.blocked_addresses", "supervisor.block_forwarded"),
    "metrics.host",
    *("changes.store", "changes.key_file", "changes.password_file"),
)
MAX_REQUEST_BYTES = 4 * MIB
REQUEST_SECONDS = 2

log = logging.getLogger(__name__)


class ConfigReloader:
    def __init__(self, source: ConfigSource, initial: Settings, credentials: Credentials) -> None:
        self._source = source
        self._initial = initial
        self.credentials = credentials  # those of the listener that serves
        # The service user can't read a credential's file, but can usually see that it was replaced or edited.
        configured = (initial.changes.key_file, initial.changes.password_file)
        files = [*filter(None, configured), UNIT_CREDENTIALS / STORE_KEY, UNIT_CREDENTIALS / STORE_PASSWORD]
        self._restart_files = _versions(files)
        self._rotating_files = _versions(_rotating_files(initial))
        self._pending = credentials, self._rotating_files

    def read(self, fresh: FreshTokens | None) -> tuple[Settings, Credentials]:
        """The settings and tokens as they are now. Raises ConfigError if they are wrong, or need a restart.

        `fresh` is None after a SIGHUP, when nobody could read the tokens again.
        """
        settings = self._source.settings()
        if fresh and fresh.error:
            raise ConfigError(fresh.error)
        offered = fresh.credentials if fresh else Credentials()
        held = self.credentials.held_tokens | offered.held_tokens
        reread = {Path(source) for source in offered.held_tokens}
        if offered.deployment_tokens:
            reread.add(settings.http.auth_token_file or UNIT_TOKEN_FILE)
        if offered.tls:
            reread.update(filter(None, settings.http.tls_files))
        rotating_files = _versions(_rotating_files(settings))
        watched = self._restart_files | {
            file: was for file, was in self._rotating_files.items() if file in rotating_files
        }
        changes = [
            name.replace("bind_host", "host")
            for name in RESTART_SETTINGS
            if attrgetter(name)(settings) != attrgetter(name)(self._initial)
        ]
        changes += [
            f"the credential in {file}"
            for file, was in watched.items()
            if file not in reread and _inode_and_mtime(file) != was
        ]
        sources = dict.fromkeys(grant.source for grant in settings.identity.grants)
        changes += [f"the held token in {source}" for source in sources if source not in held]
        if changes:
            raise ConfigError(f"A change of {' and '.join(changes)} needs a restart: systemctl restart fastlymcpd.")
        deployment = offered if offered.deployment_tokens else self.credentials
        credentials = replace(
            self.credentials,
            deployment_tokens=deployment.deployment_tokens,
            deployment_token_names=deployment.deployment_token_names,
            held_tokens={source: held[source] for source in sources},
            tls=offered.tls or self.credentials.tls,
        )
        require_deployment_token(settings, credentials)
        self._pending = credentials, rotating_files
        in_use = self.credentials.held_tokens.values()
        marked = {source: replace(held[source], is_new=held[source] not in in_use) for source in sources}
        return settings, replace(credentials, held_tokens=marked)

    def commit(self) -> None:
        """What was last read is now served."""
        self.credentials, self._rotating_files = self._pending


def _rotating_files(settings: Settings) -> Iterable[Path]:
    held = (grant.token_file for grant in settings.identity.grants)
    return filter(None, (settings.http.auth_token_file, UNIT_TOKEN_FILE, *held, *settings.http.tls_files))


def _versions(files: Iterable[Path]) -> dict[Path, tuple[int, int] | None]:
    return {file: _inode_and_mtime(file) for file in files}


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
        self._fresh: FreshTokens | None = None
        self.requested = False
        self.in_progress = False
        self.last_failure: str | None = None
        self.failures = 0  # since the last reload that worked

    def accept(self, control: socket.socket) -> None:
        with suppress(OSError):
            caller, _ = control.accept()
            fresh = _receive(caller)
            if len(self._waiting) < MAX_WAITING_RELOADS:
                self._fresh = fresh
                self._waiting.append(caller)
                self.requested = True
            else:
                _answer(caller, "Too many reloads are waiting. Try again when they are done.")

    def begin(self) -> FreshTokens | None:
        """Gives the tokens that came with the latest request."""
        fresh, self._fresh = self._fresh, None
        self._current, self._waiting = self._waiting, []
        self.requested, self.in_progress = False, True
        self._notifier.reloading()
        return fresh

    def finish(self, failure: str | None) -> None:
        self.in_progress, self.last_failure = False, failure
        self.failures = self.failures + 1 if failure else 0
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


def _receive(caller: socket.socket) -> FreshTokens | None:
    """Only the user who started the service can connect, and sends at once, so this may wait."""
    caller.settimeout(REQUEST_SECONDS)
    try:
        with caller.makefile("rb") as stream:
            request = stream.read(MAX_REQUEST_BYTES)
        return FreshTokens.model_validate_json(request) if request else None
    except (OSError, ValidationError):
        return FreshTokens(error="The reload command's request did not arrive whole. Try again.")


def _answer(caller: socket.socket, text: str) -> None:
    with caller, suppress(OSError):
        caller.send(text.encode(errors="replace"), socket.MSG_DONTWAIT)
