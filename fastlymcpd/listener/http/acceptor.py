"""Accepts connections on sockets that another process may share, and tracks each one until it closes.

asyncio's own server would call listen() on a shared socket, unlink a Unix one, and drop connections that it had
accepted just before it was closed.
"""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Sequence

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter
from aiohttp.http import RawRequestMessage
from aiohttp.streams import StreamReader
from yarl import URL

from fastlymcpd.config.http import HttpSettings
from fastlymcpd.linux.rlimit import file_limit
from fastlymcpd.listener.http.connection import Connection, Refuse
from fastlymcpd.listener.http.tls import handshake_refusal

ACCEPTS_PER_PASS = 64
ACCEPTS_AT_CLOSE = 4096
PAUSE_SECONDS = 0.1

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

log = logging.getLogger(__name__)


class Acceptor:
    def __init__(
        self,
        sockets: Sequence[socket.socket],
        settings: HttpSettings,
        handler: Handler,
        refuse: Refuse,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        self.settings = settings
        self.refuse = refuse
        self.closing = False
        self._sockets = list(sockets)
        self._tls = tls
        self._loop = asyncio.get_running_loop()
        self._server = web.Server(handler, request_factory=self._make_request, handler_cancellation=True)
        self._max_connections = min(settings.max_connections, file_limit() // 2)
        self._open: set[Connection] = set()
        self._idle: dict[Connection, None] = {}  # longest idle first
        self._arriving: set[asyncio.Task[None]] = set()
        self._all_closed = asyncio.Event()
        self._all_closed.set()
        self._failing = False

    @property
    def connections(self) -> int:
        return len(self._open)

    def start(self) -> None:
        for sock in self._sockets:
            sock.setblocking(False)
            self._watch(sock)

    def stop_accepting(self, *, take_backlog: bool) -> None:
        """Closing a socket resets the connections in its backlog, so accept them unless a new listener will."""
        self.closing = True
        while self._sockets:
            sock = self._sockets.pop()
            self._loop.remove_reader(sock)
            if take_backlog:
                self._accept(sock, ACCEPTS_AT_CLOSE)
            sock.close()
        for connection in list(self._idle):
            connection.close_soon()

    async def wait_closed(self) -> None:
        await self._all_closed.wait()

    async def abort(self) -> None:
        """Cuts every connection, which cancels its request."""
        self.stop_accepting(take_backlog=False)
        for connection in list(self._open):
            connection.abort()  # ends the handshakes, which the next line would wait for
        await asyncio.gather(*self._arriving)
        for connection in list(self._open):
            connection.abort()
        await self.wait_closed()
        await self._server.shutdown()

    def set_idle(self, connection: Connection, *, idle: bool) -> None:
        self._idle.pop(connection, None)
        if idle:
            self._idle[connection] = None

    def forget(self, connection: Connection) -> None:
        self._idle.pop(connection, None)
        self._open.discard(connection)
        if not self._open:
            self._all_closed.set()

    def _watch(self, sock: socket.socket) -> None:
        if sock in self._sockets:
            self._loop.add_reader(sock, self._accept, sock, ACCEPTS_PER_PASS)

    def _pause(self, sock: socket.socket) -> None:
        self._loop.remove_reader(sock)
        self._loop.call_later(PAUSE_SECONDS, self._watch, sock)

    def _accept(self, sock: socket.socket, at_most: int) -> None:
        for _ in range(at_most):
            full = len(self._open) >= self._max_connections
            if full and not self._idle:
                return self._pause(sock)  # the rest wait in the backlog
            try:
                accepted, peer = sock.accept()
            except BlockingIOError:
                return None
            except OSError as error:
                if not self._failing:
                    log.warning("can't accept connections for now: %s", error.strerror)
                self._failing = True
                return self._pause(sock)
            self._failing = False
            if full:
                # Close the longest-idle connection, so that silent clients can't keep others out.
                oldest = next(iter(self._idle))
                oldest.abort()
                self.forget(oldest)
            connection = Connection(self._server, self, accepted)
            self._open.add(connection)
            self._all_closed.clear()
            arrival = self._loop.create_task(self._attach(connection, accepted, peer))
            self._arriving.add(arrival)
            arrival.add_done_callback(self._arriving.discard)
        return None

    async def _attach(self, connection: Connection, accepted: socket.socket, peer: object) -> None:
        handshake_seconds = self.settings.header_seconds if self._tls else None
        if self._tls:
            self.set_idle(connection, idle=True)  # so that one that stalls in its handshake makes room too
        try:
            await self._loop.connect_accepted_socket(
                lambda: connection, accepted, ssl=self._tls, ssl_handshake_timeout=handshake_seconds
            )
        except OSError as error:
            if isinstance(error, ssl.SSLError):
                self.refuse(handshake_refusal(error), peer, "")
            accepted.close()
            self.forget(connection)

    def _make_request(
        self,
        message: RawRequestMessage,
        payload: StreamReader,
        protocol: web.RequestHandler,
        writer: AbstractStreamWriter,
        task: "asyncio.Task[None]",
    ) -> web.BaseRequest:
        # Only the raw target is used. On a bad host or port in an absolute one, aiohttp would fail without answering.
        if message.url.absolute:
            message = message._replace(url=URL("/"))
        if self.closing:
            message = message._replace(should_close=True)
        return web.BaseRequest(message, payload, protocol, writer, task, self._loop)
