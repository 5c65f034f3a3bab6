"""The listener's side of the supervisor's channel: read the config, serve, send heartbeats and take updates."""

import asyncio
import logging
import os
import signal
import socket
from contextlib import AsyncExitStack, suppress

from pydantic import ValidationError

from fastlymcpd.app.http import listening
from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.policy import PolicySettings
from fastlymcpd.listener.http.listener import Listener
from fastlymcpd.supervisor import channel

log = logging.getLogger(__name__)


def run(descriptor: int) -> int:
    with _adopt(descriptor) as supervisor:
        with supervisor.makefile("rb") as stream:
            config = channel.ListenerConfig.model_validate_json(stream.readline())
        try:
            asyncio.run(_serve(config, supervisor))
        except ConfigError as error:
            supervisor.setblocking(True)
            supervisor.sendall(_line(channel.StartFailed(reason=str(error)[: channel.MAX_REASON_CHARACTERS])))
            return os.EX_CONFIG
    return 0


async def _serve(config: channel.ListenerConfig, supervisor: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    supervisor.setblocking(False)
    received: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (channel.DRAIN, channel.HAND_OVER):
        loop.add_signal_handler(number, received.put_nowait, number)

    # The channel outlives `listening`, whose exit waits for applies that have no request any more.
    async with (
        AsyncExitStack() as channel_tasks,
        listening(
            config.settings,
            config.credentials,
            [_adopt(descriptor) for descriptor in config.http_descriptors],
            metrics_socket=None if config.metrics_descriptor is None else _adopt(config.metrics_descriptor),
            cgroup=config.cgroup,
            host_protections=config.host_protections,
            provider_keys=config.provider_keys,
        ) as listener,
    ):
        ready = channel.Ready(
            protections=list(listener.protections),
            status=listener.status(),
            findings=listener.findings,
            provider_keys=listener.provider_keys,
        )
        await loop.sock_sendall(supervisor, _line(ready))
        updated = asyncio.Event()
        for work in (_send_heartbeats, _take_updates):
            channel_tasks.callback(asyncio.create_task(work(supervisor, listener, updated)).cancel)
        await (listener.hand_over() if await received.get() is channel.HAND_OVER else listener.drain())


async def _send_heartbeats(supervisor: socket.socket, listener: Listener, updated: asyncio.Event) -> None:
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(channel.HEARTBEAT_SECONDS):
                await updated.wait()
        updated.clear()
        heartbeat = channel.Heartbeat(
            status=listener.status(),
            findings=listener.findings,
            workload=listener.workload(),
            provider_keys=listener.provider_keys,
        )
        await asyncio.get_running_loop().sock_sendall(supervisor, _line(heartbeat))


async def _take_updates(supervisor: socket.socket, listener: Listener, updated: asyncio.Event) -> None:
    partial_line = b""
    while data := await asyncio.get_running_loop().sock_recv(supervisor, channel.MAX_REPORT_BYTES):
        *lines, partial_line = (partial_line + data).split(b"\n")
        for line in lines:
            try:
                update = channel.Update.model_validate_json(line)
                if update.policy is not None:
                    listener.adopt(Policy(update.policy, load_catalog(), update.identity))
                if update.draining is not None:
                    listener.draining = update.draining
                if update.reloads_failed is not None:
                    listener.reloads_failed = update.reloads_failed
            except (ConfigError, ValidationError):
                log.error("this old listener can't use the new policy, so it sends no more writes")
                listener.adopt(Policy(PolicySettings(read_only=True), load_catalog()))
        updated.set()


def _adopt(descriptor: int) -> socket.socket:
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def _line(report: channel.Report) -> bytes:
    return report.model_dump_json().encode() + b"\n"
