"""The HTTP listener's life: it serves on sockets that are already bound, and then drains."""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.callers import Callers, OneTokenCallers, RemoteCallers
from fastlymcpd.listener.faults import silence_libraries
from fastlymcpd.listener.http.acceptor import Acceptor
from fastlymcpd.listener.http.address import Proxies
from fastlymcpd.listener.http.bridge import Bridge
from fastlymcpd.listener.http.guards import Guards
from fastlymcpd.listener.http.headers import DeploymentTokens
from fastlymcpd.listener.http.hosts import Hosts
from fastlymcpd.listener.http.rejections import Rejections
from fastlymcpd.listener.identity import Identities
from fastlymcpd.listener.mcp_server import McpServer
from fastlymcpd.listener.metrics import Metrics
from fastlymcpd.listener.own_token import OwnToken
from fastlymcpd.tools.toolbox import Toolbox

MAX_METRICS_CONNECTIONS = 32


@dataclass(frozen=True, kw_only=True)
class Listening:
    """What a listener is made from."""

    settings: Settings
    credentials: Credentials
    remote: bool
    sockets: Sequence[socket.socket]
    metrics_socket: socket.socket | None
    toolbox: Toolbox
    client: FastlyClient
    audit: AuditLog
    policy: Policy
    protections: Sequence[Protection]


class Listener:
    def __init__(self, given: Listening) -> None:
        settings, clock = given.settings, time.monotonic
        self.protections = given.protections
        self._given = given
        self._stopping = False
        self._identities = Identities(settings.identity, given.client, clock)
        deployment_tokens = DeploymentTokens(given.credentials.deployment_tokens)
        callers: Callers
        if given.remote:
            own_token = None
            callers = RemoteCallers(settings, self._identities, clock, from_bearer=not deployment_tokens.required)
        else:
            own_token = OwnToken(given.client, given.credentials.api_token)
            callers = OneTokenCallers(given.credentials.api_token)
        self._server = McpServer(given.toolbox, given.audit, given.policy, own_token)
        self._guards = Guards(
            settings=settings.http,
            hosts=Hosts(settings.http, given.sockets),
            proxies=Proxies(settings.http.trusted_proxies),
            deployment_tokens=deployment_tokens,
            callers=callers,
            bridge=Bridge(self._server, settings.http),
            audit=given.audit,
            rejections=Rejections(given.audit, clock),
            clock=clock,
            why_not_ready=self._why_not_ready,
        )
        self._http = Acceptor(given.sockets, settings.http, self._guards.handle, self._guards.refuse_unparsed)
        self._acceptors = [self._http]
        if given.metrics_socket:
            self._acceptors.append(self._metrics_acceptor(given.metrics_socket))

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        """Leaving the block cuts whatever has not been drained."""
        silence_libraries()
        async with AsyncExitStack() as stack:
            stack.callback(self._guards.rejections.flush)
            stack.push_async_callback(self._identities.close)
            stack.push_async_callback(self._server.close)
            await stack.enter_async_context(self._guards.bridge.running())
            for acceptor in self._acceptors:
                stack.push_async_callback(acceptor.abort)
                acceptor.start()
            yield

    async def drain(self) -> None:
        """For a stop. The grace lets a proxy see /readyz fail before connections are refused."""
        self._stopping = self._http.closing = True
        await asyncio.sleep(self._given.settings.http.drain_grace_seconds)
        self._http.stop_accepting(take_backlog=True)
        await self._http.wait_closed()

    async def hand_over(self) -> None:
        """For a reload: a successor accepts on the same sockets, so the service stays ready."""
        for acceptor in self._acceptors:
            acceptor.stop_accepting(take_backlog=False)
        for acceptor in self._acceptors:
            await acceptor.wait_closed()

    def reopen_audit(self) -> None:
        self._given.audit.reopen()

    def status(self) -> str:
        load = self._given.toolbox.load()
        executions = f"{load.running} running, {load.waiting} waiting, {load.ready_children} ready children"
        return f"{executions}, {self._guards.in_flight} requests in flight"

    def _why_not_ready(self) -> str | None:
        if self._stopping:
            return "draining"
        if not self._given.toolbox.ready:
            return "children can't be started"
        if self._given.settings.audit.required and self._given.audit.failing:
            return "the audit sink is failing"
        return None

    def _metrics_acceptor(self, sock: socket.socket) -> Acceptor:
        metrics = Metrics(self._given.toolbox, self._given.audit, self._given.protections)
        metrics.watch("ready", "1 if /readyz answers 200", lambda: self._why_not_ready() is None)
        metrics.watch("requests_in_flight", "Requests that are being served", lambda: self._guards.in_flight)
        metrics.watch("connections", "Open connections", lambda: self._http.connections)
        settings = self._given.settings.http.model_copy(update={"max_connections": MAX_METRICS_CONNECTIONS})
        return Acceptor([sock], settings, metrics.handle, self._guards.refuse_unparsed)
