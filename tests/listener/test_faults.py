"""What can't be brought about from outside: a bug, and a wait that is too long for a test."""

import asyncio
import logging
import socket

import pytest
from aiohttp import web

from fastlymcpd.app.http import listening
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux.sockets import bind_http
from fastlymcpd.listener.http.acceptor import Acceptor
from tests.support.audit import read_records
from tests.support.fastly import random_text
from tests.support.server import Endpoint, tool_call


@pytest.mark.parametrize(
    ("broken", "audited"),
    [
        ("fastlymcpd.tools.toolbox.Toolbox.call", True),
        ("fastlymcpd.auth.token_cache.look_up", True),
        ("mcp.server.runner.ServerRunner._serialize", False),
    ],
)
async def test_a_bug_is_reported_by_type_and_place_and_never_by_its_text(
    fastly, tmp_path, monkeypatch, caplog, broken, audited
):
    canary = random_text()

    def fail(*_):
        raise KeyError(canary)

    monkeypatch.setattr(broken, fail)
    tables = {"api": {"url": fastly.url, "realtime_url": fastly.url}, "http": {"port": 0}}
    settings = Settings.model_validate(
        tables | {"sandbox": {"ready_children": 0}, "audit": {"file": tmp_path / "audit"}}
    )
    sockets = bind_http(settings.http)
    server = Endpoint(f"http://127.0.0.1:{sockets[0].getsockname()[1]}/mcp")
    async with listening(settings, Credentials(), sockets):
        response = await asyncio.to_thread(server.post, fastly.add_token(), tool_call("search", query="x"))
    assert response.json["error"]["message"].startswith("Internal")
    (logged,) = (record.getMessage() for record in caplog.records if record.name == "fastlymcpd.listener.faults")
    assert "KeyError" in logged
    assert "in fail" in logged
    assert canary not in logged + response.body.decode() + (tmp_path / "audit").read_text()
    assert not logging.getLogger("mcp").propagate
    assert [record["name"] for record in read_records(tmp_path / "audit", "internal_error")] == ["KeyError"] * audited


async def test_a_client_that_never_reads_cant_hold_up_a_drain(monkeypatch):
    async def answer(request):
        return web.Response(body=bytes(32 * 2**20))

    monkeypatch.setattr("fastlymcpd.listener.http.connection.SEND_SECONDS", 0.1)
    settings = HttpSettings(port=0, idle_seconds=1000, header_seconds=1000)
    sockets = bind_http(settings)
    acceptor = Acceptor(sockets, settings, answer, None)
    acceptor.start()
    with socket.create_connection(sockets[0].getsockname()) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        acceptor.stop_accepting(take_backlog=True)
        await acceptor.wait_closed()
        assert client.recv(12) == b"HTTP/1.1 200"
