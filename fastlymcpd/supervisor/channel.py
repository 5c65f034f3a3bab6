"""The protocol between the supervisor and a listener: lines of JSON on a socket pair, and two signals.

After an upgrade an old supervisor starts new listeners, so field names and `kind` values must not change.
"""

import signal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.identity import Finding, IdentitySettings
from fastlymcpd.config.policy import PolicySettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.workload import Workload

DRAIN = signal.SIGTERM  # The service is stopping.
HAND_OVER = signal.SIGUSR2  # A newer listener is serving.

HEARTBEAT_SECONDS = 1
MAX_REPORT_BYTES = 65536
MAX_REASON_CHARACTERS = 8000


class ListenerConfig(BaseModel, frozen=True, ser_json_bytes="hex", val_json_bytes="hex", hide_input_in_errors=True):
    """The supervisor's first message. A listener reads no config file, so a replacement gets the last good one."""

    settings: Settings
    credentials: Credentials
    http_descriptors: list[int]
    metrics_descriptor: int | None
    cgroup: Path | None
    host_protections: list[Protection]
    # The sign-in provider's public keys, as last reported. The supervisor passes the text on unread. They stay off
    # the disk, where the service user could add a key.
    provider_keys: str = ""


class Update(BaseModel, frozen=True):
    """The supervisor's later messages, which it sends only to a listener that has been ready."""

    policy: PolicySettings | None = None  # for an old listener: that of the latest reload
    identity: IdentitySettings | None = None  # beside the policy
    draining: Workload | None = None  # for the one that serves: that of all the old ones
    reloads_failed: int | None = None  # for the one that serves: since the last reload that worked


class Ready(BaseModel, frozen=True):
    """A trial execution has passed, and connections are being accepted."""

    kind: Literal["ready"] = "ready"
    protections: list[Protection]
    status: str
    findings: list[Finding] = []
    provider_keys: str = ""


class Heartbeat(BaseModel, frozen=True):
    """Sent from the listener's event loop, so it stops if that loop hangs."""

    kind: Literal["beat"] = "beat"
    findings: list[Finding] = []
    status: str
    workload: Workload = Workload(listeners=1)
    provider_keys: str = ""


class StartFailed(BaseModel, frozen=True):
    """The listener can't start with these settings on this host."""

    kind: Literal["refused"] = "refused"
    reason: str


Report = Ready | Heartbeat | StartFailed
REPORTS: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])
