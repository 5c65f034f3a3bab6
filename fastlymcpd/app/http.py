"""Runs the HTTP listener: in the foreground, or on sockets that the supervisor has bound."""

import logging
import os
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from fastlymcpd.app.options import REMOTE, RunOptions
from fastlymcpd.app.wiring import assemble
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.linux.sockets import AddressBusy, bind_http, bind_metrics, remove_if_stale
from fastlymcpd.listener.http.announce import announce
from fastlymcpd.listener.http.hosts import require_token_off_loopback
from fastlymcpd.listener.http.listener import Listener, ListenerParts
from fastlymcpd.listener.http.tls import server_context
from fastlymcpd.listener.signals import Signals, run_until

log = logging.getLogger(__name__)


@asynccontextmanager
async def listening(
    settings: Settings,
    credentials: Credentials,
    sockets: Sequence[socket.socket],
    metrics_socket: socket.socket | None = None,
    cgroup: Path | None = None,
    host_protections: Sequence[Protection] = (),
    options: RunOptions = REMOTE,
    provider_keys: str = "",
) -> AsyncIterator[Listener]:
    """A listener that is ready, on sockets that are already bound. Signals are left to the caller."""
    if not options.multi_user:
        require_token_off_loopback(sockets, credentials.deployment_tokens)
    tls = server_context(credentials.tls) if credentials.tls else None
    async with assemble(settings, credentials, options, cgroup, host_protections) as parts:
        listener_parts = ListenerParts(
            settings=settings,
            credentials=credentials,
            own_token=parts.own_token,
            sockets=sockets,
            tls=tls,
            metrics_socket=metrics_socket,
            toolbox=parts.toolbox,
            client=parts.client,
            audit=parts.audit,
            policy=parts.policy,
            changes=parts.changes,
            controls=parts.controls,
            jobs=parts.jobs,
            protections=parts.protections,
            wrapper_key=parts.wrapper_key,
            provider_keys=provider_keys,
        )
        listener = Listener(listener_parts)
        async with listener.serving():
            announce(listener_parts)
            yield listener


async def serve_http(settings: Settings, credentials: Credentials, options: RunOptions) -> int:
    signals = Signals()
    credentials = replace(credentials, tls=read_tls_files(settings.http))
    try:
        metrics_socket, sockets = bind_metrics(settings.metrics), bind_http(settings.http)
    except AddressBusy as busy:
        log.error("%s", busy)
        return os.EX_TEMPFAIL
    try:
        async with listening(settings, credentials, sockets, metrics_socket, options=options) as listener:
            signals.on_hangup = listener.reopen_audit
            await signals.stop.wait()
            log.info("draining (%s). A second signal stops at once.", listener.status())
            await run_until(signals.stop_now, listener.drain())
    finally:
        if settings.http.socket:
            sockets[0].close()
            remove_if_stale(settings.http.socket)
    return 0
