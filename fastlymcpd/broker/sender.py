"""Sends a permitted call: write ordering, the audit record before a write, retries of reads, and HTTP."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Set
from contextlib import asynccontextmanager
from typing import Protocol

from fastlymcpd.broker import failures
from fastlymcpd.broker.call_log import CallLog, CallRecord
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient, Response, TransportError
from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.files.access import FileAccess
from fastlymcpd.broker.gate import Gate
from fastlymcpd.broker.locks import WriteLocks
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.retries import read_with_retries
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.resources.budget import Account
from fastlymcpd.sandbox.deadline import Deadline

Prepare = Callable[[Set[str]], Awaitable[None]]
"""Runs when a write's turn has come, and is given the paths that other executions wrote while it waited."""


class Sender(Protocol):
    async def send(self, call: Call, record: CallRecord) -> Response:
        """The response, whatever its status. Keeps `record.status` up to date, and raises CallError if none came."""


class FastlySender:
    """Sends one caller's calls to Fastly until a deadline."""

    def __init__(
        self,
        settings: ApiSettings,
        client: FastlyClient,
        locks: WriteLocks,
        caller: Caller,
        log: CallLog,
        deadline: Deadline,
        replies: Account,
        files: FileAccess,
        gate: Gate,
    ) -> None:
        self._settings = settings
        self._client = client
        self._locks = locks
        self._caller = caller
        self._log = log
        self._deadline = deadline
        self._replies = replies
        self._files = files
        self._gate = gate
        self._slots = _Slots(settings.max_concurrent_calls)

    async def send(self, call: Call, record: CallRecord, prepare: Prepare | None = None) -> Response:
        """A write takes its place in the queue before anything is awaited. `prepare` costs the snippet no time."""
        self._check_gate(call, record)
        try:
            return await (self._write(call, record, prepare) if call.writes else self._read(call, record))
        except TransportError as error:
            raise failures.transport_failure(call, error, sent=record.status != "not_sent") from None

    def activated_since(self, service_id: str, moment: float) -> bool:
        return self._locks.activated_since(service_id, moment)

    async def _read(self, call: Call, record: CallRecord) -> Response:
        async with self._slots.taken(urgent=False):
            return await read_with_retries(
                lambda stall_seconds: self._attempt(call, record, self._deadline.remaining, stall_seconds),
                self._deadline,
                self._settings.read_timeout_seconds,
            )

    async def _write(self, call: Call, record: CallRecord, prepare: Prepare | None) -> Response:
        principal = self._caller.principal
        with self._locks.turn(call, principal.customer_id or principal.id, self) as turn:
            if not turn.granted.done():
                await asyncio.wait([turn.granted, self._deadline.passed], return_when=asyncio.FIRST_COMPLETED)
            self._check_deadline()
            self._check_gate(call, record)
            if prepare:
                with self._deadline.paused():
                    await prepare(turn.overtaken_by)
            # Other executions may be waiting behind a write that holds a whole resource, so it gets the next slot.
            async with self._slots.taken(urgent=not turn.items):
                self._check_deadline()
                self._check_gate(call, record)
                if not await self._log.begin(record):
                    record.refused_by = "audit.required"
                    why = "the audit trail can't be written, so the write was not sent"
                    raise Refused(call.name, record.refused_by, why, "Reads still work. Tell the server's operator.")
                self._check_deadline()
                response = await self._attempt(call, record, self._settings.write_timeout_seconds)
        self._log.note_reply(record, call, response)
        return response

    def _check_gate(self, call: Call, record: CallRecord) -> None:
        if refusal := self._gate.refusal(call):
            record.refuse(refusal)
            raise refusal

    def _check_deadline(self) -> None:
        if self._deadline.passed.done() or self._deadline.remaining <= 0:
            raise TransportError("the execution's time ran out before its turn came")

    async def _attempt(
        self, call: Call, record: CallRecord, seconds: float, stall_seconds: float | None = None
    ) -> Response:
        assert self._caller.credential, "a call with no token is refused before it gets here"
        upload = self._files.upload_body(call)

        def on_sent() -> None:
            self._check_gate(call, record)  # making a connection can take seconds
            record.mark_sent()

        try:
            # The hold ends with the download, so nothing can leak it. Whoever keeps the body then counts it again.
            with self._replies.hold() as hold:
                response = await self._client.send(
                    call.request,
                    self._caller.credential.token,
                    timeout_seconds=seconds,
                    stall_seconds=stall_seconds,
                    max_bytes=self._settings.max_response_bytes,
                    on_sent=on_sent,
                    hold=hold,
                    upload=upload,
                )
        except TransportError as error:
            if upload and upload.error:
                record.status = "not_sent"  # its body was never finished
                raise CallError(f"{call.name} was not sent. {upload.error}", hint=upload.error.hint) from None
            record.status = error.status or record.status
            raise
        record.status = response.status
        return response


class _Slots:
    """A semaphore whose urgent waiters go first."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._urgent: deque[asyncio.Future[None]] = deque()
        self._others: deque[asyncio.Future[None]] = deque()

    @asynccontextmanager
    async def taken(self, *, urgent: bool) -> AsyncIterator[None]:
        slot: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        (self._urgent if urgent else self._others).append(slot)
        self._hand_out()
        try:
            await slot
            yield
        finally:
            self._free += slot.done() and not slot.cancelled()
            self._hand_out()

    def _hand_out(self) -> None:
        while self._free and (queue := self._urgent or self._others):
            if not (slot := queue.popleft()).cancelled():
                self._free -= 1
                slot.set_result(None)
