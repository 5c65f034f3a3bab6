"""`fastlymcpd serve`, and fastly/mcp's one-token `--transport http`: the listener in the foreground."""

import asyncio
import logging
import os
import socket
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from fastlymcpd.app.wiring import assemble
from fastlymcpd.cli.configure import configure
from fastlymcpd.cli.mode import Mode
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.hardening import Protection
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux.sockets import AddressBusy, bind_http, bind_metrics, remove_if_stale
from fastlymcpd.listener.http.announce import announce
from fastlymcpd.listener.http.hosts import refuse_open_token
from fastlymcpd.listener.http.listener import Listener, Listening
from fastlymcpd.listener.signals import Signals, run_until

log = logging.getLogger(__name__)


def run(args: Namespace) -> int:
    return asyncio.run(_serve(*configure(args), Mode.REMOTE))


def run_one_token(args: Namespace) -> int:
    return asyncio.run(_serve(*configure(args), Mode.ONE_TOKEN_HTTP))


@asynccontextmanager
async def listening(
    settings: Settings,
    credentials: Credentials,
    sockets: Sequence[socket.socket],
    metrics_socket: socket.socket | None = None,
    cgroup: Path | None = None,
    host_protections: Sequence[Protection] = (),
    mode: Mode = Mode.REMOTE,
) -> AsyncIterator[Listener]:
    """A listener that is ready, on sockets that are already bound. Signals are left to the caller."""
    if mode is not Mode.REMOTE:
        refuse_open_token(sockets, credentials.deployment_tokens)
    async with assemble(settings, credentials, mode, cgroup, host_protections) as parts:
        given = Listening(
            settings=settings,
            credentials=credentials,
            remote=mode is Mode.REMOTE,
            sockets=sockets,
            metrics_socket=metrics_socket,
            toolbox=parts.toolbox,
            client=parts.client,
            audit=parts.audit,
            policy=parts.policy,
            protections=parts.protections,
        )
        listener = Listener(given)
        async with listener.serving():
            announce(given)
            yield listener


async def _serve(settings: Settings, credentials: Credentials, mode: Mode) -> int:
    signals = Signals()
    try:
        metrics_socket, sockets = bind_metrics(settings.metrics), bind_http(settings.http)
    except AddressBusy as busy:
        log.error("%s", busy)
        return os.EX_TEMPFAIL
    try:
        async with listening(settings, credentials, sockets, metrics_socket, mode=mode) as listener:
            signals.on_hangup = listener.reopen_audit
            await signals.stop.wait()
            log.info("draining (%s). A second signal stops at once.", listener.status())
            await run_until(signals.stop_now, listener.drain())
    finally:
        if settings.http.socket:
            sockets[0].close()
            remove_if_stale(settings.http.socket)
    return 0
