"""MCP over stdin and stdout.

The SDK's own stdio transport takes lines of any length, says nothing to a batch or to garbage, can't be stopped by a
signal, and at the end of input drops the requests that it has read. This one feeds the same server loop.

The streams may be pipes, sockets, files or a terminal. They stay in blocking mode, which a shell or stderr may share,
and no thread reads them, since it could not be cancelled.
"""

import os
import select
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import anyio
import mcp_types as types
from anyio.abc import TaskGroup
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ServerMessageMetadata, SessionMessage
from pydantic import ValidationError

from fastlymcpd.auth.refusal import Category
from fastlymcpd.config.base import KIB, MIB
from fastlymcpd.listener.mcp_server import CallResult, Context, McpServer
from fastlymcpd.listener.message import EDGE_BYTES, Message, MessageRefusal, parse_message, salvage_id
from fastlymcpd.listener.probes import PROBED_TOOL
from fastlymcpd.tools.tool import ToolDefinition

MAX_LINE_BYTES = 4 * MIB
MAX_UNANSWERED = 512
POLL_SECONDS = 0.1
HANDSHAKE_SECONDS = 0.25
FAIL_SECONDS = 1
STDIN, STDOUT = 0, 1
READ_BYTES = 64 * KIB

_INVALID = (
    'The message is not a valid request. It needs "jsonrpc": "2.0", a string as `method`, a string or an integer as '
    "`id`, and an object as `params` if it has any."
)

Inbox = MemoryObjectSendStream[SessionMessage | Exception]

# It opens the SDK's gate, so that the handshake is optional, as it is over HTTP.
_INITIALIZED = types.JSONRPCNotification(jsonrpc="2.0", method="notifications/initialized")


class Backend(Protocol):
    """The part of the server that is slow to start."""

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> CallResult: ...

    def record_probe(self) -> None: ...

    def stop_asking(self) -> None: ...


@dataclass(frozen=True, slots=True)
class _FailedBackend:
    reason: str

    async def call_tool(self, context: Context, params: types.CallToolRequestParams) -> CallResult:
        raise MCPError(types.INTERNAL_ERROR, f"fastlymcpd could not start: {self.reason}")

    def record_probe(self) -> None:
        pass

    def stop_asking(self) -> None:
        pass


@dataclass(frozen=True, slots=True)
class _LongLine:
    edges: bytes  # its start and its end


class StdioTransport:
    """Answers the handshake and the lists at once. A tool call waits for `attach` or `fail`."""

    _backend: Backend

    def __init__(self, tools: Sequence[ToolDefinition]) -> None:
        self._server = McpServer(tools, self._call_tool)
        self._attached = anyio.Event()
        self._handshake_over = anyio.Event()
        self._unanswered = 0
        self._answered = anyio.Event()

    async def wait_for_handshake(self) -> None:
        """Returns after the first answer, or sooner if the client skips the handshake or is slow to send it."""
        with anyio.move_on_after(HANDSHAKE_SECONDS):
            await self._handshake_over.wait()

    def attach(self, backend: Backend) -> None:
        self._backend = backend
        self._attached.set()

    async def fail(self, reason: str) -> None:
        """Tells the calls that are waiting why the backend did not start."""
        self.attach(_FailedBackend(reason))
        with anyio.move_on_after(FAIL_SECONDS):
            await self._finish_answering()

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
                (await self._wait_for_backend()).stop_asking()
                await self._finish_answering()

    async def _wait_for_backend(self) -> Backend:
        self._handshake_over.set()
        await self._attached.wait()
        return self._backend

    async def _call_tool(self, context: Context, params: types.CallToolRequestParams) -> CallResult:
        return await (await self._wait_for_backend()).call_tool(context, params)

    def _start_loop(self, tasks: TaskGroup, to_client: MemoryObjectSendStream[SessionMessage]) -> Inbox:
        inbox, from_client = anyio.create_memory_object_stream[SessionMessage | Exception]()
        tasks.start_soon(self._server.run, from_client, to_client, self._server.create_initialization_options())
        return inbox

    async def _read(self, legacy: Inbox, modern: Inbox, to_client: MemoryObjectSendStream[SessionMessage]) -> None:
        async for line in _read_lines(MAX_LINE_BYTES):
            if isinstance(line, bytes) and not line.strip():
                continue
            try:
                message, decoded = await self._decode(line)
            except MessageRefusal as refusal:
                for request_id in refusal.ids:
                    self._unanswered += 1
                    await to_client.send(_error(refusal, request_id))
            else:
                if isinstance(decoded.message, types.JSONRPCRequest):
                    self._unanswered += 1
                    is_modern = message.era == "modern" and message.method != "initialize"
                    await (modern if is_modern else legacy).send(decoded)
                else:  # a cancellation does not say which era its request is of
                    await legacy.send(decoded)
                    await modern.send(decoded)
            while self._unanswered >= MAX_UNANSWERED:
                await self._answered.wait()

    async def _finish_answering(self) -> None:
        """The end of input may be a pipeline's, so go on while anyone reads. Every call has a deadline of its own."""
        while self._unanswered and not _reader_is_gone():
            with anyio.move_on_after(POLL_SECONDS):
                await self._answered.wait()

    async def _decode(self, line: bytes | _LongLine) -> tuple[Message, SessionMessage]:
        if isinstance(line, _LongLine):
            advice = f"The message is over {MAX_LINE_BYTES} bytes. Send less at a time."
            raise MessageRefusal(Category.MESSAGE_INVALID, advice, [salvage_id(line.edges)])
        try:
            message = parse_message(line)
        except MessageRefusal as refusal:
            if refusal.category is Category.PROBE:
                (await self._wait_for_backend()).record_probe()
            raise
        if message.tool == PROBED_TOOL:
            (await self._wait_for_backend()).record_probe()  # the server refuses it, as any unknown tool
        try:
            decoded = types.jsonrpc_message_adapter.validate_json(message.raw, by_name=False)
        except ValidationError:
            decoded = None
        # A request with an unusable id passes for a notification, and would never be answered.
        if decoded is None or (isinstance(decoded, types.JSONRPCNotification) and message.answer_to):
            raise MessageRefusal(Category.MESSAGE_INVALID, _INVALID, message.answer_to)
        names_old_revision = message.revision and message.era == "legacy"
        if names_old_revision and isinstance(decoded, types.JSONRPCRequest) and decoded.params:
            del decoded.params["_meta"][types.PROTOCOL_VERSION_META_KEY]  # the SDK would take it for a 2026 request
        return message, SessionMessage(decoded, ServerMessageMetadata(on_request_unanswered=self._settle))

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
        self._handshake_over.set()
        self._answered.set()
        self._answered = anyio.Event()


def _error(refusal: MessageRefusal, request_id: types.RequestId | None) -> SessionMessage:
    error = types.ErrorData(code=refusal.category.code, message=str(refusal))
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request_id, error=error))


async def _read_lines(max_bytes: int) -> AsyncIterator[bytes | _LongLine]:
    line, too_long = bytearray(), False
    while chunk := await _read_stdin():
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                yield _LongLine(bytes(line)) if too_long else bytes(line)
                line, too_long = bytearray(), False
            line += piece
            if too_long := too_long or len(line) > max_bytes:
                del line[EDGE_BYTES:-EDGE_BYTES]
    if line:
        yield _LongLine(bytes(line)) if too_long else bytes(line)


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
