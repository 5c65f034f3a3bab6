"""The listener's side of the supervisor's channel: read the config, serve, and send heartbeats."""

import asyncio
import os
import signal
import socket

from fastlymcpd.app.http import listening
from fastlymcpd.config.base import ConfigError
from fastlymcpd.supervisor import channel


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

    async with listening(
        config.settings,
        config.credentials,
        [_adopt(descriptor) for descriptor in config.http_descriptors],
        metrics_socket=None if config.metrics_descriptor is None else _adopt(config.metrics_descriptor),
        cgroup=config.cgroup,
        host_protections=config.host_protections,
    ) as listener:

        async def send_heartbeats() -> None:
            while True:
                await asyncio.sleep(channel.HEARTBEAT_SECONDS)
                beat = channel.Heartbeat(status=listener.status(), findings=listener.findings)
                await loop.sock_sendall(supervisor, _line(beat))

        ready = channel.Ready(
            protections=list(listener.protections), status=listener.status(), findings=listener.findings
        )
        await loop.sock_sendall(supervisor, _line(ready))
        heartbeats = asyncio.create_task(send_heartbeats())
        try:
            await (listener.hand_over() if await received.get() is channel.HAND_OVER else listener.drain())
        finally:
            heartbeats.cancel()


def _adopt(descriptor: int) -> socket.socket:
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def _line(report: channel.Report) -> bytes:
    return report.model_dump_json().encode() + b"\n"
