"""All that the supervisor and a listener say to each other: lines of JSON on a socket pair, and two signals."""

import signal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, TypeAdapter

from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings

DRAIN = signal.SIGTERM  # The service is stopping.
HAND_OVER = signal.SIGUSR2  # A newer listener is serving.

BEAT_SECONDS = 1
MAX_REPORT_BYTES = 65536
MAX_REASON_CHARACTERS = 8000


class Orders(BaseModel, frozen=True, ser_json_bytes="hex", val_json_bytes="hex", hide_input_in_errors=True):
    """The supervisor's one message. A listener reads no config, so a replacement runs on the last good one."""

    settings: Settings
    credentials: Credentials
    http_descriptors: list[int]
    metrics_descriptor: int | None
    cgroup: Path | None
    host_protections: list[Protection]


class Ready(BaseModel, frozen=True):
    """A trial execution has passed, and connections are being accepted."""

    kind: Literal["ready"] = "ready"
    protections: list[Protection]
    status: str


class Beat(BaseModel, frozen=True):
    """Sent from the listener's event loop, so it stops when that does."""

    kind: Literal["beat"] = "beat"
    status: str


class Refused(BaseModel, frozen=True):
    """The listener can't start with these settings on this host."""

    kind: Literal["refused"] = "refused"
    reason: str


Report = Ready | Beat | Refused
REPORTS: TypeAdapter[Report] = TypeAdapter(Annotated[Report, Field(discriminator="kind")])
