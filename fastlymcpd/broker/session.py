"""The calls of one execution, from a child's frame to its answer."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fastlymcpd.broker import failures
from fastlymcpd.broker.call_log import CallLog, CallRecord, Write
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import Response, TransportError
from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.files import access
from fastlymcpd.broker.listings import Listings
from fastlymcpd.broker.policy import Policy
from fastlymcpd.broker.request.call import Call
from fastlymcpd.broker.request.intent import Intent, read_intent
from fastlymcpd.broker.request.names import RAW_CLASS, Names
from fastlymcpd.broker.secrets import compare
from fastlymcpd.broker.secrets.redact import Redactor
from fastlymcpd.broker.secrets.unseal import OWN_TOKEN_MARK, STORED_HINT
from fastlymcpd.broker.sender import Sender
from fastlymcpd.broker.stages import Permitted, Rejected, RequestBuilder, ResponseReader
from fastlymcpd.broker.write_hints import WriteHints
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.resources.budget import Hold
from fastlymcpd.resources.share import Share
from fastlymcpd.resources.workers import ON_LOOP_BYTES, WorkerError
from fastlymcpd.sandbox.protocol import Reply
from fastlymcpd.shield.fields import FieldCipher


class Session:
    """Builds each call, judges it, unseals its credentials, hands it to the sender, and seals the response."""

    def __init__(
        self,
        settings: ApiSettings,
        catalog: Catalog,
        policy: Policy,
        caller: Caller,
        log: CallLog,
        sender: Sender,
        fields: FieldCipher | None,
        comparer: compare.Comparer,
        share: Share,
        files: access.FileAccess,
    ) -> None:
        self._files = files
        self._settings = settings
        self._catalog = catalog
        self._builder = RequestBuilder(catalog, policy, caller, fields)
        self._log = log
        self._sender = sender
        self._share = share
        self._comparer = comparer
        self._stored_wrapper = False
        self._redactor = Redactor(caller.credential.token if caller.credential else "", fields)
        self._names = Names(catalog)
        self._listings = Listings()
        self._write_hints = WriteHints()
        self._in_order = asyncio.Lock()
        self._running: dict[asyncio.Task[Reply], CallRecord] = {}
        self._closed = False
        # Calls over the limit are recorded as refused, but only so many: an endless loop must not flood the trail.
        self._max_recorded = 2 * settings.max_calls
        self.calls_made = 0
        self.last_call_ended: float | None = None  # in the loop's time
        self.token_rejected = False

    @property
    def writes(self) -> list[Write]:
        return self._log.writes

    @property
    def hints(self) -> list[str]:
        hints = self._write_hints.hints + self._listings.hints
        if self._redactor.token_was_echoed:
            hints.append(f"A reply held the caller's own API token. The snippet saw {OWN_TOKEN_MARK} in its place.")
        if self._stored_wrapper:
            hints.append(STORED_HINT)
        if self.calls_made > self._max_recorded:
            hints.append(f"Calls after the first {self._max_recorded} were not sent, and are not listed in `writes`.")
        return hints

    @property
    def pending(self) -> list[CallRecord]:
        """The calls that have not been answered yet."""
        return list(self._running.values())

    def hints_about(self, code: str) -> list[str]:
        return [compare.COMPARISON_HINT] if self._redactor.sealed_any and compare.compares_credential(code) else []

    async def call(self, api_class: str, method: str, options_json: bytes) -> Reply:
        """Raises CallError. If it is cancelled, the call is given up, unless it is a write that has been sent."""
        if self._closed:
            raise CallError("The execution has ended.")
        self.calls_made += 1
        if self.calls_made > self._max_recorded:
            raise self._too_many()
        record = CallRecord(self.calls_made, asyncio.get_running_loop().time())
        if (api_class, method) == (RAW_CLASS, compare.METHOD):
            return self._compare(record, options_json)
        with self._share.replies.hold() as hold:
            if (api_class, method) == (RAW_CLASS, access.METHOD):
                return await self._read_file(record, options_json, hold)
            task = self._start(record, api_class, method, options_json, hold)
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError:
                _give_up(task, record)
                raise
        if task.cancelled():
            raise CallError("The execution has ended.")
        return task.result()

    async def close(self) -> None:
        """Gives up reads and unsent writes, and waits for sent writes, each for api.write_timeout_seconds at most."""
        self._closed = True
        for task, record in self._running.items():
            _give_up(task, record)
        if self._running:
            await asyncio.wait(list(self._running))

    def _start(
        self, record: CallRecord, api_class: str, method: str, options_json: bytes, hold: Hold
    ) -> asyncio.Task[Reply]:
        size = len(options_json)

        def finished(task: asyncio.Task[Reply]) -> None:
            del self._running[task]
            self.last_call_ended = asyncio.get_running_loop().time()
            self._log.end(record)
            # A write may fail when nobody is left to hear of it. Its status is on record.
            if not task.cancelled():
                task.exception()

        try:
            # Large options are parsed later, off the event loop. Until then the call is known by its name alone.
            intent = read_intent(self._names, api_class, method, options_json if size <= ON_LOOP_BYTES else None)
            self._log.describe(record, intent)
            if record.id > self._settings.max_calls:
                raise self._too_many()
        except CallError as error:
            record.refuse(error)
            self._log.end(record)
            raise
        parse = partial(read_intent, self._names, api_class, method, options_json)
        if self._files.concerns(intent, options_json):
            work = self._perform_with_files(record, size, intent, parse, hold)
        else:
            work = self._perform(record, size, parse if size > ON_LOOP_BYTES else lambda: intent, hold)
        task = asyncio.create_task(work)
        self._running[task] = record
        task.add_done_callback(finished)
        return task

    def _compare(self, record: CallRecord, arguments_json: bytes) -> Reply:
        record.name, record.refused_by = compare.NAME, None
        try:
            if record.id > self._settings.max_calls:
                raise self._too_many()
            record.matched = self._comparer.equals(arguments_json)
        except CallError as error:
            record.refuse(error)
            raise
        finally:
            self._log.end(record)
        return Reply("json", b"true" if record.matched else b"false")

    async def _read_file(self, record: CallRecord, arguments_json: bytes, hold: Hold) -> Reply:
        record.name = access.NAME
        try:
            if record.id > self._settings.max_calls:
                raise self._too_many()
            name, reply = await self._files.read(arguments_json, hold)
            record.refused_by = None
            self._log.note_files(record, [name])
        except CallError as error:
            record.refuse(error)
            raise
        finally:
            self._log.end(record)
        return reply

    def _too_many(self) -> Refused:
        why = f"one execution may make {self._settings.max_calls} calls"
        return Refused("The call", "api.max_calls", why, "Use batch methods or larger pages, or split the work.")

    async def _perform(self, record: CallRecord, size: int, parse: Callable[[], Intent], hold: Hold) -> Reply:
        # A small call must not overtake a large one that is still being built.
        async with self._in_order:
            permitted = await self._build(record, size, parse)
        return await self._send(record, permitted, hold)

    async def _perform_with_files(
        self, record: CallRecord, size: int, known: Intent, parse: Callable[[], Intent], hold: Hold
    ) -> Reply:
        with self._files.memory.hold() as contents:
            async with self._in_order:
                try:
                    intent, added = await self._files.load(known.name, parse, contents)
                except CallError as problem:
                    record.refuse(error := self._builder.first_error(known, problem))
                    raise error from None
                permitted = await self._build(record, size + added, partial(replace, intent))
            return await self._send(record, permitted, hold)

    async def _send(self, record: CallRecord, permitted: Permitted, hold: Hold) -> Reply:
        call, opened = permitted.call, permitted.opened
        record.refused_by = None
        unsealed = replace(call, request=opened.request)
        if unsealed.path != call.path:
            unsealed = replace(unsealed, path_values=Call.of(self._catalog, opened.request).path_values)
        response = await self._sender.send(unsealed, record)
        hold.resize(len(response.body))
        self._stored_wrapper |= opened.stores_wrapper and response.status < 300
        self.token_rejected |= response.status == 401
        return await self._read(permitted, response)

    async def _build(self, record: CallRecord, size: int, parse: Callable[[], Intent]) -> Permitted:
        try:
            built = await self._share.run(size, partial(self._builder.build, parse))
        except WorkerError as error:
            built = Rejected(None, CallError(f"{record.name} was not sent: {error}.", hint="Try it again."))
        if isinstance(built, Permitted):
            self._log.describe(record, built.call)
            return built
        if built.known:
            self._log.describe(record, built.known)
        record.refuse(built.error)
        raise built.error

    async def _read(self, permitted: Permitted, response: Response) -> Reply:
        call, size = permitted.call, len(response.body)
        files = self._files.unseen
        reader = ResponseReader(self._catalog, self._redactor, call, permitted.opened.wrappers, files)
        size += sum(len(text) for file in files for text in file["texts"])
        if response.status >= 300:
            size += len(call.request.body or b"") if call.request.files else 0
            job = partial(reader.failure, response, just_cloned=self._write_hints.just_cloned(call))
        else:
            lists = self._listings.reader(call)
            job, size = partial(reader.success, response, lists), size + len(lists.yielded)
        try:
            read = await self._share.run(size, job)
        except WorkerError as error:
            problem = TransportError(str(error), status=response.status)
            raise failures.transport_failure(call, problem, sent=True) from None
        self._redactor.absorb(read.redactor)
        if isinstance(read.outcome, CallError):
            raise read.outcome
        self._listings.notes.update(read.lists)
        self._write_hints.notice(call, response, read.failed_items)
        return read.outcome


def _give_up(task: asyncio.Task[Reply], record: CallRecord) -> None:
    if not record.writes or record.status == "not_sent":
        task.cancel()
