"""Prometheus metrics. Most are counted from audit events, and every label's values come from a closed set."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import get_args

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.exposition import choose_encoder

from fastlymcpd import PACKAGE_RELEASE, __version__
from fastlymcpd.audit import events
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.refusal import Category
from fastlymcpd.auth.token_cache import CacheUse
from fastlymcpd.changes.model import Status
from fastlymcpd.config.hardening import Protection
from fastlymcpd.listener.message import AUDITED_METHODS
from fastlymcpd.listener.probes import Indicator
from fastlymcpd.sandbox.outcome import Outcome
from fastlymcpd.tools.definitions import TOOLS
from fastlymcpd.tools.toolbox import Toolbox

_PREFIX = "fastlymcpd"
_BUCKET_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_API_KINDS = ("read", "write")
_API_RESULTS = ("2xx", "3xx", "4xx", "429", "5xx", "refused", "unknown", "not_sent", "held")


class Metrics:
    def __init__(self, toolbox: Toolbox, audit: AuditLog, protections: Sequence[Protection]) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "Requests of identified callers", "method", "tool", "status")
        self._request_seconds = self._histogram("request", "Time to answer an identified caller", "tool")
        self._rejected = self._counter("requests_rejected", "Requests that a guard refused", "category")
        self._probes = self._counter("probes", "Requests that looked like CVE-2026-7220", "indicator")
        self._token_checks = self._counter("token_checks", "Accepted tokens, by use of the cache", "cache")
        self._executions = self._counter("executions", "Executions that ended or were refused", "outcome")
        self._execution_seconds = self._histogram("execution", "Time that an execution ran")
        self._queue_seconds = self._histogram("queue", "Time that an execution waited for a slot")
        self._api_calls = self._counter("api_calls", "Fastly calls of snippets", "kind", "result")
        self._api_call_seconds = self._histogram("api_call", "Time that a Fastly call took", "kind")
        self._changes = self._counter("changes", "Changes that reached a status", "status")
        self._violations = self._counter("sandbox_violations", "Children that seccomp killed")
        self._errors = self._counter("internal_errors", "Faults of the daemon")
        self.watch("ready_children", "Children that wait for code", lambda: toolbox.load().ready_children)
        self.watch("audit_records_dropped", "Audit records lost since the start", lambda: audit.dropped)
        layers = Gauge(f"{_PREFIX}_protection", "1 if the layer is on", ["layer"], registry=self._registry)
        for protection in protections:
            layers.labels(protection.layer.value).set(protection.on)
        build = Info(f"{_PREFIX}_build", "The daemon's version, and its package's release", registry=self._registry)
        build.info({"version": __version__, "release": PACKAGE_RELEASE})
        ProcessCollector(registry=self._registry)
        self._export_known_series()
        audit.observe(self._count)

    def watch(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(f"{_PREFIX}_{name}", meaning, registry=self._registry).set_function(read)

    def describe_policy(self, digest: str) -> None:
        Info(f"{_PREFIX}_policy", "The digest of the policy in force", registry=self._registry).info({"sha256": digest})

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.method not in ("GET", "HEAD") or request.path != "/metrics":
            return web.Response(status=404, text="Only GET /metrics is served here.")
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(body=encode(self._registry), headers={"Content-Type": content_type})

    def _export_known_series(self) -> None:
        """A series that first appears at 1 shows no increase, so an alert would miss its first event."""
        tools = [tool.name for tool in TOOLS]
        successes = [
            (method, "", 202 if method.startswith("notifications/") else 200)
            for method in sorted(AUDITED_METHODS - {"tools/call"})
        ]
        known = {
            self._requests: [*successes, *product(["tools/call"], tools, (200, 499, 500))],
            self._request_seconds: product(["", *tools]),
            self._rejected: product(each.value for each in Category if each is not Category.PROBE),
            self._probes: product(get_args(Indicator)),
            self._token_checks: product(get_args(CacheUse)),
            self._executions: product(each.value for each in Outcome),
            self._api_calls: product(_API_KINDS, _API_RESULTS),
            self._api_call_seconds: product(_API_KINDS),
            self._changes: product(each.value for each in Status),
        }
        for metric, series in known.items():
            for labels in series:
                metric.labels(*labels)

    def _count(self, event: events.Event) -> None:
        match event:
            case events.McpRequest():
                self._requests.labels(event.method or "", event.tool or "", event.status).inc()
                self._request_seconds.labels(event.tool or "").observe(event.duration_ms / 1000)
                if event.validation_cache:
                    self._token_checks.labels(event.validation_cache).inc()
            case events.RequestRejected():
                self._rejected.labels(event.category).inc(event.count or 1)
            case events.Probe():
                self._probes.labels(event.indicator).inc(event.count or 1)
            case events.Execution():
                self._executions.labels(event.outcome).inc()
                if event.execution_ms is not None:
                    self._execution_seconds.observe(event.execution_ms / 1000)
                if event.queue_ms is not None:
                    self._queue_seconds.observe(event.queue_ms / 1000)
            case events.ApiCall(phase="end"):
                kind = "write" if event.write else "read"
                self._api_calls.labels(kind, _api_result(event)).inc()
                if event.duration_ms is not None:
                    self._api_call_seconds.labels(kind).observe(event.duration_ms / 1000)
            case events.ChangeEvent():
                self._changes.labels(event.status).inc()
            case events.SandboxViolation():
                self._violations.inc()
            case events.InternalError():
                self._errors.inc()

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"{_PREFIX}_{name}", meaning, labels, registry=self._registry)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(f"{_PREFIX}_{name}_seconds", meaning, labels, registry=self._registry, buckets=_BUCKET_SECONDS)


def _api_result(call: events.ApiCall) -> str:
    if call.decision == "refused":
        return "refused"
    if isinstance(call.status, int):
        return "429" if call.status == 429 else f"{call.status // 100}xx"
    return call.status or "unknown"
