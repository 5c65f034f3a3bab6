"""The listener's side of the supervisor's channel: take the orders, serve, and keep reporting."""

import asyncio
import os
import signal
import socket

from fastlymcpd.cli.serve import listening
from fastlymcpd.cli.streams import set_up_logging
from fastlymcpd.config.base import ConfigError
from fastlymcpd.supervisor import channel


def obey(descriptor: int) -> int:
    set_up_logging()
    with _adopt(descriptor) as supervisor:
        with supervisor.makefile("rb") as stream:
            orders = channel.Orders.model_validate_json(stream.readline())
        try:
            asyncio.run(_serve(orders, supervisor))
        except ConfigError as error:
            supervisor.setblocking(True)
            supervisor.sendall(_line(channel.Refused(reason=str(error)[: channel.MAX_REASON_CHARACTERS])))
            return os.EX_CONFIG
    return 0


async def _serve(orders: channel.Orders, supervisor: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    supervisor.setblocking(False)
    told: asyncio.Queue[signal.Signals] = asyncio.Queue()
    for number in (channel.DRAIN, channel.HAND_OVER):
        loop.add_signal_handler(number, told.put_nowait, number)

    async with listening(
        orders.settings,
        orders.credentials,
        [_adopt(descriptor) for descriptor in orders.http_descriptors],
        metrics_socket=None if orders.metrics_descriptor is None else _adopt(orders.metrics_descriptor),
        cgroup=orders.cgroup,
        host_protections=orders.host_protections,
    ) as listener:

        async def beat() -> None:
            while True:
                await asyncio.sleep(channel.BEAT_SECONDS)
                await loop.sock_sendall(supervisor, _line(channel.Beat(status=listener.status())))

        ready = channel.Ready(protections=list(listener.protections), status=listener.status())
        await loop.sock_sendall(supervisor, _line(ready))
        beating = asyncio.create_task(beat())
        try:
            await (listener.hand_over() if await told.get() is channel.HAND_OVER else listener.drain())
        finally:
            beating.cancel()


def _adopt(descriptor: int) -> socket.socket:
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


def _line(report: channel.Report) -> bytes:
    return report.model_dump_json().encode() + b"\n"
