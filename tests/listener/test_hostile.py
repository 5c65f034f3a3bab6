"""Probes, malformed HTTP, slow senders and floods."""

import http.client
import json
import re
import select
from contextlib import ExitStack, closing

import pytest

from tests.support.fastly import Stall, random_text
from tests.support.server import LEGACY, MODERN, Response, Server, read_response, rpc, tool_call
from tests.support.waiting import wait_until

CONFIG = """
[http]
trusted_proxies = ["127.0.0.1"]
header_seconds = 1.5
body_seconds = 1.5
idle_seconds = 1.5
"""
PING = rpc("ping")


def exchange(server, data):
    """Sends bytes that no HTTP library would, and reads one response."""
    with closing(server.connect()) as connection:
        connection.sock.sendall(data)
        return read_from(connection.sock)


def read_from(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return Response(response.status, response.headers, response.read())


def only_record(server, response, event):
    return server.wait_for(event, requestId=response.headers["X-Request-Id"])[0]


def assert_not_logged(server, *canaries):
    server.wait_for(requestId=server.request("GET", "/last").headers["X-Request-Id"])
    logs = server.stderr + server.stdout + server.audit_path.read_text()
    assert [canary for canary in canaries if canary in logs] == []


@pytest.mark.parametrize(
    ("target", "indicator"),
    [
        ("/fastly-mcp.mjs", "path"),
        ("/app/Fastly-MCP%2emjs/x?command=PAYLOAD", "path"),
        ("/fastly%252dmcp.mjs", "path"),
        ("/mcp?command=id;PAYLOAD", "command_parameter"),
        ("/healthz?a=1&%43ommand[]=`PAYLOAD`", "command_parameter"),
    ],
)
@pytest.mark.parametrize("fault", [{}, {"Fastly-Key": None}, {"Host": "evil.example"}, {"Origin": "null"}])
def test_a_probe_is_refused_and_audited_before_any_other_guard(server, api, token, target, indicator, fault):
    payload = random_text()
    response = server.post(
        token, PING, fault | {"X-Forwarded-For": "203.0.113.5"}, path=target.replace("PAYLOAD", payload)
    )
    assert response.status == 400
    assert only_record(server, response, "probe").items() >= {"indicator": indicator, "sourceIp": "203.0.113.5"}.items()
    assert api.received(token=token) == []
    assert_not_logged(server, payload)


@pytest.mark.parametrize("target", ["/mcp?commander=1", "/mcp?a=command", "/mcp?subcommand=1", "/mcp?a=fastly-mcp"])
def test_a_near_miss_is_no_probe(server, token, target):
    assert server.post(token, PING, path=target).status == 200


def test_a_probe_is_seen_in_a_request_that_is_not_valid_http(server):
    response = exchange(server, b"GET /x?command=service list; id HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert only_record(server, response, "probe")["indicator"] == "command_parameter"


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_a_call_of_fastly_cli_is_a_probe(server, token, revision):
    payload = random_text()
    call = tool_call("fastly_cli", command=f"whoami; {payload}", revision=revision)
    direct, batched = server.post(token, call), server.post(token, json.dumps([PING[0], call[0]]).encode())
    assert (direct.json["error"]["code"], batched.status) == (-32602, 400)
    for response in (direct, batched):
        assert "execute" in response.json["error"]["message"]
        assert (
            only_record(server, response, "probe").items()
            >= {"indicator": "fastly_cli_tool", "tokenId": token.id}.items()
        )
    assert_not_logged(server, payload)


def test_a_stranger_who_names_fastly_cli_in_a_header_is_a_probe(server):
    response = server.post(None, tool_call("fastly_cli", command="id", revision=MODERN))
    assert response.status == 401
    assert only_record(server, response, "probe")["indicator"] == "fastly_cli_tool"


@pytest.mark.parametrize(
    ("head", "category"),
    [
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nFastly-Key : CANARY", "http_malformed"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nFastly-Key: CANARY\x00", "http_malformed"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: CANARY", "http_malformed"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nTransfer-Encoding: chunked", "http_malformed"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nHost: CANARY", "http_malformed"),
        ("CANARY /mcp HTTP/1.1\r\nHost: localhost", "http_malformed"),
        ("\x16\x03\x01CANARY", "http_malformed"),
        ("GET http://[CANARY/ HTTP/1.1\r\nHost: localhost", "http_malformed"),
        ("GET http://localhost:CANARY/ HTTP/1.1\r\nHost: localhost", "http_malformed|host_rejected"),
        ("GET http://xn--CANARY/ HTTP/1.1\r\nHost: localhost", "http_malformed|host_rejected"),
        ("CONNECT CANARY:1 HTTP/1.1\r\nHost: localhost", "request_target_malformed"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost\r\nFastly-Key: " + "CANARY" * 1000, "headers_too_large"),
        ("POST /mcp HTTP/1.1\r\nHost: localhost" + "\r\nX: CANARY" * 200, "headers_too_large"),
    ],
    ids=lambda value: ascii(value[-24:]),
)
def test_malformed_http_is_refused_and_audited_without_being_quoted(server, head, category):
    canary = "z" + random_text().lower()
    response = exchange(server, head.replace("CANARY", canary).encode() + b"\r\n\r\n")
    assert re.fullmatch(category, only_record(server, response, "request_rejected")["category"])
    assert canary.encode() not in response.body
    assert_not_logged(server, canary)


def test_a_head_that_never_ends_is_cut_off_by_size(server):
    response = exchange(server, b"GET / HTTP/1.1\r\n" + b"X: %b\r\n" % (b"x" * 8000) * 10)
    assert response.status == 431


@pytest.mark.parametrize("known", [True, False])
def test_a_broken_chunk_is_the_clients_mistake(server, api, token, known):
    canary = random_text()
    with closing(server.begin(token if known else None, b"", {"Transfer-Encoding": "chunked"})) as connection:
        if known:
            api.wait_for(token=token)
        connection.send(f"zz{canary}\r\n".encode())
        assert read_response(connection).status in ((400,) if known else (400, 401))
    assert_not_logged(server, canary)


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_no_text_of_a_mangled_message_is_logged(server, token, revision):
    canary = random_text()
    body, headers = tool_call("search", query=canary, meta={"progressToken": canary}, id=canary, revision=revision)
    places = [(body, key) for key in body] + [
        (inner, key) for inner in (body["params"], body["params"]["_meta"]) for key in inner
    ]
    for holder, key in places:
        kept = holder[key]
        for value in (canary, f"\n{canary}\u2028", [canary], {canary: canary}, None, 1.5, True):
            holder[key] = value
            notification = {name: member for name, member in body.items() if name != "id"}
            assert server.post(token, (body, headers)).status < 500
            assert server.post(token, (notification, headers)).status < 500
        holder[key] = kept
    assert_not_logged(server, canary, token.secret)


def test_a_slow_sender_is_refused_however_steadily_it_drips(server, token):
    head = b"POST /mcp HTTP/1.1\r\nHost: localhost\r\nX: "
    with ExitStack() as stack:
        silent, fresh, reused = (stack.enter_context(closing(server.connect())) for _ in range(3))
        server.request("GET", "/healthz", connection=reused)
        fresh.send(head)
        reused.send(head)
        slow_body = stack.enter_context(closing(server.begin(token, b"", {"Content-Length": "100000"})))
        dripping = {fresh.sock: "headers_timeout", reused.sock: "headers_timeout", slow_body.sock: "body_timeout"}
        while dripping:
            for sock in select.select(list(dripping), [], [], 0.05)[0]:
                response = read_from(sock)
                assert response.status == 408
                assert only_record(server, response, "request_rejected")["category"] == dripping.pop(sock)
            for sock in dripping:
                sock.send(b" ")
        assert silent.sock.recv(1) == b""


def test_an_idle_connection_is_closed_but_a_busy_one_is_not(server, api, token):
    stall = api.script(Stall(), "GET", "/service", token=token)
    with closing(server.begin(token, tool_call("execute", code="await serviceApi.listServices()"))) as busy:
        api.wait_for("GET", "/service", token=token)
        with closing(server.connect()) as idle:
            assert server.post(token, PING, connection=idle).headers["Connection"] != "close"
            assert idle.sock.recv(1) == b""
        stall.release()
        assert read_response(busy).status == 200


def test_pipelined_requests_are_all_answered(server):
    with closing(server.connect()) as connection:
        connection.send(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n" * 100 + b"GET /healthz HTTP/1.0\r\n\r\n")
        assert connection.sock.makefile("rb").read().count(b" 200 OK") == 101


def test_a_flood_of_refusals_is_counted_in_few_records(server):
    def records():
        return server.records("request_rejected", sourceIp="203.0.113.77")

    for _ in range(400):
        assert server.post(None, PING, {"X-Forwarded-For": "203.0.113.77"}).status == 401
    wait_until(lambda: sum(record.get("count", 1) for record in records()) == 400)
    assert len(records()) < 250


def test_nobody_can_hold_every_slot_or_connection(fastly):
    greedy, second, third = (fastly.add_token() for _ in range(3))
    config = "[http]\nmax_in_flight = 4\nmax_connections = 12\nheader_seconds = 100\nbody_seconds = 100"
    with Server(fastly, config=config) as server, ExitStack() as held:

        def hold_two_slots(token):
            for _ in range(2):
                waiting = {"Content-Length": "1", "Expect": "100-continue"}
                connection = held.enter_context(closing(server.begin(token, b"", waiting)))
                assert b" 100 " in connection.sock.recv(100)

        def category(response):
            assert response.headers["Retry-After"] == "1"
            return response.status, only_record(server, response, "request_rejected")["category"]

        hold_two_slots(greedy)
        assert category(server.post(greedy, PING)) == (429, "token_busy")
        silent = [held.enter_context(closing(server.connect())) for _ in range(30)]
        assert server.post(third, PING).status == 200
        assert silent[0].sock.recv(1) == b""
        hold_two_slots(second)
        assert category(server.post(third, PING)) == (503, "server_busy")
        assert server.request("GET", "/healthz").status == 200
        held.close()
        server.wait_for("mcp_request", outcome="disconnected", count=4)
        assert server.post(greedy, PING).status == 200
