"""MCP over stdin and stdout.

The SDK's own stdio transport takes lines of any length, says nothing to a batch or to garbage, can't be stopped by a
signal, and at the end of input drops the requests that it has read. This one feeds the same server loop.

The streams may be pipes, sockets, files or a terminal. They stay in blocking mode, which a shell or stderr may share,
and no thread reads them, since it could not be cancelled.
"""

import os
import select
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio
import mcp_types as types
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from fastlymcpd.audit.events import Probe
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.auth.callers import RequestContext
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.base import KIB, MIB
from fastlymcpd.listener.mcp_server import REQUEST_CONTEXT, McpServer
from fastlymcpd.listener.message import Message, parse_message
from fastlymcpd.listener.probes import PROBED_TOOL

MAX_LINE_BYTES = 4 * MIB
MAX_UNANSWERED = 512
POLL_SECONDS = 0.1
STDIN, STDOUT = 0, 1
READ_BYTES = 64 * KIB

Inbox = MemoryObjectSendStream[SessionMessage | Exception]

# It opens the SDK's gate, so that the handshake is optional, as it is over HTTP.
_INITIALIZED = types.JSONRPCNotification(jsonrpc="2.0", method="notifications/initialized")


class StdioTransport:
    def __init__(self, server: McpServer, audit: AuditLog, own_token: OwnToken) -> None:
        self._server = server
        self._audit = audit
        self._own_token = own_token
        self._unanswered = 0
        self._answered = anyio.Event()

    async def run(self) -> None:
        """Serves until the input has ended and is answered, or nobody reads the output."""
        to_client, from_server = anyio.create_memory_object_stream[SessionMessage]()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._write, from_server, tasks.cancel_scope)
            # A server loop keeps to the era of its first request, so each era has its own.
            legacy, modern = (self._start_loop(tasks, to_client.clone()) for _ in range(2))
            # Closing a loop's input makes it cancel what still runs.
            with legacy, modern, to_client:
                await legacy.send(SessionMessage(_INITIALIZED))
                await self._read(legacy, modern, to_client)
                self._server.stop_asking()
                await self._finish_answering()

    def _start_loop(self, tasks: TaskGroup, to_client: MemoryObjectSendStream[SessionMessage]) -> Inbox:
        inbox, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
        tasks.start_soon(self._server.run, from_client, to_client, self._server.create_initialization_options())
        return inbox

    async def _read(self, legacy: Inbox, modern: Inbox, to_client: MemoryObjectSendStream[SessionMessage]) -> None:
        async for line in _read_lines(MAX_LINE_BYTES):
            if line is not None and not line.strip():
                continue
            try:
                message, decoded = self._decode(line)
            except Refusal as refusal:
                self._unanswered += 1
                await to_client.send(_error(refusal))
            else:
                if isinstance(decoded.message, types.JSONRPCRequest):
                    self._unanswered += 1
                    await (modern if message.revision and message.method != "initialize" else legacy).send(decoded)
                else:  # a cancellation does not say which era its request is of
                    await legacy.send(decoded)
                    await modern.send(decoded)
            while self._unanswered >= MAX_UNANSWERED:
                await self._next_answer()

    async def _finish_answering(self) -> None:
        """The end of input may be a pipeline's, so go on while anyone reads. Every call has a deadline of its own."""
        while self._unanswered and not _reader_is_gone():
            with anyio.move_on_after(POLL_SECONDS):
                await self._next_answer()

    async def _next_answer(self) -> None:
        self._answered = anyio.Event()
        await self._answered.wait()

    def _decode(self, line: bytes | None) -> tuple[Message, SessionMessage]:
        if line is None:
            raise Refusal(Category.MESSAGE_INVALID, f"The message is over {MAX_LINE_BYTES} bytes. Send less at a time.")
        request_id = str(uuid.uuid4())
        probe = Probe(request_id=request_id, source_ip=None, indicator="fastly_cli_tool")
        try:
            message = parse_message(line)
        except Refusal as refusal:
            if refusal.category is Category.PROBE:
                self._audit.emit(probe)
            raise
        if message.tool == PROBED_TOOL:
            self._audit.emit(probe)  # the server refuses it, as any unknown tool
        try:
            decoded = types.jsonrpc_message_adapter.validate_json(message.raw, by_name=False)
        except ValidationError:
            decoded = None
        # A request with an unusable id passes for a notification, and would never be answered.
        is_notification = isinstance(decoded, types.JSONRPCNotification)
        if decoded is None or (is_notification and not (message.method or "").startswith("notifications/")):
            raise Refusal(Category.MESSAGE_INVALID, "The message is not a JSON-RPC 2.0 request with a valid id.")
        context = {REQUEST_CONTEXT: RequestContext(self._own_token.caller(request_id))}
        return message, SessionMessage(
            decoded, ServerMessageMetadata(request_context=context, on_request_unanswered=self._settle)
        )

    async def _write(self, from_server: MemoryObjectReceiveStream[SessionMessage], scope: anyio.CancelScope) -> None:
        async with from_server:
            async for outgoing in from_server:
                try:
                    await _write_stdout(
                        outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
                    )
                except OSError:
                    scope.cancel()
                if isinstance(outgoing.message, types.JSONRPCResponse | types.JSONRPCError):
                    await self._settle()

    async def _settle(self) -> None:
        self._unanswered -= 1
        self._answered.set()


def _error(refusal: Refusal) -> SessionMessage:
    error = types.ErrorData(code=refusal.category.code, message=str(refusal))
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=None, error=error))


async def _read_lines(max_bytes: int) -> AsyncIterator[bytes | None]:
    """None stands for a line that was too long."""
    line, too_long = bytearray(), False
    while chunk := await _read_stdin():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield None if too_long or len(line) + len(end) > max_bytes else bytes(line + end)
            line, too_long = bytearray(), False
        line += rest
        if len(line) > max_bytes:
            line, too_long = bytearray(), True
    if line or too_long:
        yield None if too_long else bytes(line)


async def _read_stdin() -> bytes:
    with suppress(PermissionError):  # epoll refuses a regular file, which is always ready
        await anyio.wait_readable(STDIN)
    try:
        return os.read(STDIN, READ_BYTES)
    except OSError:
        return b""


async def _write_stdout(data: bytes) -> None:
    """Raises OSError once the reader has gone."""
    unsent = memoryview(data)
    while unsent:
        if not _poll_stdout(select.POLLOUT):
            await anyio.wait_writable(STDOUT)
        unsent = unsent[os.write(STDOUT, unsent[: select.PIPE_BUF]) :]  # as much as is sure not to block


def _reader_is_gone() -> bool:
    return _poll_stdout(select.POLLERR | select.POLLHUP)


def _poll_stdout(events: int) -> bool:
    poller = select.poll()
    poller.register(STDOUT, events)
    return bool(poller.poll(0))
