"""How an execution ends."""

from dataclasses import dataclass
from enum import StrEnum

from fastlymcpd.sandbox.protocol import Error, Result


class Outcome(StrEnum):
    """As the audit trail and the metrics name it."""

    OK = "ok"
    ERROR = "error"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    OOM = "oom"
    CPU_LIMIT = "cpu_limit"
    OUTPUT_TOO_LARGE = "output_too_large"
    WITHHELD = "withheld"
    CRASHED = "crashed"
    SANDBOX_VIOLATION = "sandbox_violation"
    LAUNCH_FAILED = "launch_failed"
    QUEUE_FULL = "queue_full"
    QUEUE_TIMEOUT = "queue_timeout"
    IDENTITY_UNAVAILABLE = "identity_unavailable"


@dataclass(frozen=True, slots=True)
class Returned:
    head: Result
    json: bytes  # empty when only the preview was sent

    @property
    def outcome(self) -> Outcome:
        return Outcome.OK


@dataclass(frozen=True, slots=True)
class Threw:
    head: Error

    @property
    def outcome(self) -> Outcome:
        return Outcome.OOM if self.head.cause == "allocation" else Outcome.ERROR


@dataclass(frozen=True, slots=True)
class Stopped:
    """The snippet did not get to finish."""

    outcome: Outcome
    message: str
    hint: str = ""


Ending = Returned | Threw | Stopped
