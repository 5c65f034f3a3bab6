"""The two stages of a call whose cost grows with its size: building the request, and reading the response.

Either may run in a worker process, on copies of its inputs, so each returns all that it finds.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fastlymcpd.broker import failures, replies
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import Response
from fastlymcpd.broker.errors import CallError, no_token
from fastlymcpd.broker.files.echoes import Echoes, sent_values
from fastlymcpd.broker.listings import ListNotes, ListReader
from fastlymcpd.broker.policy import Policy
from fastlymcpd.broker.request.call import Call, FileValue, Wants
from fastlymcpd.broker.request.intent import Intent, build_call
from fastlymcpd.broker.secrets.redact import Redactor
from fastlymcpd.broker.secrets.unseal import UnsealedRequest, unseal_request
from fastlymcpd.broker.write_hints import failed_items
from fastlymcpd.catalog.catalog import Catalog
from fastlymcpd.sandbox.protocol import Reply
from fastlymcpd.shield.fields import FieldCipher


@dataclass(frozen=True, slots=True)
class Permitted:
    call: Call
    opened: UnsealedRequest


@dataclass(frozen=True, slots=True)
class Rejected:
    known: Intent | Call | None  # as far as it got, for the audit record
    error: CallError


@dataclass(frozen=True, slots=True)
class RequestBuilder:
    """Builds a call, judges it, and unseals its credentials."""

    catalog: Catalog
    policy: Policy
    caller: Caller
    fields: FieldCipher | None

    def build(self, parse: Callable[[], Intent]) -> Permitted | Rejected:
        known: Intent | Call | None = None
        try:
            intent = parse()
            known = replace(intent, options=None, files=())
            known = call = self._call(intent)
            if refusal := self.policy.judge(call, self.caller).refusal:
                raise refusal
            if not self.caller.credential:
                raise no_token(call.name)
            return Permitted(call, unseal_request(call, self.fields))
        except CallError as error:
            return Rejected(known, error)

    def first_error(self, intent: Intent, error: CallError) -> CallError:
        """There is no use in mending the options of a call that would be refused anyway."""
        return (intent.operation and self.policy.judge_operation(intent.operation, self.caller).refusal) or error

    def _call(self, intent: Intent) -> Call:
        try:
            return build_call(self.catalog, intent)
        except CallError as error:
            raise self.first_error(intent, error) from None


@dataclass(frozen=True, slots=True)
class ReadResult:
    outcome: Reply | CallError
    redactor: Redactor  # which knows what it has taken out
    lists: ListNotes = field(default_factory=ListNotes)
    failed_items: str | None = None


@dataclass(frozen=True, slots=True)
class ResponseReader:
    """Seals a response's credentials, and gives it the form that the snippet asked for."""

    catalog: Catalog
    redactor: Redactor
    call: Call
    wrappers: Mapping[str, str] = field(repr=False)  # as in UnsealedRequest
    files: Sequence[FileValue] = field(default=(), repr=False)  # that the execution has sent

    def failure(self, response: Response, *, just_cloned: bool) -> ReadResult:
        response = self._redacted(response)
        return ReadResult(
            failures.http_failure(self.catalog, self.call, response, just_cloned=just_cloned), self.redactor
        )

    def success(self, response: Response, lists: ListReader) -> ReadResult:
        call, response = self.call, self._redacted(response)
        reply = replies.answer(call, response)
        if call.wants is not Wants.PAGE:
            lists.notice(call, response)
            return ReadResult(reply, self.redactor, lists.notes, failed_items(response) if call.writes else None)
        try:
            return ReadResult(lists.page(call, response, reply), self.redactor, lists.notes)
        except CallError as error:
            return ReadResult(error, self.redactor)

    def _redacted(self, response: Response) -> Response:
        call = self.call
        if self.files or call.request.files:
            echoes = Echoes(sent_values(call.request), self.files)
            response = echoes.in_response(call, response, self.redactor.sealed_fields(call))
        return self.redactor.response(call, response, self.wrappers)
