"""The listener processes, as the supervisor sees them: starting them, reading their reports, and reaping them."""

import itertools
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pydantic import ValidationError

from fastlymcpd import __version__
from fastlymcpd.config.changes import SERVICE_STATE_DIRECTORY
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.identity import Finding
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.workload import Workload
from fastlymcpd.linux import hangup, yama
from fastlymcpd.linux.cgroup import Cgroup
from fastlymcpd.supervisor import channel
from fastlymcpd.supervisor.root import cgroups
from fastlymcpd.supervisor.root.prepare import PreparedHost

LISTENER_COMMAND = (sys.executable, "-I", "-m", "fastlymcpd.cli.listen")
UPDATE_SECONDS = 5
# NODE_OPTIONS is here only so that the listener refuses a debugger in it, as `serve` does.
INHERITED_VARIABLES = (
    *("PATH", "JOURNAL_STREAM", "NODE_OPTIONS", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)


class ListenerProcess:
    def __init__(self, config: channel.ListenerConfig, environ: Mapping[str, str], now: float) -> None:
        self.settings = config.settings
        self.cgroup = config.cgroup
        self.started = now
        self.set_deadline("start", config.settings.supervisor.start_seconds, now)
        self.protections: list[Protection] | None = None  # Known once it is ready.
        self.status = ""
        self.findings: list[Finding] = []
        self.provider_keys = ""
        self.workload = Workload(listeners=1)
        self._told_state = channel.Update(draining=Workload(), reloads_failed=0)
        self.start_error: str | None = None
        self.kill_reason: str | None = None
        self._partial_line = b""

        self.socket, child_end = socket.socketpair()
        with child_end, hangup.blocked():
            descriptors = [child_end.fileno(), *config.http_descriptors, config.metrics_descriptor]
            # Popen closes every other descriptor, including the nftables socket.
            # In its own session, the listener does not get the terminal's Ctrl-C.
            self._process = subprocess.Popen(
                [*LISTENER_COMMAND, __version__, str(os.getpid()), str(child_end.fileno())],
                env={"STATE_DIRECTORY": environ.get("STATE_DIRECTORY") or str(SERVICE_STATE_DIRECTORY)}
                | {name: environ[name] for name in INHERITED_VARIABLES if name in environ},
                cwd="/",
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor for descriptor in descriptors if descriptor is not None],
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.socket.settimeout(config.settings.supervisor.start_seconds)
        with suppress(OSError):  # It has died already, and will be reaped.
            self.socket.sendall(config.model_dump_json(exclude_unset=True).encode() + b"\n")
        self.socket.setblocking(False)

    def set_deadline(self, action: str, within_seconds: float, now: float) -> None:
        self.deadline = now + within_seconds
        self._timeout_reason = f"did not {action} within {within_seconds:g} s"

    def enforce_deadline(self, now: float) -> None:
        if now > self.deadline:
            self._kill(self._timeout_reason)

    def read(self) -> bool:
        """Reads the listener's pending reports. Returns whether there were any."""
        try:
            data = self.socket.recv(channel.MAX_REPORT_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self.socket.close()
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        try:
            reports = [channel.REPORTS.validate_json(line) for line in lines]
        except ValidationError:
            self._kill("sent a malformed report")
            return False
        if len(self._partial_line) > channel.MAX_REPORT_BYTES:
            self._partial_line = b""
            self._kill("sent an oversized report")
        for report in reports:
            if isinstance(report, channel.Ready | channel.Heartbeat):
                self.findings, self.provider_keys = report.findings, report.provider_keys
            match report:
                case channel.Ready():
                    self.protections, self.status = report.protections, report.status
                case channel.Heartbeat():
                    self.status, self.workload = report.status, report.workload
                case channel.StartFailed():
                    self.start_error = report.reason
        return bool(reports)

    def tell_state(self, draining: Workload, reloads_failed: int) -> None:
        if (state := channel.Update(draining=draining, reloads_failed=reloads_failed)) != self._told_state:
            self._told_state = state
            self.tell(state)

    def tell(self, update: channel.Update) -> None:
        """One that does not read is killed, since it would go on under a policy that is no longer the operator's."""
        with suppress(OSError):  # It has died already, and will be reaped.
            self.socket.settimeout(UPDATE_SECONDS)
            try:
                self.socket.sendall(update.model_dump_json(exclude_unset=True).encode() + b"\n")
            except TimeoutError:
                self._kill("did not read the supervisor's messages")
            finally:
                self.socket.setblocking(False)

    def signal(self, number: signal.Signals) -> None:
        # Not Popen.send_signal, which may reap the process.
        os.kill(self.pid, number)

    def _kill(self, reason: str) -> None:
        self.kill_reason = self.kill_reason or f"{reason}, and was killed"
        self.signal(signal.SIGKILL)

    def reap(self) -> str:
        """Call this once the process has ended. Returns a description of how it ended."""
        self.read()
        self.socket.close()
        code = self._process.wait()
        return self.kill_reason or (f"was killed by signal {-code}" if code < 0 else f"exited with status {code}")


class Listeners:
    def __init__(self, host: PreparedHost, environ: Mapping[str, str]) -> None:
        self._host = host
        self._environ = environ
        self._numbers = itertools.count(1)
        self._cgroups_to_remove: list[Cgroup] = []
        self.alive: dict[int, ListenerProcess] = {}
        self._last_ready: ListenerProcess | None = None
        self._last_started: ListenerProcess | None = None

    def start(self, settings: Settings, credentials: Credentials, now: float) -> ListenerProcess:
        """Raises OSError."""
        host = self._host
        if self._last_started and self._last_started.protections is not None:
            self._last_ready = self._last_started
        cgroup = cgroups.create(host.cgroup_tree, f"listener-{next(self._numbers)}") if host.cgroup_tree else None
        config = channel.ListenerConfig(
            settings=settings,
            credentials=credentials,
            http_descriptors=[each.fileno() for each in host.http_sockets],
            metrics_descriptor=host.metrics_socket.fileno() if host.metrics_socket else None,
            cgroup=cgroup.path if cgroup else None,
            # The sysctl may have changed since the start.
            host_protections=[yama.check() if each.layer is Layer.YAMA else each for each in host.protections],
            provider_keys=self._last_ready.provider_keys if self._last_ready else "",
        )
        try:
            if cgroup:
                cgroups.enable_controllers(cgroup)
            listener = ListenerProcess(config, self._environ, now)
        except OSError:
            self._cgroups_to_remove += [cgroup] if cgroup else []
            raise
        self.alive[listener.pid] = self._last_started = listener
        return listener

    def reap(self) -> Iterator[tuple[ListenerProcess, str]]:
        """The listeners that have ended, and how. Orphans come to us, as PID 1 or subreaper, and are reaped too."""
        while pid := _next_ended():
            if listener := self.alive.pop(pid, None):
                self._cgroups_to_remove += [Cgroup(listener.cgroup)] if listener.cgroup else []
                yield listener, listener.reap()
            else:
                os.waitpid(pid, 0)
        self._cgroups_to_remove = [cgroup for cgroup in self._cgroups_to_remove if not _remove_cgroup(cgroup)]


def _next_ended() -> int | None:
    try:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return None
    return ended.si_pid if ended else None


def _remove_cgroup(cgroup: Cgroup) -> bool:
    """Kills what a listener left in its cgroup. Returns False while a process is still exiting; try again then."""
    with suppress(OSError):
        for child in cgroup.children():
            child.destroy()
    return cgroup.destroy()
