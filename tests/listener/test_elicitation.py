"""The limit on a 2025 client's time to answer. The approval tests cover the rest, with real clients."""

import asyncio
from types import SimpleNamespace

from mcp_types import CallToolRequestParams

from fastlymcpd.changes.approval import Answer, Question
from fastlymcpd.listener.elicitation import SEND_FORM, make_ask


async def test_a_form_that_nobody_answers_is_withdrawn_and_counts_as_dismissed():
    never = asyncio.get_running_loop().create_future()
    context = SimpleNamespace(request={SEND_FORM: lambda form: never})
    ask = make_ask(context, CallToolRequestParams(name="apply"), asyncio.Event())
    assert await ask(Question("id", "Apply it?", "Type yes", seconds=0.01)) == Answer("id", "cancel")
    assert never.cancelled()
