"""One request's connection, and the ways in which it can be answered or broken."""

import socket
import struct
import time
from contextlib import suppress

from aiohttp import web

from .dispatch import dispatch


class _Response(web.Response):
    async def _prepare_headers(self):
        # aiohttp labels every body, and Fastly does not.
        labelled = "Content-Type" in self.headers
        await super()._prepare_headers()
        if not labelled:
            self.headers.popall("Content-Type", None)


class Exchange:
    def __init__(self, connection, request, tokens):
        self._connection, self.request, self._tokens = connection, request, tokens
        self._usual = None

    def apply(self):
        """Lets the request take effect, once only, and gives the usual answer without sending it."""
        if self._usual is None:
            self._usual = dispatch(self.request, self._tokens)
        return self._usual

    async def send(self, reply):
        headers, body = reply.encode()
        self._note(reply.status)
        return _Response(status=reply.status, headers=headers, body=body)

    async def send_half(self, reply):
        headers, body = reply.encode()
        self._note(reply.status)
        # At least one byte is promised, so that an empty body falls short too.
        response = web.StreamResponse(status=reply.status, headers=headers | {"Content-Length": str(len(body) or 1)})
        response.force_close()
        with suppress(ConnectionError):
            await response.prepare(self._connection)
            await response.write(body[: len(body) // 2])
        return response

    def reset(self):
        self._note(None)
        if transport := self._connection.transport:
            # With no time to linger, closing sends RST and not FIN.
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            transport.abort()
        return web.Response()

    def _note(self, status):
        self.request.status, self.request.answered_at = status, time.monotonic()
