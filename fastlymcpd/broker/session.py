"""The calls of one execution, from a child's frame to its answer."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from fastlymcpd.broker import failures, replies
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient, Response, TransportError
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.listings import Listings
from fastlymcpd.broker.policy import Policy, Refused
from fastlymcpd.broker.replies import Answer
from fastlymcpd.broker.request.call import Call, Intent, Wants, build_call, read_intent
from fastlymcpd.broker.request.names import Names
from fastlymcpd.broker.retries import read_with_retries
from fastlymcpd.broker.secrets.redact import Screen
from fastlymcpd.broker.secrets.unseal import OWN_TOKEN_MARK, Opened, open_fields
from fastlymcpd.broker.trail import Attempt, Trail
from fastlymcpd.broker.turns import Turns
from fastlymcpd.broker.writes import Write
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.base import KIB, MIB
from fastlymcpd.shield.fields import FieldCipher

MAX_QUEUED_BYTES = 32 * MIB
ON_LOOP_BYTES = 64 * KIB
NO_TOKEN_HINT = (
    "Ask the user to start fastlymcpd with --token-file PATH, or to set api.token_file or the systemd credential "
    "fastly-api-token."
)

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Shared:
    """What all executions have in common."""

    settings: ApiSettings
    catalog: Catalog
    policy: Policy
    client: FastlyClient
    turns: Turns


class Session:
    def __init__(
        self, shared: Shared, caller: Caller, trail: Trail, *, deadline: float, fields: FieldCipher | None
    ) -> None:
        self._shared = shared
        self._caller = caller
        self._token = caller.token or ""
        self._trail = trail
        self._deadline = deadline
        self._fields = fields
        self._screen = Screen(self._token, fields)
        self._names = Names(shared.catalog)
        self._listings = Listings()
        self._in_order = asyncio.Lock()
        self._slots = asyncio.Semaphore(shared.settings.max_concurrent_calls)
        self._running: dict[asyncio.Task[Answer], Attempt] = {}
        self._queued_bytes = 0
        self._closed = False
        # Calls over the limit are recorded as refused, but only so many: an endless loop must not flood the trail.
        self._max_recorded = 2 * shared.settings.max_calls
        self.calls_made = 0
        self.token_rejected = False

    @property
    def writes(self) -> list[Write]:
        return self._trail.writes

    @property
    def hints(self) -> list[str]:
        hints = self._listings.hints
        if self._screen.token_was_echoed:
            hints.append(f"A reply held the caller's own API token. The snippet saw {OWN_TOKEN_MARK} in its place.")
        if self.calls_made > self._max_recorded:
            hints.append(f"Calls after the first {self._max_recorded} were not sent, and are not listed in `writes`.")
        return hints

    async def call(self, api_class: str, method: str, options_json: bytes) -> Answer:
        """Raises CallError. If it is cancelled, the call is given up, unless it is a write that has been sent."""
        if self._closed:
            raise CallError("The execution has ended.")
        self.calls_made += 1
        if self.calls_made > self._max_recorded:
            raise self._too_many()
        attempt = Attempt(self.calls_made, asyncio.get_running_loop().time())
        try:
            task = self._start(attempt, read_intent(self._names, api_class, method, options_json))
        except CallError as error:
            attempt.refuse(error)
            self._trail.end(attempt)
            raise
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            _give_up(task, attempt)
            raise
        if task.cancelled():
            raise CallError("The execution has ended.")
        return task.result()

    async def close(self) -> None:
        """Gives up reads and unsent writes, and waits for sent writes, each for api.write_timeout_seconds at most."""
        self._closed = True
        for task, attempt in self._running.items():
            _give_up(task, attempt)
        if self._running:
            await asyncio.wait(list(self._running))

    def _start(self, attempt: Attempt, intent: Intent) -> asyncio.Task[Answer]:
        def finished(task: asyncio.Task[Answer]) -> None:
            del self._running[task]
            self._queued_bytes -= len(intent.options_json)
            self._trail.end(attempt)
            # A write may fail when nobody is left to hear of it. Its status is on record.
            if not task.cancelled():
                task.exception()

        self._trail.describe(attempt, intent)
        if attempt.id > self._shared.settings.max_calls:
            raise self._too_many()
        if self._queued_bytes > MAX_QUEUED_BYTES:
            why = f"more than {MAX_QUEUED_BYTES // MIB} MiB of calls are waiting for their turn"
            raise Refused(intent.name, "api.max_concurrent_calls", why, "Await large calls a few at a time.")
        task = asyncio.create_task(self._perform(attempt, intent))
        self._running[task] = attempt
        self._queued_bytes += len(intent.options_json)
        task.add_done_callback(finished)
        return task

    def _too_many(self) -> Refused:
        why = f"one execution may make {self._shared.settings.max_calls} calls"
        return Refused("The call", "api.max_calls", why, "Use batch methods or larger pages, or split the work.")

    async def _perform(self, attempt: Attempt, intent: Intent) -> Answer:
        # A small call must not overtake a large one that is still being built.
        async with self._in_order:
            try:
                call = await _work(len(intent.options_json), partial(self._build, intent))
                self._trail.describe(attempt, call)
                opened = await _work(len(intent.options_json), partial(self._permit, call))
            except CallError as error:
                attempt.refuse(error)
                raise
        attempt.refused_by = None
        async with self._slots:
            try:
                response = await (self._write(attempt, call, opened) if call.writes else self._read(attempt, opened))
            except TransportError as error:
                raise failures.transport_failure(call, error, sent=attempt.status != "not_sent") from None
            response, answer = await _work(len(response.body), partial(self._answer, call, opened, response))
        if call.wants is Wants.PAGE:
            return self._listings.page(call, response, answer)
        self._listings.notice(call, response)
        return answer

    def _build(self, intent: Intent) -> Call:
        try:
            return build_call(self._shared.catalog, intent)
        except CallError:
            # There is no use in mending the options of a call that would be refused anyway.
            if intent.operation:
                self._shared.policy.check_operation(intent.operation, self._caller)
            raise

    def _permit(self, call: Call) -> Opened:
        self._shared.policy.check_call(call, self._caller)
        if not self._token:
            raise Refused(call.name, "api.token_file", "the server has no Fastly API token", NO_TOKEN_HINT)
        return open_fields(call, self._fields)

    def _answer(self, call: Call, opened: Opened, response: Response) -> tuple[Response, Answer]:
        response = self._screen.response(call, response, opened.wrappers)
        if response.status >= 300:
            raise failures.http_failure(call, response)
        return response, replies.answer(call, response)

    async def _read(self, attempt: Attempt, opened: Opened) -> Response:
        return await read_with_retries(partial(self._send, attempt, opened), self._deadline)

    async def _write(self, attempt: Attempt, call: Call, opened: Opened) -> Response:
        try:
            async with (
                asyncio.timeout_at(self._deadline) as until_deadline,
                self._shared.turns.turn(call, self._caller, self._token),
            ):
                if not await self._trail.begin(attempt):
                    attempt.refused_by = "audit.required"
                    why = "the audit trail can't be written, so the write was not sent"
                    raise Refused(call.name, attempt.refused_by, why, "Reads still work. Tell the server's operator.")
                if asyncio.get_running_loop().time() >= self._deadline:
                    raise TimeoutError
                until_deadline.reschedule(None)
                return await self._send(attempt, opened, self._shared.settings.write_timeout_seconds)
        except TimeoutError:
            raise TransportError("the execution's time ran out before its turn came") from None

    async def _send(self, attempt: Attempt, opened: Opened, seconds: float) -> Response:
        try:
            response = await self._shared.client.send(
                opened.request,
                self._token,
                timeout_seconds=seconds,
                max_bytes=self._shared.settings.max_response_bytes,
                on_sent=attempt.mark_sent,
            )
        except TransportError as error:
            attempt.status = error.status or attempt.status
            raise
        attempt.status = response.status
        self.token_rejected |= response.status == 401
        return response


async def _work(size: int, job: Callable[[], T]) -> T:
    """A large job goes to a thread, so that the loop keeps getting turns."""
    return await asyncio.to_thread(job) if size > ON_LOOP_BYTES else job()


def _give_up(task: asyncio.Task[Answer], attempt: Attempt) -> None:
    if not attempt.writes or attempt.status == "not_sent":
        task.cancel()
