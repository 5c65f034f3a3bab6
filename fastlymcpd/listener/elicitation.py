"""Asks the person at the client, in the way of the client's protocol era.

A 2025 client is sent `elicitation/create` while its call waits. A 2026 client's call ends with `input_required`, and
the client repeats it with the answer. A client that has not declared forms is never asked.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS
from pydantic import ValidationError

from fastlymcpd.changes.approval import Answer, Ask, Question

SEND_FORM = "fastlymcpd.send_form"
"""Where a transport puts its own SendForm, if the SDK can't send requests to its client."""

SendForm = Callable[[types.ElicitRequestFormParams], Awaitable[types.ElicitResult]]
"""Raises MCPError or ValidationError if the client answers with anything but a result."""

_REQUEST_KEY = "approval"
_FIELD = "confirm"


class InputRequired(Exception):
    def __init__(self, result: types.InputRequiredResult) -> None:
        self.result = result


def takes_forms(capabilities: types.ClientCapabilities | None) -> bool:
    """An empty capability means forms, as it did before there were modes."""
    elicitation = capabilities.elicitation if capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def make_ask(
    context: ServerRequestContext[Any, Any], params: types.CallToolRequestParams, stop: asyncio.Event
) -> Ask | None:
    """`stop` ends a wait for an answer, as if the form had been dismissed."""
    if send := context.request.get(SEND_FORM) if context.request else None:
        return _AskAndWait(send, stop)
    if not takes_forms(context.session.client_capabilities):
        return None
    if context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS:
        return _AskAndWait(partial(_send_by_sdk, context), stop)
    result = (params.input_responses or {}).get(_REQUEST_KEY)
    if params.request_state is not None and isinstance(result, types.ElicitResult):
        return _AskByRetry(_answer(params.request_state, result))
    return _AskByRetry(None)


@dataclass(frozen=True, slots=True)
class _AskByRetry:
    answer: Answer | None

    async def __call__(self, question: Question) -> Answer:
        request = types.ElicitRequest(params=_form(question))
        raise InputRequired(
            types.InputRequiredResult(input_requests={_REQUEST_KEY: request}, request_state=question.id)
        )


@dataclass(frozen=True, slots=True)
class _AskAndWait:
    send: SendForm
    stop: asyncio.Event
    answer: None = None

    async def __call__(self, question: Question) -> Answer:
        reply, stopped = asyncio.ensure_future(self.send(_form(question))), asyncio.create_task(self.stop.wait())
        try:
            await asyncio.wait([reply, stopped], timeout=question.seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            reply.cancel()
            stopped.cancel()
            await asyncio.gather(reply, stopped, return_exceptions=True)
        with suppress(MCPError, ValidationError):
            if not reply.cancelled():
                return _answer(question.id, reply.result())
        return Answer(question.id, "cancel")


async def _send_by_sdk(
    context: ServerRequestContext[Any, Any], form: types.ElicitRequestFormParams
) -> types.ElicitResult:
    return await context.session.elicit_form(form.message, form.requested_schema, context.request_id)


def _form(question: Question) -> types.ElicitRequestFormParams:
    schema = {
        "type": "object",
        "properties": {_FIELD: {"type": "string", "title": question.label}},
        "required": [_FIELD],
    }
    return types.ElicitRequestFormParams(message=f"{question.message}\n\n{question.label}.", requested_schema=schema)


def _answer(question_id: str, result: types.ElicitResult) -> Answer:
    typed = (result.content or {}).get(_FIELD)
    return Answer(question_id, result.action, typed if isinstance(typed, str) else "")
