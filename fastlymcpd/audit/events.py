"""The audit events. A field's name is written in camelCase as JSON; a field that is None is left out.

No event has a field for a token, code, a result or an error's text.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal


@dataclass(frozen=True, kw_only=True)
class Event:
    event: ClassVar[str]


@dataclass(frozen=True, kw_only=True)
class Attribution:
    """Who asked, and through which client. These are written as fields of the event that holds them."""

    subject: str | None = None
    login: str | None = None
    key: str | None = None
    # The client's own words.
    client_name: str | None = None
    client_version: str | None = None
    client_request_id: str | None = None
    trace_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Startup(Event):
    event = "startup"
    version: str
    server_runtime: str
    server_runtime_version: str
    execution_runtime: str
    execution_runtime_version: str
    limits: dict[str, int]
    hardening: dict[str, bool | int | None]
    layers: dict[str, bool]
    trusted_proxies: int
    deployment_token: bool
    policy_sha256: str


@dataclass(frozen=True, kw_only=True)
class RequestRejected(Event):
    event = "request_rejected"
    request_id: str
    source_ip: str | None
    status: int
    category: str
    count: int | None = None  # Under a flood, one record stands for this many like it.
    attribution: Attribution | None = None


@dataclass(frozen=True, kw_only=True)
class Probe(Event):
    """A request that looks like an attack on FastlyMCP (CVE-2026-7220)."""

    event = "probe"
    request_id: str
    source_ip: str | None
    token_id: str | None = None
    indicator: Literal["path", "command_parameter", "fastly_cli_tool"]
    count: int | None = None  # Under a flood, one record stands for this many like it.
    attribution: Attribution | None = None


@dataclass(frozen=True, kw_only=True)
class McpRequest(Event):
    event = "mcp_request"
    request_id: str
    source_ip: str | None
    token_id: str | None
    user_id: str | None = None
    customer_id: str | None
    attribution: Attribution | None = None
    era: Literal["legacy", "modern"] | None
    method: str | None
    tool: str | None
    validation_cache: Literal["hit", "miss", "coalesced"] | None
    status: int
    outcome: Literal["completed", "disconnected"]
    duration_ms: int
    deployment_token_name: str | None = None


@dataclass(frozen=True, kw_only=True)
class Execution(Event):
    event = "execution"
    request_id: str
    token_id: str | None
    user_id: str | None = None
    customer_id: str | None
    attribution: Attribution | None = None
    execution_runtime: str
    execution_runtime_version: str
    decision: Literal["admitted", "refused"]
    outcome: str
    code_sha256: str
    queue_ms: int | None = None
    execution_ms: int | None = None
    cpu_ms: int | None = None
    peak_memory_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class SandboxViolation(Event):
    """seccomp killed a child for a system call that Node never makes."""

    event = "sandbox_violation"
    request_id: str
    token_id: str | None
    user_id: str | None = None
    customer_id: str | None
    attribution: Attribution | None = None
    code_sha256: str


@dataclass(frozen=True, kw_only=True)
class ApiCall(Event):
    """A write has a `begin` record before it is sent and an `end` record after; all else has only the `end`."""

    event = "api_call"
    request_id: str
    call_id: int
    phase: Literal["begin", "end"]
    token_id: str | None
    user_id: str | None
    customer_id: str | None
    attribution: Attribution | None = None
    operation: str
    verb: str | None
    write: bool
    service_id: str | None
    resources: dict[str, str]
    decision: Literal["allowed", "refused"]
    rule: str | None = None
    status: int | Literal["unknown", "not_sent", "held"] | None = None
    matched: bool | None = None  # only for fastly.secretEquals
    change_id: str | None = None
    options: str | None = None  # the names of a write's fields, with commas between
    path: str | None = None  # of a raw write that fits no method
    made_id: str | None = None
    made_version: int | None = None
    duration_ms: int | None = None


@dataclass(frozen=True, kw_only=True)
class ChangeEvent(Event):
    """A step in the life of a change. The values that it writes stay in the store."""

    event = "change"
    request_id: str | None
    change_id: str
    action: str
    status: str
    origin: str
    actor: str
    token_id: str | None
    user_id: str | None
    customer_id: str | None
    attribution: Attribution | None = None
    planned_by: str
    approved_by: str | None
    applied_by: str | None
    reason: str | None
    undoes: str | None
    steps: int | None
    effect: str | None


@dataclass(frozen=True, kw_only=True)
class ControlEvent(Event):
    """An operator ran `freeze`, `unfreeze`, `block` or `unblock`."""

    event = "control"
    action: str
    control_id: str
    target: str | None
    operator: str
    uid: int
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Cancelled(Event):
    """An operator ran `cancel`."""

    event = "cancel"
    change_id: str
    request_id: str
    kind: str
    operator: str
    uid: int
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class CallerBlocked(Event):
    """A blocked caller's tool call was refused."""

    event = "caller_blocked"
    request_id: str
    control_id: str
    target: str
    tool: str
    attribution: Attribution | None = None


@dataclass(frozen=True, kw_only=True)
class InternalError(Event):
    event = "internal_error"
    request_id: str | None
    name: str
    code: str | None = None


@dataclass(frozen=True, kw_only=True)
class RecordsDropped(Event):
    event = "audit_records_dropped"
    count: int
