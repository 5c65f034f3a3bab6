"""Addresses, signals, draining and handing over."""

import asyncio
import shutil
import signal
import socket
import stat
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from fastlymcpd.app.http import listening
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.linux.sockets import AddressBusy, bind_http, bind_metrics
from fastlymcpd.listener.http.hosts import reaches_network
from tests.support.audit import read_records
from tests.support.fastly import Stall, random_text
from tests.support.server import Endpoint, Server, read_response, rpc, tool_call, tool_reply
from tests.support.waiting import wait_until

PING = rpc("ping")
SLOW = tool_call("execute", code="return await serviceApi.listServices()")
ONE_TOKEN = ("--transport", "http")


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def refuses_connections(server):
    try:
        server.connect().close()
    except ConnectionError:
        return True
    return False


@pytest.mark.skipif(not has_ipv6(), reason="this host has no IPv6 loopback")
def test_the_ipv6_wildcard_serves_both_families(api, token):
    with Server(api, "--http-host", "::") as server:
        assert server.url == f"http://[::1]:{server.port}/mcp"
        for endpoint, ip in ((server, "::1"), (Endpoint(f"http://127.0.0.1:{server.port}/mcp"), "127.0.0.1")):
            assert endpoint.post(token, PING).status == 200
            server.wait_for("mcp_request", sourceIp=ip)


def test_off_loopback_it_warns_and_answers_to_addresses(api, token, server):
    assert "in plain HTTP" not in server.stderr
    with Server(api, "--http-allow-network") as exposed:
        assert "in plain HTTP" in exposed.stderr
        assert exposed.url.startswith("http://127.0.0.1:")
        hosts = ("192.0.2.7:8231", "[2001:db8::7]", socket.gethostname(), "evil.example")
        assert [exposed.post(token, PING, {"Host": host}).status for host in hosts] == [200, 200, 200, 421]


def test_metrics_are_off_by_default(server):
    assert bind_metrics(Settings().metrics) is None
    assert "metrics at" not in server.stderr


def test_a_name_is_bound_on_one_port():
    sockets = bind_http(HttpSettings(host="localhost", port=0))
    assert len({sock.getsockname()[1] for sock in sockets}) == 1
    assert not reaches_network(sockets)
    for sock in sockets:
        sock.close()


def test_a_unix_socket_replaces_a_stale_one_and_is_removed(api, token, tmp_path):
    path = tmp_path / "mcp.sock"
    bind_http(HttpSettings(socket=path))[0].close()
    with Server(api, "--http-socket", path, config='http.socket_mode = "0600"', port=None) as server:
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert server.execute(token, "return 1").data == {"result": 1}
        server.post(token, PING, {"X-Forwarded-For": "203.0.113.4"})
        assert [record.get("sourceIp") for record in server.wait_for("mcp_request", count=2)] == [None, "203.0.113.4"]
        with pytest.raises(AddressBusy):
            bind_http(HttpSettings(socket=path))
        assert server.post(token, PING).status == 200
    assert not path.exists()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("file", "exists"), ("no/such", "No such"), ("x" * 200, "too long")],
    ids=["file", "directory", "long"],
)
def test_an_unusable_socket_path_is_explained_and_nothing_is_removed(tmp_path, name, reason):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(ConfigError, match=f"{reason}.*http.socket"):
        bind_http(HttpSettings(socket=tmp_path / name))
    assert (tmp_path / "file").read_text() == "kept"


def test_a_busy_port_is_a_clear_error_that_is_worth_a_retry(api, server):
    with closing(Server(api, port=server.port).start()) as second:
        assert second.process.wait() == 75
        assert f"127.0.0.1:{server.port}: it is already in use" in second.stderr
        assert "Traceback" not in second.stderr


def test_sighup_reopens_the_audit_file(server, token):
    rotated = server.audit_path.rename(server.directory / "rotated.jsonl")
    server.process.send_signal(signal.SIGHUP)
    assert server.post(token, PING).status == 200
    wait_until(server.audit_path.exists)
    assert server.post(token, rpc("tools/list")).status == 200
    server.wait_for("mcp_request", method="tools/list")
    assert read_records(rotated, "startup")


def test_sigterm_fails_readyz_then_stops_accepting_and_serves_all_that_it_accepted(fastly):
    token, stall = fastly.add_token(), fastly.script(Stall(), "GET", "/service")
    config = "[http]\ndrain_grace_seconds = 2\nheader_seconds = 60"
    with Server(fastly, config=config) as server, ExitStack() as stack:
        running, unused, idle = (
            stack.enter_context(closing(connection))
            for connection in (server.begin(token, SLOW), server.connect(), server.connect())
        )
        fastly.wait_for("GET", "/service")
        assert server.request("GET", "/readyz", connection=idle).status == 200
        server.process.terminate()
        wait_until(lambda: server.request("GET", "/readyz").status == 503)
        in_grace = server.post(token, PING)
        assert server.request("GET", "/healthz").status == 200
        wait_until(lambda: refuses_connections(server))
        assert idle.sock.recv(1) == b""
        late = server.post(token, tool_call("execute", code="return 1"), connection=unused)
        stall.release()
        for response in (in_grace, late, read_response(running)):
            assert (response.status, response.headers["Connection"]) == (200, "close")
        assert server.process.wait() == 0
        assert [record["outcome"] for record in server.records("execution")] == ["ok", "ok"]


def test_a_drain_serves_the_queue_and_waits_for_a_sent_write_that_outlives_its_caller(fastly):
    token, service, stall = fastly.add_token(), fastly.add_service(), fastly.script(Stall(), "POST")
    write = tool_call("execute", code=f"await purgeApi.purgeAll({{service_id: '{service.id}'}})")
    config = "admission = { max_executions = 1, wait_seconds = 60 }\napi.write_timeout_seconds = 60"
    with Server(fastly, config=config) as server, closing(server.begin(token, write)) as writer:
        fastly.wait_for("POST")
        with closing(server.begin(token, SLOW)) as queued:
            server.process.terminate()
            wait_until(lambda: refuses_connections(server))
            assert fastly.received("GET", "/service") == []
            writer.close()
            assert tool_reply(read_response(queued).json).data["result"][0]["id"] == service.id
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(2)
        stall.release()
        assert server.process.wait() == 0
        assert [record["status"] for record in server.records("api_call", write=True, phase="end")] == [200]


def test_a_second_signal_stops_at_once_but_a_sent_write_is_still_recorded(fastly):
    token, service, stall = fastly.add_token(), fastly.add_service(), fastly.script(Stall(), "POST")
    call = tool_call("execute", code=f"await purgeApi.purgeAll({{service_id: '{service.id}'}})")
    with Server(fastly) as server, closing(server.begin(token, call)) as connection:
        fastly.wait_for("POST")
        server.process.terminate()
        wait_until(lambda: refuses_connections(server))
        server.process.send_signal(signal.SIGINT)
        with pytest.raises(ConnectionError):
            read_response(connection)
        stall.release()
        assert server.process.wait() == 0
        assert server.records("api_call", phase="end")[0]["status"] == 200
        assert server.records("execution")[0]["outcome"] == "cancelled"


def test_readyz_fails_while_a_required_audit_sink_does(fastly):
    with Server(fastly, "--audit-log", "/dev/full", config="audit.required = true") as server:
        wait_until(lambda: server.request("GET", "/readyz").status == 503)
        assert b"audit" in server.request("GET", "/readyz").body


def test_readyz_fails_while_no_child_can_be_started(fastly, tmp_path):
    node = Path(shutil.copy(Path(shutil.which("node")).resolve(), tmp_path / "node"))
    token = fastly.add_token()
    with Server(fastly, config=f'[sandbox]\nnode = "{node}"\nready_children = 1') as server:
        assert server.request("GET", "/readyz").status == 200
        node.chmod(0)
        server.execute(token, "return 1")
        wait_until(lambda: server.request("GET", "/readyz").status == 503)
        node.chmod(0o755)
        wait_until(lambda: server.request("GET", "/readyz").status == 200)


async def test_a_successor_takes_over_the_sockets_and_no_request_is_lost(fastly, tmp_path):
    token, stall = fastly.add_token(), fastly.script(Stall(), "GET", "/service")
    tables = {"api": {"url": fastly.url, "realtime_url": fastly.url}, "http": {"port": 0}, "metrics": {"port": 0}}
    tables |= {"sandbox": {"ready_children": 0}, "audit": {"file": tmp_path / "audit"}}
    settings = Settings.model_validate(tables)
    (shared,), shared_metrics = bind_http(settings.http), bind_metrics(settings.metrics)
    front, metrics = (Endpoint(f"http://127.0.0.1:{sock.getsockname()[1]}/mcp") for sock in (shared, shared_metrics))
    ask = asyncio.to_thread

    def start():
        return listening(settings, Credentials(), [shared.dup()], shared_metrics.dup())

    with shared, shared_metrics, closing(front.begin(token, SLOW)) as running, closing(front.connect()) as kept:
        async with start() as old:
            await fastly.until("GET", "/service")
            await ask(front.request, "GET", "/readyz", connection=kept)
            assert old.status() == "1 running, 0 waiting, 0 ready children, 1 requests in flight"
            handing_over = asyncio.create_task(old.hand_over())
            await asyncio.sleep(0)
            kept.request("GET", "/readyz")
            last = await ask(read_response, kept)
            assert (last.status, last.headers["Connection"]) == (200, "close")
            between = front.begin(token, PING)
            stall.release()
            assert tool_reply((await ask(read_response, running)).json).data == {"result": []}
            await handing_over
        async with start():
            assert (await ask(read_response, between)).status == 200
            between.close()
            assert b'method="ping"' in (await ask(metrics.request, "GET", "/metrics")).body


def test_one_token_http_uses_the_servers_token_and_asks_for_its_ids_only_to_execute(fastly):
    own, other = fastly.add_token(), fastly.add_token()
    with Server(fastly, command=ONE_TOKEN, env={"FASTLY_API_TOKEN": own.secret}) as server:
        assert server.call(None, "search", query="purge").data["ok"]
        assert fastly.requests == []
        for key in (None, other):
            assert tool_reply(server.post(key, SLOW).json).data == {"result": []}
        assert [request.path for request in fastly.received(token=own)] == ["/tokens/self", "/service", "/service"]
        assert fastly.received(token=other) == []
        server.wait_for("api_call", tokenId=own.id, userId=own.user_id, count=2)
        assert server.post(None, PING, {"Host": "evil.example"}).status == 421
        assert server.post(None, PING, {"Origin": "https://evil.example"}).status == 403


def test_one_token_http_needs_a_bearer_token_off_loopback(fastly):
    env = {"FASTLY_API_TOKEN": fastly.add_token().secret}
    with closing(Server(fastly, "--http-allow-network", command=ONE_TOKEN, env=env).start()) as refused:
        assert refused.process.wait() == 78
        assert "http.auth_token_file" in refused.stderr


def test_one_token_http_takes_that_bearer_token_and_applies_rules_by_id_to_its_own(fastly):
    env, bearer = {"FASTLY_API_TOKEN": fastly.add_token().secret}, random_text(32)
    flags = ("--http-allow-network", "--http-auth-token", bearer)
    config = '[[policy.rules]]\ntokens = ["someone-else"]\nread_only = true'
    with Server(fastly, *flags, command=ONE_TOKEN, config=config, env=env) as server:
        assert server.post(None, PING).status == 401
        reply = server.call(None, "inspect", method="purgeAll", headers={"Authorization": f"Bearer {bearer}"})
        assert "policy.rules" not in reply.text
        assert len(fastly.received("GET", "/tokens/self")) == 1
