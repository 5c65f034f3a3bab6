"""One listener process, as the supervisor sees it."""

import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from pydantic import ValidationError

from fastlymcpd import __version__
from fastlymcpd.config.hardening import Protection
from fastlymcpd.supervisor import channel

# NODE_OPTIONS is here only so that the listener refuses a debugger in it, as `serve` does.
INHERITED_VARIABLES = (
    *("PATH", "JOURNAL_STREAM", "NODE_OPTIONS", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)


class ListenerProcess:
    def __init__(self, command: Sequence[str], orders: channel.Orders, environ: Mapping[str, str], now: float) -> None:
        self.settings = orders.settings
        self.cgroup = orders.cgroup
        self.started = now
        self.expect("start", orders.settings.supervisor.start_seconds, now)
        self.protections: list[Protection] | None = None  # Known once it is ready.
        self.status = ""
        self.refusal: str | None = None
        self.killed_for: str | None = None
        self._unread = b""

        self.socket, theirs = socket.socketpair()
        with theirs:
            descriptors = [theirs.fileno(), *orders.http_descriptors, orders.metrics_descriptor]
            # Every other descriptor is closed, the nftables socket above all. The session keeps Ctrl-C for us.
            self._process = subprocess.Popen(
                [*command, __version__, str(os.getpid()), str(theirs.fileno())],
                env={name: environ[name] for name in INHERITED_VARIABLES if name in environ},
                cwd="/",
                stdin=subprocess.DEVNULL,
                pass_fds=[descriptor for descriptor in descriptors if descriptor is not None],
                start_new_session=True,
            )
        self.pid = self._process.pid
        self.socket.settimeout(orders.settings.supervisor.start_seconds)
        with suppress(OSError):  # It has died already, and will be reaped.
            self.socket.sendall(orders.model_dump_json(exclude_unset=True).encode() + b"\n")
        self.socket.setblocking(False)

    def expect(self, action: str, within_seconds: float, now: float) -> None:
        self.deadline = now + within_seconds
        self._lateness = f"did not {action} within {within_seconds:g} s"

    def enforce_deadline(self, now: float) -> None:
        if now > self.deadline:
            self._kill(self._lateness)

    def read(self) -> bool:
        """Takes in what it has reported. True if that was anything."""
        try:
            data = self.socket.recv(channel.MAX_REPORT_BYTES)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self.socket.close()
        *lines, self._unread = (self._unread + data).split(b"\n")
        try:
            reports = [channel.REPORTS.validate_json(line) for line in lines]
        except ValidationError:
            self._kill("sent a malformed report")
            return False
        if len(self._unread) > channel.MAX_REPORT_BYTES:
            self._unread = b""
            self._kill("sent an oversized report")
        for report in reports:
            match report:
                case channel.Ready():
                    self.protections, self.status = report.protections, report.status
                case channel.Beat():
                    self.status = report.status
                case channel.Refused():
                    self.refusal = report.reason
        return bool(reports)

    def signal(self, number: signal.Signals) -> None:
        # Not Popen.send_signal, which may reap the process.
        os.kill(self.pid, number)

    def _kill(self, reason: str) -> None:
        self.killed_for = self.killed_for or f"{reason}, and was killed"
        self.signal(signal.SIGKILL)

    def reap(self) -> str:
        """Call it once the process has ended. Says how it did."""
        self.read()
        self.socket.close()
        code = self._process.wait()
        return self.killed_for or (f"was killed by signal {-code}" if code < 0 else f"exited with status {code}")
