"""What the commands for an incident do. None of it needs a running service or a good config."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from fastlymcpd.app.command_audit import with_command_audit
from fastlymcpd.app.options import SHELL
from fastlymcpd.audit.events import Cancelled, ControlEvent, Event
from fastlymcpd.audit.log import open_audit
from fastlymcpd.changes.store import StoreError, open_store
from fastlymcpd.changes.store.location import state_directory
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import SERVICE_STATE_DIRECTORY, SQLITE
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.control import Act, Control, Kind
from fastlymcpd.incident.controls import Controls
from fastlymcpd.incident.job_socket import DIRECTORY as SOCKETS_DIRECTORY
from fastlymcpd.incident.job_socket import Answers, JobRequest, ask_listeners
from fastlymcpd.incident.operator import operator_name
from fastlymcpd.linux.fsuid import as_owner

log = logging.getLogger(__name__)


class IncidentError(Exception):
    """Nothing was done. The message says what to do instead."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """What became of a control beyond this host."""

    shared: bool = False  # the store is one that replicas share
    problem: str = ""  # why other replicas were not told


class Incident:
    def __init__(self, load_settings: Callable[[], Settings]) -> None:
        """Raises IncidentError."""
        self._load_settings = load_settings
        self._state = _state_directory()
        self.controls = Controls(self._state)

    def impose(self, kind: Kind, targets: Sequence[str], reason: str) -> list[Control]:
        """Binds this host, before the config is even read. `exchange` then tells the others."""
        act = _act(reason)
        made = [Control(kind=kind, target=target, made=act) for target in targets]
        try:
            self.controls.save(made)
        except OSError as error:
            self.controls.remember(made)
            delivery = self.exchange()
            if not delivery.shared or delivery.problem:
                raise IncidentError(
                    f"The {kind} is NOT in force: {self._state} can't be written: {error.strerror}. "
                    "Free some space there, or run: systemctl stop fastlymcpd"
                ) from None
            log.warning("%s can't be written (%s), so only the store has the %s", self._state, error.strerror, kind)
        self._audit([_event(control) for control in made])
        return made

    def lift(self, is_meant: Callable[[Control], bool], reason: str) -> list[Control]:
        """Of the controls that this host knows. Call `exchange` first, so that it knows all."""
        act = _act(reason)
        lifts = [each.model_copy(update={"lifted": act}) for each in self.controls.active() if is_meant(each)]
        try:
            self.controls.save(lifts)
        except OSError as error:
            raise IncidentError(f"Not lifted: {self._state} can't be written: {error.strerror}.") from None
        self._audit([_event(control) for control in lifts])
        return lifts

    def exchange(self) -> Delivery:
        if isinstance(settings := self._settings, ConfigError):
            return Delivery(problem=f"The config can't be read: {str(settings).splitlines()[0].rstrip('.')}.")
        shared = settings.changes.store != SQLITE

        async def run() -> None:
            async with open_store(settings.changes, os.environ) as store:
                await store.control_sync(self.controls).exchange()

        try:
            asyncio.run(run())
        except StoreError as error:
            return Delivery(shared, str(error) if shared else "")
        except OSError as error:
            log.warning("what the store holds can't be saved in %s: %s", self._state, error.strerror)
        return Delivery(shared)

    def warn_if_unused(self) -> None:
        """A server that runs as another user has another state directory, which this command knows nothing of."""
        if not os.path.lexists(self._state / SOCKETS_DIRECTORY):
            log.warning(
                "No HTTP server has used %s, and only what uses it is bound. For another, set STATE_DIRECTORY.",
                self._state,
            )

    def warn_of_unknown_keys(self, callers: Sequence[str]) -> None:
        """Keys are the only callers that can be listed, so a mistake in another kind of name goes unseen."""
        if isinstance(settings := self._settings, Settings) and (keys := settings.identity.keys):
            for name in callers:
                if name.startswith("key:") and name.removeprefix("key:") not in keys:
                    log.warning("%s is not in identity.keys, so its block may stop nobody. Check the name.", name)

    def jobs(self) -> Answers:
        return self._ask(JobRequest())

    def cancel(self, ids: list[str] | None, reason: str) -> Answers:
        act = _act(reason)
        answers = self._ask(JobRequest(action="cancel", ids=ids, why=f"The server's operator cancelled it, {act}."))
        cancelled = partial(Cancelled, operator=act.by, uid=os.geteuid(), reason=reason or None)
        self._audit([cancelled(change_id=job.id, request_id=job.request_id, kind=job.kind) for job in answers.jobs])
        return answers

    def _ask(self, request: JobRequest) -> Answers:
        try:
            return asyncio.run(ask_listeners(self._state, request))
        except OSError as error:
            raise IncidentError(f"The listeners in {self._state} can't be reached: {error.strerror or error}") from None

    @cached_property
    def _settings(self) -> Settings | ConfigError:
        try:
            return self._load_settings()
        except ConfigError as error:
            return error

    def _audit(self, events: Sequence[Event]) -> None:
        """A trail that can't be written never holds up the command: the records go to the journal or stderr."""
        if not events:
            return
        if isinstance(settings := self._settings, Settings):
            try:
                # The service user could have put a link in the file's place.
                as_owner(
                    settings.audit.file.parent if settings.audit.file else Path("/"), partial(_write, settings, events)
                )
                return
            except (ConfigError, OSError) as error:
                log.warning("%s", error)
        _write(Settings(), events)


def _write(settings: Settings, events: Sequence[Event]) -> None:
    with closing(open_audit(with_command_audit(settings).audit, SHELL.stdout)) as audit:
        for event in events:
            audit.emit(event)


def _state_directory() -> Path:
    # Without sudo, the command would otherwise succeed on the user's own directory, and stop nothing.
    if os.geteuid() != 0 and "STATE_DIRECTORY" not in os.environ and os.path.lexists(SERVICE_STATE_DIRECTORY):
        raise IncidentError("Run this as root. For a server of your own, set STATE_DIRECTORY to its state directory.")
    try:
        return state_directory(os.environ)
    except StoreError:
        raise IncidentError("There is no state directory. Set STATE_DIRECTORY to the server's.") from None


def _act(reason: str) -> Act:
    return Act(by=operator_name(os.environ), at=time.time(), reason=reason)


def _event(control: Control) -> ControlEvent:
    act = control.lifted or control.made
    return ControlEvent(
        action=f"un{control.kind}" if control.lifted else control.kind,
        control_id=control.id,
        target=control.target or None,
        operator=act.by,
        uid=os.geteuid(),
        reason=act.reason or None,
    )
