"""Hands an aiohttp request to the SDK's Streamable HTTP transport, which is an ASGI application."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial

import mcp_types as types
from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message as AsgiMessage

from fastlymcpd.auth.callers import RequestContext
from fastlymcpd.auth.headers import Headers
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.listener.elicitation import SEND_FORM
from fastlymcpd.listener.http.connection import SEND_SECONDS
from fastlymcpd.listener.http.mcp_headers import check_routing, max_result_bytes, sdk_headers
from fastlymcpd.listener.http.sessions import SESSION_HEADER, Client, InFlight, new_session_id
from fastlymcpd.listener.mcp_server import CallResult, Context, McpServer
from fastlymcpd.listener.message import Message
from fastlymcpd.listener.tool_calls import ToolCalls
from fastlymcpd.tools.tool import ToolDefinition

_REQUEST_CONTEXT = "fastlymcpd.request_context"
_MAX_RESULT_BYTES = "fastlymcpd.max_result_bytes"
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
_ASKING_TOOL = "apply"
_CANCELLED = -32800  # the Language Server Protocol's code; MCP has none
_DECLINED = re.compile(r";\s*q=0(\.0*)?\s*(;|$)")


class Bridge:
    def __init__(self, tools: Sequence[ToolDefinition], calls: ToolCalls, settings: HttpSettings) -> None:
        async def call_tool(context: Context, params: types.CallToolRequestParams) -> CallResult:
            assert context.request
            return await calls.run(
                context, params, context.request[_REQUEST_CONTEXT], context.request[_MAX_RESULT_BYTES]
            )

        server = McpServer(tools, call_tool)
        self._mode = settings.response_mode
        self._in_flight = InFlight()
        self._json, self._sse = (
            StreamableHTTPSessionManager(
                server, stateless=True, json_response=as_json, max_request_body_size=settings.max_body_bytes
            )
            for as_json in (True, False)
        )

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._json.run(), self._sse.run():
            yield

    async def answer(
        self, request: web.BaseRequest, message: Message, context: RequestContext, headers: Mapping[str, str]
    ) -> web.StreamResponse:
        """Adds `headers` itself, because a stream's headers are sent before this returns. Raises Refusal."""
        check_routing(request.headers, message)
        accepted = _accepted_types(request.headers)
        may_stream = "text/event-stream" in accepted
        takes_json = not accepted.isdisjoint({"application/json", "application/*", "*/*"})
        must_stream = may_stream and (self._mode == "sse" or not takes_json)
        client = Client.of(context.caller, request.headers) if message.era == "legacy" else None
        may_ask = client is not None and client.takes_forms and message.tool == _ASKING_TOOL
        # The JSON path costs half as much, but can't carry progress or an elicitation form.
        streams = must_stream or (may_stream and self._mode == "auto" and (message.wants_progress or may_ask))
        scope = {
            "type": "http",
            "method": "POST",
            "path": "/",
            "query_string": b"",
            "headers": sdk_headers(request.headers, message),
            _REQUEST_CONTEXT: context,
            _MAX_RESULT_BYTES: max_result_bytes(request.headers),
        }
        if message.method == "initialize":
            headers = {**headers, SESSION_HEADER: new_session_id(message, context.caller.client)}
        exchange = _Exchange(request, message.raw, headers, must_stream=must_stream)
        if client:
            self._in_flight.deliver(client, message)
            if may_ask and streams:
                scope[SEND_FORM] = partial(self._in_flight.send_form, client, exchange.send_message)
        with self._in_flight.cancellable(client, message) as call:
            await (self._sse if streams else self._json).handle_request(scope, exchange.receive, exchange.send)
        if call.cancelled_caught and not exchange.response.prepared:
            return _unanswered(message, may_stream=may_stream)
        return exchange.response


class _Exchange:
    def __init__(self, request: web.BaseRequest, body: bytes, headers: Mapping[str, str], *, must_stream: bool) -> None:
        self._request = request
        self._unread = [body]
        self._headers = headers
        self._must_stream = must_stream
        self._streaming = asyncio.Event()
        self._whole = web.Response(status=500, headers=headers)
        self.response: web.StreamResponse = self._whole

    async def receive(self) -> AsgiMessage:
        if not self._unread:
            await asyncio.Future()  # a hang-up arrives as the cancellation of the handler
        return {"type": "http.request", "body": self._unread.pop()}

    async def send(self, event: AsgiMessage) -> None:
        if event["type"] == "http.response.start":
            self._whole.set_status(event["status"])
            if dict(event["headers"]).get(b"content-type", b"").startswith(b"text/event-stream"):
                self.response = web.StreamResponse(headers={**self._headers, **_STREAM_HEADERS})
                await self._stream(b"")
                self._streaming.set()
        elif not (body := event.get("body")):
            return
        elif self.response is not self._whole:
            await self._stream(body)
        elif self._must_stream and self._whole.status == 200:
            # The SDK streams to a 2026 client only if a notification comes before the result.
            self._whole.headers.update(_STREAM_HEADERS)
            self._whole.body = _event(body)
        else:
            self._whole.content_type = "application/json"
            self._whole.body = body

    async def send_message(self, message: types.JSONRPCRequest | types.JSONRPCNotification) -> None:
        """Writes to the call's stream, which the SDK won't do for a request when it has no session."""
        await self._streaming.wait()
        await self._stream(_event(message.model_dump_json(by_alias=True, exclude_unset=True).encode()))

    async def _stream(self, data: bytes) -> None:
        try:
            async with asyncio.timeout(SEND_SECONDS):
                await self.response.prepare(self._request)
                await self.response.write(data)
        except OSError:
            # The client has gone or stopped reading. Losing the connection cancels the handler.
            if self._request.transport:
                self._request.transport.abort()


def _event(data: bytes) -> bytes:
    return b"event: message\r\ndata: %b\r\n\r\n" % data


def _unanswered(message: Message, *, may_stream: bool) -> web.Response:
    """A cancelled request should get no response, and only a stream can end without one."""
    if may_stream:
        return web.Response(headers=_STREAM_HEADERS)
    error = {"code": _CANCELLED, "message": "The request was cancelled."}
    return web.json_response({"jsonrpc": "2.0", "id": message.id, "error": error})


def _accepted_types(headers: Headers) -> set[str]:
    ranges = ",".join(headers.getall("Accept", ())).lower().split(",")
    return {entry.partition(";")[0].strip() for entry in ranges if not _DECLINED.search(entry)}
