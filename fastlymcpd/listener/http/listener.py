"""The HTTP listener: it serves on sockets that are already bound, and then drains."""

import asyncio
import socket
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.audit.policy_digest import policy_digest
from fastlymcpd.auth.address import Proxies
from fastlymcpd.auth.callers import Callers, OneTokenCallers, RemoteCallers
from fastlymcpd.auth.headers import DeploymentTokens
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.auth.sign_in import SignInCallers
from fastlymcpd.auth.token_cache import Identities
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.changes.changes import Changes
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.identity import Finding
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.control import summary
from fastlymcpd.incident.controls import Controls
from fastlymcpd.incident.jobs import Jobs
from fastlymcpd.incident.workload import Workload
from fastlymcpd.listener.faults import silence_libraries
from fastlymcpd.listener.http.acceptor import Acceptor
from fastlymcpd.listener.http.bridge import Bridge
from fastlymcpd.listener.http.change_routes import ChangeRoutes
from fastlymcpd.listener.http.guards import Guards
from fastlymcpd.listener.http.hosts import Hosts
from fastlymcpd.listener.http.rejections import Rejections
from fastlymcpd.listener.metrics import Metrics
from fastlymcpd.listener.tool_calls import ToolCalls
from fastlymcpd.tools.toolbox import Toolbox

MAX_METRICS_CONNECTIONS = 32
_NOT_SHARED = "the store can't be reached, so other replicas are not told of freezes and blocks, nor this one of theirs"


@dataclass(frozen=True, kw_only=True)
class ListenerParts:
    """What a listener is made from."""

    settings: Settings
    credentials: Credentials
    own_token: OwnToken | None  # None where each request brings its token
    sockets: Sequence[socket.socket]
    tls: ssl.SSLContext | None
    metrics_socket: socket.socket | None
    toolbox: Toolbox
    client: FastlyClient
    audit: AuditLog
    policy: Policy
    changes: Changes
    controls: Controls
    jobs: Jobs
    protections: Sequence[Protection]
    wrapper_key: bytes | None
    provider_keys: str  # as the listener before this one had them


class Listener:
    def __init__(self, parts: ListenerParts) -> None:
        settings, clock = parts.settings, time.monotonic
        self.protections = parts.protections
        self.draining = Workload()  # that of older listeners, as the supervisor reports it
        self.reloads_failed = 0  # as the supervisor tells it
        self._parts = parts
        self._stopping = False
        self._identities = Identities(settings.identity, parts.client, clock)
        deployment_tokens = DeploymentTokens(
            parts.credentials.deployment_tokens, parts.credentials.deployment_token_names
        )
        callers = self._make_callers(deployment_tokens)
        self._sign_in = callers if isinstance(callers, SignInCallers) else None
        oidc = settings.identity.oidc
        allow_hosts = [
            *settings.http.allow_hosts,
            *([urlsplit(oidc.resource).netloc.removesuffix(":443")] if oidc else []),
        ]
        self._calls = ToolCalls(parts.toolbox, parts.audit, parts.policy, parts.own_token)
        self._guards = Guards(
            settings=settings.http,
            hosts=Hosts(settings.http.model_copy(update={"allow_hosts": allow_hosts}), parts.sockets),
            proxies=Proxies(settings.http.trusted_proxies),
            deployment_tokens=deployment_tokens,
            callers=callers,
            identity=settings.identity,
            bridge=Bridge(parts.toolbox.listed, self._calls, settings.http),
            change_routes=ChangeRoutes(
                parts.changes.approvals, parts.policy, parts.own_token, settings.http, parts.controls
            ),
            audit=parts.audit,
            rejections=Rejections(parts.audit, clock),
            clock=clock,
            why_not_ready=self._why_not_ready,
        )
        self._http = Acceptor(
            parts.sockets, settings.http, self._guards.handle, self._guards.refuse_unparsed, parts.tls
        )
        self._acceptors = [self._http]
        if parts.metrics_socket:
            self._acceptors.append(self._metrics_acceptor(parts.metrics_socket))

    def _make_callers(self, deployment_tokens: DeploymentTokens) -> Callers:
        parts, identity, clock = self._parts, self._parts.settings.identity, time.monotonic
        if parts.own_token:
            return OneTokenCallers(parts.own_token)
        from_bearer = not (deployment_tokens.required or identity.grants)
        remote = RemoteCallers(parts.settings, self._identities, clock, from_bearer=from_bearer)
        if not identity.grants:
            return remote
        return SignInCallers(
            identity,
            parts.credentials.held_tokens,
            parts.wrapper_key,
            remote,
            parts.client,
            clock,
            parts.provider_keys,
        )

    @property
    def findings(self) -> list[Finding]:
        return self._sign_in.findings if self._sign_in else []

    @property
    def provider_keys(self) -> str:
        return self._sign_in.provider_keys if self._sign_in else ""

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Leaving the block aborts any connection that is still open."""
        silence_libraries()
        async with AsyncExitStack() as stack:
            stack.callback(self._guards.rejections.flush)
            stack.push_async_callback(self._identities.close)
            if self._sign_in:
                await stack.enter_async_context(self._sign_in.running())
            stack.push_async_callback(self._calls.close)
            await stack.enter_async_context(self._guards.bridge.running())
            for acceptor in self._acceptors:
                stack.push_async_callback(acceptor.abort)
                acceptor.start()
            yield

    async def drain(self) -> None:
        """For a stop. The grace lets a proxy see /readyz fail before connections are refused."""
        self._stopping = self._http.closing = self._parts.jobs.draining = True
        await asyncio.sleep(self._parts.settings.http.drain_grace_seconds)
        self._http.stop_accepting(take_backlog=True)
        self._calls.stop_asking()
        await self._http.wait_closed()

    async def hand_over(self) -> None:
        """For a reload: a successor accepts on the same sockets, so the service stays ready."""
        self._parts.jobs.draining = True
        for acceptor in self._acceptors:
            acceptor.stop_accepting(take_backlog=False)
        self._calls.stop_asking()
        for acceptor in self._acceptors:
            await acceptor.wait_closed()

    def reopen_audit(self) -> None:
        self._parts.audit.reopen()

    def adopt(self, policy: Policy) -> None:
        self._parts.changes.adopt(policy)

    def workload(self) -> Workload:
        """This listener's own."""
        load = self._parts.toolbox.load()
        return Workload(
            listeners=1, running=load.running, waiting=load.waiting, applying=self._parts.jobs.count("apply")
        )

    def status(self) -> str:
        controls, old, total = self._parts.controls, self.draining, self._total()
        counts = [
            f"{total.running} running, {total.waiting} waiting",
            f"{total.applying} applying" if total.applying else "",
            f"{self._parts.toolbox.load().ready_children} ready children, {self._guards.in_flight} requests in flight",
        ]
        parts = [
            summary(controls.active()),
            _NOT_SHARED if controls.store_error else "",
            ", ".join(filter(None, counts)),
            f"of these, in old listeners that are draining: {old}" if old.listeners else "",
        ]
        return "; ".join(filter(None, parts))

    def _total(self) -> Workload:
        return self.workload() + self.draining

    def _count_controls(self, kind: str) -> int:
        return len({control.target for control in self._parts.controls.active() if control.kind == kind})

    def _why_not_ready(self) -> str | None:
        if self._stopping:
            return "draining"
        if not self._parts.toolbox.ready:
            return "children can't be started"
        if self._parts.settings.audit.required and self._parts.audit.failing:
            return "the audit sink is failing"
        return None

    def _metrics_acceptor(self, sock: socket.socket) -> Acceptor:
        metrics = Metrics(self._parts.toolbox, self._parts.audit, self._parts.protections)
        metrics.watch("ready", "1 if /readyz answers 200", lambda: self._why_not_ready() is None)
        metrics.watch("requests_in_flight", "Requests that are being served", lambda: self._guards.in_flight)
        metrics.watch("executions_running", "Executions that run now", lambda: self._total().running)
        metrics.watch("executions_waiting", "Executions that wait for a slot", lambda: self._total().waiting)
        metrics.watch("applies_running", "Changes that are being applied", lambda: self._total().applying)
        metrics.watch("listeners_draining", "Old listeners that a reload left", lambda: self.draining.listeners)
        metrics.watch(
            "freezes", "Freezes in force: of all writes, or of a service", lambda: self._count_controls("freeze")
        )
        metrics.watch("blocks", "Callers that are blocked", lambda: self._count_controls("block"))
        metrics.watch(
            "controls_in_sync", "0 while a shared store can't be reached", lambda: not self._parts.controls.store_error
        )
        metrics.watch("connections", "Open connections", lambda: self._http.connections)
        metrics.watch("reloads_failed", "Failed reloads since the last good one", lambda: self.reloads_failed)
        metrics.describe_policy(policy_digest(self._parts.settings))
        settings = self._parts.settings.http.model_copy(update={"max_connections": MAX_METRICS_CONNECTIONS})
        return Acceptor([sock], settings, metrics.handle, self._guards.refuse_unparsed)
