"""Sends a permitted call: write ordering, the audit record before a write, retries of reads, and HTTP."""

import asyncio
from functools import partial
from typing import Protocol

from fastlymcpd.broker import failures
from fastlymcpd.broker.call_log import CallLog, CallRecord
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient, Response, TransportError
from fastlymcpd.broker.errors import Refused
from fastlymcpd.broker.locks import WriteLocks
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.retries import read_with_retries
from fastlymcpd.config.api import ApiSettings


class Sender(Protocol):
    async def send(self, call: Call, record: CallRecord) -> Response:
        """The response, whatever its status. Keeps `record.status` up to date, and raises CallError if none came."""


class FastlySender:
    """Sends one caller's calls to Fastly until a deadline, which is in the loop's time."""

    def __init__(
        self,
        settings: ApiSettings,
        client: FastlyClient,
        locks: WriteLocks,
        caller: Caller,
        log: CallLog,
        deadline: float,
    ) -> None:
        self._settings = settings
        self._client = client
        self._locks = locks
        self._caller = caller
        self._log = log
        self._deadline = deadline

    async def send(self, call: Call, record: CallRecord) -> Response:
        try:
            if call.writes:
                return await self._write(call, record)
            return await read_with_retries(partial(self._attempt, call, record), self._deadline)
        except TransportError as error:
            raise failures.transport_failure(call, error, sent=record.status != "not_sent") from None

    async def _write(self, call: Call, record: CallRecord) -> Response:
        try:
            async with asyncio.timeout_at(self._deadline) as until_deadline, self._locks.lock(call, self._caller):
                if not await self._log.begin(record):
                    record.refused_by = "audit.required"
                    why = "the audit trail can't be written, so the write was not sent"
                    raise Refused(call.name, record.refused_by, why, "Reads still work. Tell the server's operator.")
                if asyncio.get_running_loop().time() >= self._deadline:
                    raise TimeoutError
                until_deadline.reschedule(None)
                return await self._attempt(call, record, self._settings.write_timeout_seconds)
        except TimeoutError:
            raise TransportError("the execution's time ran out before its turn came") from None

    async def _attempt(self, call: Call, record: CallRecord, seconds: float) -> Response:
        assert self._caller.credential, "a call with no token is refused before it gets here"
        try:
            response = await self._client.send(
                call.request,
                self._caller.credential.token,
                timeout_seconds=seconds,
                max_bytes=self._settings.max_response_bytes,
                on_sent=record.mark_sent,
            )
        except TransportError as error:
            record.status = error.status or record.status
            raise
        record.status = response.status
        return response
