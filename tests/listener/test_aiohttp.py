"""What `Connection` needs of aiohttp beyond its public interface. If these fail, hold aiohttp back or port it."""

import asyncio
import inspect
import re

import aiohttp
import pytest
from aiohttp import web

from fastlymcpd.listener.http.connection import Connection

ADVICE = f"aiohttp {aiohttp.__version__} has changed what fastlymcpd/listener/http/connection.py relies on"
HOOKS = ["connection_lost", "connection_made", "data_received", "finish_response", "handle_error", "log_exception"]


async def test_a_parsed_head_is_counted_and_queued_with_its_body_at_once():
    handler = web.RequestHandler(web.Server(None), loop=asyncio.get_running_loop())
    handler.data_received(b"POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n")
    assert getattr(handler, "_request_count", None) == 0, ADVICE
    handler.data_received(b"\r\n1")
    assert handler._request_count == 1, ADVICE
    assert [type(entry[1]) for entry in getattr(handler, "_messages", ())] == [aiohttp.StreamReader], ADVICE


@pytest.mark.parametrize("hook", HOOKS)
def test_each_hook_is_still_there_with_the_same_parameters(hook):
    assert hasattr(web.RequestHandler, hook), ADVICE
    theirs, ours = (inspect.signature(getattr(owner, hook)).parameters for owner in (web.RequestHandler, Connection))
    assert list(theirs) == list(ours), ADVICE


def test_no_other_name_of_ours_is_also_aiohttps():
    ours = {*vars(Connection), *re.findall(r"self\.(\w+)(?=(?:: [^=\n]+)? = )", inspect.getsource(Connection))}
    assert {"_timer", "_finished", "abort"} <= ours
    assert sorted(name for name in ours if hasattr(web.RequestHandler, name) and name[:2] != "__") == HOOKS, ADVICE
