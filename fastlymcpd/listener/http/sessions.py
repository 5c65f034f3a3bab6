"""Ties a 2025 client's later POSTs, a cancellation or the answer to a form, to its call in flight.

No session is stored. The `Mcp-Session-Id` that `initialize` gives is a random name for the client, which also spells
out what it calls itself and whether it takes forms, for any replica to read. It grants nothing: every request is
authenticated, and reaches only its own caller's calls.
The later POST must come to the process that has the call, as it does when a proxy hashes on the token.
"""

import asyncio
import base64
import re
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Self

import anyio
import mcp_types as types
from mcp.shared.exceptions import MCPError
from pydantic import ValidationError

from fastlymcpd.audit.record import MAX_STRING_CHARS
from fastlymcpd.auth.headers import Headers
from fastlymcpd.broker.caller import Caller, ClientInfo
from fastlymcpd.listener.elicitation import takes_forms
from fastlymcpd.listener.message import Message, Software

SESSION_HEADER = "Mcp-Session-Id"

_TAKES_FORMS = ".form"
_SESSION_ID = re.compile(rf"[0-9a-f]{{32}}(?:~([\w-]+)~([\w-]*))?(?:{re.escape(_TAKES_FORMS)})?", re.ASCII)

_Reply = types.JSONRPCResponse | types.JSONRPCError
SendMessage = Callable[[types.JSONRPCRequest | types.JSONRPCNotification], Awaitable[None]]


def new_session_id(initialize: Message, client: ClientInfo) -> str:
    capabilities = None
    with suppress(ValidationError):  # the SDK says what is wrong with it
        capabilities = types.InitializeRequest.model_validate_json(initialize.raw).params.capabilities
    software = f"~{_encode(client.name)}~{_encode(client.version or '')}" if client.name else ""
    return secrets.token_hex(16) + software + (_TAKES_FORMS if takes_forms(capabilities) else "")


def software_of_session(headers: Headers) -> Software | None:
    found = _SESSION_ID.fullmatch(headers.get(SESSION_HEADER, ""))
    try:
        return Software(_decode(found[1]), _decode(found[2])) if found and found[1] else None
    except ValueError:
        return None


def _encode(text: str) -> str:
    # One more than a record holds, so that the record shows the cut.
    return base64.urlsafe_b64encode(text[: MAX_STRING_CHARS + 1].encode()).decode().rstrip("=")


def _decode(text: str) -> str:
    return base64.urlsafe_b64decode(text + "==").decode()


@dataclass(frozen=True, slots=True)
class Client:
    principal_id: str
    session_id: str

    @classmethod
    def of(cls, caller: Caller, headers: Headers) -> Self | None:
        """None unless this server issued the session id, since any other id may not be unique."""
        session_id = next(iter(headers.getall(SESSION_HEADER, ())), "")
        return cls(caller.principal.id, session_id) if _SESSION_ID.fullmatch(session_id) else None

    @property
    def takes_forms(self) -> bool:
        return self.session_id.endswith(_TAKES_FORMS)


class InFlight:
    """The calls and the forms that are open now."""

    def __init__(self) -> None:
        self._calls: dict[tuple[Client, types.RequestId], anyio.CancelScope] = {}
        self._forms: dict[tuple[Client, types.RequestId], asyncio.Future[_Reply]] = {}

    @contextmanager
    def cancellable(self, client: Client | None, message: Message) -> Iterator[anyio.CancelScope]:
        """The client's `notifications/cancelled` cancels the block, which then ends without an exception."""
        with anyio.CancelScope() as scope:
            if client is None or message.id is None or message.method != "tools/call":
                yield scope
                return
            key = client, message.id
            self._calls[key] = scope
            try:
                yield scope
            finally:
                if self._calls.get(key) is scope:  # a client may wrongly use one id twice
                    del self._calls[key]

    def deliver(self, client: Client, message: Message) -> None:
        """Acts on a cancellation or an answer. One that comes too late is ignored, as is any other message."""
        if message.cancels is not None and (scope := self._calls.get((client, message.cancels))):
            scope.cancel()
        elif message.method is None and message.id is not None:
            form = self._forms.get((client, message.id))
            with suppress(ValidationError):
                if form and not form.done():
                    reply = types.jsonrpc_message_adapter.validate_json(message.raw, by_name=False)
                    if isinstance(reply, _Reply):
                        form.set_result(reply)

    async def send_form(
        self, client: Client, send: SendMessage, form: types.ElicitRequestFormParams
    ) -> types.ElicitResult:
        request_id = secrets.token_urlsafe(16)
        answered = self._forms[client, request_id] = asyncio.get_running_loop().create_future()
        params = form.model_dump(by_alias=True, mode="json", exclude_none=True)
        try:
            await send(types.JSONRPCRequest(jsonrpc="2.0", id=request_id, method="elicitation/create", params=params))
            reply = await answered
        except asyncio.CancelledError:
            # This lets the client take down a form whose answer nobody waits for.
            params = {"requestId": request_id}
            await send(types.JSONRPCNotification(jsonrpc="2.0", method="notifications/cancelled", params=params))
            raise
        finally:
            del self._forms[client, request_id]
        if isinstance(reply, types.JSONRPCError):
            raise MCPError(reply.error.code, reply.error.message)
        return types.ElicitResult.model_validate(reply.result)
