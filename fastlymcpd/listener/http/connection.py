"""One HTTP connection: aiohttp's protocol, with limits on a client that is slow, silent or malformed."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from aiohttp import EMPTY_PAYLOAD, StreamReader, web
from aiohttp.http_exceptions import HttpProcessingError, LineTooLong

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.base import KIB
from fastlymcpd.config.http import HttpSettings

MAX_HEAD_BYTES = 64 * KIB
MAX_LINE_BYTES = 8190
SEND_SECONDS = 30
LINGER_SECONDS = 5  # to drain a refused body: closing on unread data sends a TCP reset, losing the reply
LAST_REQUEST_SECONDS = 1  # closing an idle connection at once would lose a request that is on its way

# Takes the refusal, the peer's name and the request line; audits it and returns the response.
Refuse = Callable[[Refusal, object, str], web.Response]


class Owner(Protocol):
    settings: HttpSettings
    refuse: Refuse
    closing: bool

    def set_idle(self, connection: "Connection", *, idle: bool) -> None: ...

    def forget(self, connection: "Connection") -> None: ...


class Connection(web.RequestHandler):
    """While no request is being served, one timeout is pending, which closes the connection.

    aiohttp has no public way to tell that a head has been parsed, so this reads its `_request_count` and `_messages`.
    """

    def __init__(self, server: web.Server, owner: Owner, sock: socket.socket) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            keepalive_timeout=owner.settings.idle_seconds + owner.settings.header_seconds,
            lingering_time=LINGER_SECONDS,
            max_line_size=MAX_LINE_BYTES,
            max_field_size=MAX_LINE_BYTES,
        )
        self._owner = owner
        self._socket = sock
        self._raw_transport: asyncio.Transport | None = None  # aiohttp lets go of it before unsent data has left
        self._timer: asyncio.TimerHandle | None = None
        self._answered = 0
        self._finished = False
        self._head_refused = False
        self._head_bytes = 0
        self._request_line = b""
        self._last_body: StreamReader = EMPTY_PAYLOAD

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._raw_transport = self.transport
        self._wait(self._owner.settings.header_seconds, self.abort)

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self._raw_transport = None
        self._finished = True
        self._stop_timer()
        self._owner.forget(self)

    def data_received(self, data: bytes) -> None:
        if self._head_refused:
            return
        # A stray line ending after a body starts no request.
        reading_head = self._is_idle and bool(self._head_bytes or data.strip(b"\r\n"))
        if reading_head and not self._head_bytes:
            # aiohttp would wait for a head as long as for an idle connection.
            self._wait(self._owner.settings.header_seconds, self._head_timed_out)
            self._request_line = b""
        if reading_head and b"\n" not in self._request_line:
            line, newline, _ = data[:MAX_LINE_BYTES].partition(b"\n")
            self._request_line = (self._request_line + line + newline)[:MAX_LINE_BYTES]
        self._parse(data)
        if reading_head and not self._is_idle:
            self._head_bytes = 0
            if not self._finished:
                self._stop_timer()
                self._owner.set_idle(self, idle=False)
        elif reading_head:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse_head(_too_large())

    async def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, start_time: float | None
    ) -> tuple[web.StreamResponse, bool]:
        # A stream that is under way has promised to keep the connection, and the client may rely on that.
        if not resp.prepared and (self._owner.closing or not request.content.is_eof()):
            resp.force_close()
        self._wait(SEND_SECONDS, self.abort, idle=False)
        outcome = await super().finish_response(request, resp, start_time)
        self._answered += 1
        if not resp.keep_alive:
            self._finished = True
            self._wait(SEND_SECONDS, self.abort)
        elif self._is_idle:
            self._wait(LAST_REQUEST_SECONDS if self._owner.closing else self._owner.settings.idle_seconds, self.abort)
        else:
            self._stop_timer()  # a pipelined request is next
        return outcome

    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """aiohttp's default would log the malformed line and echo it, including any token."""
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc)
        too_large = isinstance(exc, LineTooLong) or exc.message.startswith("Too many headers")
        return self._refusal_response(_too_large() if too_large else _malformed())

    def log_exception(self, *args: object, **kw: object) -> None:
        if not isinstance(kw.get("exc_info"), web.RequestPayloadError | HttpProcessingError):
            super().log_exception(*args, **kw)

    def close_soon(self) -> None:
        """Shortens the wait for another request. A connection that has yet to send its first keeps its time."""
        if self._is_idle and self._answered and not self._head_bytes:
            self._wait(LAST_REQUEST_SECONDS, self.abort)

    def abort(self) -> None:
        if self._raw_transport:
            self._raw_transport.abort()
        else:  # there is no transport until a TLS handshake has ended
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    @property
    def _is_idle(self) -> bool:
        return self._request_count == self._answered and not self._finished

    def _parse(self, data: bytes) -> None:
        parsed = self._request_count
        try:
            super().data_received(data)
        except ValueError:  # from the URL parser, past aiohttp's own handling
            self._refuse_head(_malformed())
        if self._request_count > parsed:
            # aiohttp queues a broken chunk as the next request, and leaves the reader of this body waiting.
            if not self._last_body.is_eof():
                self._last_body.set_exception(web.RequestPayloadError())
            self._last_body = self._messages[-1][1]

    def _wait(self, seconds: float, then: Callable[[], None], *, idle: bool = True) -> None:
        self._stop_timer()
        if self._raw_transport:
            self._timer = asyncio.get_running_loop().call_later(seconds, then)
            self._owner.set_idle(self, idle=idle)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _head_timed_out(self) -> None:
        message = f"The request's headers did not arrive within {self._owner.settings.header_seconds:g} s."
        self._refuse_head(Refusal(Category.HEADERS_TIMEOUT, message))

    def _refuse_head(self, refusal: Refusal) -> None:
        """Writes the refusal straight to the transport, since aiohttp has not parsed a request."""
        response = self._refusal_response(refusal)
        body = (response.text or "").encode()
        headers = {**response.headers, "Content-Length": len(body), "Connection": "close"}
        lines = [f"HTTP/1.1 {response.status} {response.reason}", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        self._finished = self._head_refused = True
        if self.transport:
            self.transport.write("\r\n".join(lines).encode() + body)
            with suppress(OSError, NotImplementedError):  # the client has gone, or TLS has no half-close
                self.transport.write_eof()
        self._wait(LINGER_SECONDS, self.abort)

    def _refusal_response(self, refusal: Refusal) -> web.Response:
        return self._owner.refuse(refusal, self.peername, self._request_line.decode("latin-1"))


def _malformed() -> Refusal:
    message = "This is not a valid HTTP/1.1 request. The server speaks no HTTP/2, and TLS only with http.tls_cert_file."
    return Refusal(Category.HTTP_MALFORMED, message)


def _too_large() -> Refusal:
    message = f"The request's headers are too large: send at most 128, of {MAX_LINE_BYTES} bytes each."
    return Refusal(Category.HEADERS_TOO_LARGE, message)
