"""The supervisor's main loop, which runs as the service user and keeps one listener serving.

Signals only wake the loop. Each pass handles new events, then compares what runs with what should.
"""

import logging
import os
import select
import signal
import time
from collections.abc import Callable

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.workload import Workload
from fastlymcpd.supervisor import channel
from fastlymcpd.supervisor.control import ServiceRecord
from fastlymcpd.supervisor.listeners import ListenerProcess, Listeners
from fastlymcpd.supervisor.notify import Notifier
from fastlymcpd.supervisor.reloads import ConfigReloader, ReloadRequests
from fastlymcpd.supervisor.root import firewall
from fastlymcpd.supervisor.root.prepare import PreparedHost
from fastlymcpd.supervisor.root.saved_ruleset import SavedCopy, SavedRuleset
from fastlymcpd.supervisor.root.source import ConfigSource

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30
STABLE_SECONDS = 60  # A listener that lived this long is replaced at once.
MAX_LISTENERS = 8
DRAIN_MARGIN_SECONDS = 60  # For looking up a token and sending the answer.


class BootFailure(Exception):
    """A listener ended before it was ready, for a reason other than its settings."""


def run(source: ConfigSource, host: PreparedHost, signals: int) -> int:
    """Returns the exit status, after a stop or when no listener can start."""
    try:
        Supervisor(source, host, Listeners(host, os.environ), time.monotonic).run(signals)
    except BootFailure as error:
        log.error("%s", error)
        return os.EX_TEMPFAIL
    return 0


def next_backoff(previous_seconds: float, lived_seconds: float) -> float:
    if lived_seconds >= STABLE_SECONDS:
        return 0
    return min(max(2 * previous_seconds, FIRST_BACKOFF_SECONDS), MAX_BACKOFF_SECONDS)


class Supervisor:
    """A listener is booting, then serving, then draining. At most one boots and one serves."""

    def __init__(
        self, source: ConfigSource, host: PreparedHost, listeners: Listeners, clock: Callable[[], float]
    ) -> None:
        self._config = ConfigReloader(source, host.settings, host.credentials)
        self._host = host
        self._listeners = listeners
        self._clock = clock
        self._notifier = Notifier()
        self._reloads = ReloadRequests(self._notifier)
        self._settings = host.settings
        self._booting: ListenerProcess | None = None
        self._serving: ListenerProcess | None = None
        self._record: ServiceRecord | None = None
        self._saved_ruleset = SavedRuleset()
        self._saved_copies: list[SavedCopy] = []  # of the table in use
        self._backoff_seconds = 0.0
        self._next_start = clock()
        self._has_served = self._stopping = False

    def run(self, signals: int) -> None:
        """Returns after a stop. Raises ConfigError or BootFailure when there is no listener and none will start."""
        while self._listeners.alive or not self._stopping:
            if not self._booting and not self._stopping:
                self._start_listener_if_due()
            self._watch_saved_ruleset()
            self._notifier.status(self._status())
            self._wait(signals)
            for listener in self._listeners.alive.values():
                self._watch(listener)
            for listener, how in self._listeners.reap():
                self._ended(listener, how)
            if self._serving:
                self._serving.tell_state(self._draining_workload(), self._reloads.failures)

    def _watch_saved_ruleset(self) -> None:
        """Warns while the operator who saved it is still at the keyboard."""
        if table := firewall.table_in_use(self._host.protections):
            copies = [copy for copy in self._saved_ruleset.copies() if copy.table == table]
            for copy in copies:
                if copy not in self._saved_copies:
                    log.warning("%s", copy.warning(table))
            self._saved_copies = copies

    def _wait(self, signals: int) -> None:
        control = self._host.runtime.control if self._host.runtime and not self._stopping else None
        sockets = [control, *(listener.socket for listener in self._listeners.alive.values())]
        descriptors = [each.fileno() for each in sockets if each and each.fileno() >= 0]
        readable, _, _ = select.select([signals, *descriptors], [], [], POLL_SECONDS)
        if control and control.fileno() in readable:
            self._reloads.accept(control)
        for number in os.read(signals, 256) if signals in readable else b"":
            if number == signal.SIGHUP:
                self._reloads.requested = True
            elif number != signal.SIGCHLD:
                self._stop()

    def _start_listener_if_due(self) -> None:
        if self._serving and self._reloads.requested:
            fresh = self._reloads.begin()
            try:
                if len(self._listeners.alive) >= MAX_LISTENERS:
                    raise ConfigError("Too many old listeners are still draining. Try again when they are done.")
                settings, credentials = self._config.read(fresh)
                self._booting = self._listeners.start(settings, credentials, self._clock())
            except (ConfigError, OSError) as error:
                self._reloads.finish(str(error))
        elif not self._serving and self._clock() >= self._next_start:
            try:
                self._booting = self._listeners.start(self._settings, self._config.credentials, self._clock())
            except OSError as error:
                raise BootFailure(f"The listener can't be started: {error}") from error

    def _watch(self, listener: ListenerProcess) -> None:
        answered = listener.read()
        if listener is self._booting and listener.protections is not None:
            self._promote(listener)
        if listener is self._serving and answered:
            listener.set_deadline("answer", self._settings.supervisor.hang_seconds, self._clock())
            self._notifier.feed_watchdog()
            self._publish(listener)
        listener.enforce_deadline(self._clock())

    def _promote(self, listener: ListenerProcess) -> None:
        # Before the reload is reported as done, so that nothing writes under the old policy alone after that.
        for old in self._listeners.alive.values():
            if old is not listener:
                old.tell(channel.Update(policy=listener.settings.policy, identity=listener.settings.identity))
        if self._serving:
            self._drain(self._serving, channel.HAND_OVER)
        self._booting, self._serving, self._settings = None, listener, listener.settings
        self._has_served = True
        self._publish(listener)
        if self._reloads.in_progress:
            self._config.commit()
            self._reloads.finish(None)
        else:
            self._notifier.ready()

    def _publish(self, listener: ListenerProcess) -> None:
        protections = listener.protections or []
        record = ServiceRecord(pid=os.getpid(), uid=os.getuid(), protections=protections, findings=listener.findings)
        if self._host.runtime and record != self._record:
            self._host.runtime.publish(record.model_dump_json().encode())
        self._record = record

    def _drain(self, listener: ListenerProcess, how: signal.Signals) -> None:
        listener.signal(how)
        listener.set_deadline("drain", _drain_seconds(listener.settings), self._clock())

    def _ended(self, listener: ListenerProcess, how: str) -> None:
        if listener is self._booting:
            self._booting = None
            failure = listener.start_error or f"The new listener {how}. See the log for what it said."
            if not self._reloads.in_progress:
                # If these settings worked before, the failure may be temporary, so let systemd try again.
                bad_config = listener.start_error and not self._has_served
                raise ConfigError(failure) if bad_config else BootFailure(failure)
            self._reloads.finish(failure)
        elif listener is self._serving:
            self._serving = None
            self._backoff_seconds = next_backoff(self._backoff_seconds, self._clock() - listener.started)
            self._next_start = self._clock() + self._backoff_seconds
            log.error("the listener %s; another starts in %g s", how, self._backoff_seconds)
        elif listener.kill_reason:
            log.warning("an old listener %s", how)

    def _stop(self) -> None:
        if self._stopping:
            return
        log.info("stopping once the requests in flight are answered")
        for listener in filter(None, (self._booting, self._serving)):
            self._drain(listener, channel.DRAIN)
        self._stopping, self._booting, self._serving = True, None, None
        self._reloads.cancel_all()
        last_deadline = max((listener.deadline for listener in self._listeners.alive.values()), default=0)
        self._notifier.stopping(max(last_deadline - self._clock(), 0) + DRAIN_MARGIN_SECONDS)
        # Once the listener has closed its copies too, a client is refused, not left waiting in the backlog.
        for each in filter(None, (*self._host.http_sockets, self._host.metrics_socket)):
            each.close()

    def _draining_workload(self) -> Workload:
        old = (each for each in self._listeners.alive.values() if each not in (self._booting, self._serving))
        return sum((each.workload for each in old), Workload())

    def _status(self) -> str:
        if self._stopping:
            return f"Draining: {self._draining_workload()}"
        if not self._serving:
            old = self._draining_workload()
            return "Starting a listener" + (f"; in old listeners that are draining: {old}" if old.listeners else "")
        parts = [f"Serving: {self._serving.status}"]
        if off := [each.layer for each in self._serving.protections or () if not each.on]:
            parts.append(f"off: {', '.join(off)}")
        parts += [str(each) for each in self._serving.findings if not each.ok]
        parts += [f"{copy.file} can't be loaded; run fastlymcpd doctor" for copy in self._saved_copies]
        if self._reloads.last_failure:
            parts.append(f"the last reload failed: {self._reloads.last_failure}")
        return "; ".join(parts)


def _drain_seconds(settings: Settings) -> float:
    """The longest that an accepted request can take. A write sent at an execution's last moment runs to its end."""
    http = settings.http
    arrival = http.drain_grace_seconds + http.header_seconds + http.body_seconds
    running = 2 * settings.sandbox.longest_seconds  # reads for the history can double it
    execution = settings.admission.wait_seconds + running + settings.api.write_timeout_seconds
    return arrival + execution + DRAIN_MARGIN_SECONDS
