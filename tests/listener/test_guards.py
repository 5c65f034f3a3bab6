"""The guards of a real server, over real connections."""

import json
from contextlib import closing

import pytest

from tests.support.fastly import random_text
from tests.support.server import MODERN, Server, read_response, rpc, tool_call

CONFIG = """
[http]
allow_hosts = ["mcp.example.com", "pinned.example.com:8443", "2001:db8::1"]
allow_origins = ["https://App.example.com"]
trusted_proxies = ["127.0.0.1", "10.0.0.0/8"]
"""
LIST = rpc("tools/list")
ORIGIN = "https://app.example.com"
MIB = 2**20


def refusal(server, response):
    """The status and the audited category, after checking what every refusal has in common."""
    (record,) = server.wait_for("request_rejected", requestId=response.headers["X-Request-Id"])
    assert record["status"] == response.status
    assert response.json["id"] is None
    assert response.json["error"]["message"]
    assert response.headers["Connection"] == "close"
    assert response.headers["Cache-Control"] == "no-store, no-transform"
    return response.status, record["category"]


def test_a_served_request_is_audited_with_its_caller(server, token):
    first, second = (
        server.post(token, LIST, {"X-Request-Id": "mine"}),
        server.post(token, tool_call("search", query="x", revision=MODERN)),
    )
    assert first.headers["Cache-Control"] == "no-store, no-transform"
    assert "Mcp-Session-Id" not in first.headers
    common = {"sourceIp": "127.0.0.1", "tokenId": token.id, "customerId": token.customer.id, "status": 200}
    for response, fields in (
        (first, {"era": "legacy", "method": "tools/list", "validationCache": "miss"}),
        (second, {"era": "modern", "method": "tools/call", "tool": "search", "validationCache": "hit"}),
    ):
        (record,) = server.wait_for("mcp_request", requestId=response.headers["X-Request-Id"])
        assert record.items() >= (common | fields | {"outcome": "completed"}).items()
    assert first.headers["X-Request-Id"] != "mine"


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "localhost",
        "LOCALHOST:9000",
        "[::1]:1",
        "mcp.example.com",
        "MCP.example.com.:443",
        "pinned.example.com:8443",
        "[2001:DB8:0::1]",
    ],
)
def test_hosts_are_allowed_with_or_without_a_port(server, token, host):
    assert server.post(token, LIST, {"Host": host}).status == 200


@pytest.mark.parametrize(
    "host",
    [
        "evil.example",
        "localhost.evil.example",
        "mcp.example.com@evil.example",
        "pinned.example.com",
        "pinned.example.com:1",
        "192.0.2.1",
        "localhost:x",
    ],
)
def test_other_hosts_are_refused(server, token, host):
    assert refusal(server, server.post(token, LIST, {"Host": host})) == (421, "host_rejected")


def test_an_absolute_target_replaces_the_host(server, token):
    assert server.post(token, LIST, {"Host": "evil.example"}, path="http://mcp.example.com/mcp").status == 200
    assert server.post(token, LIST, {"Host": "localhost"}, path="http://evil.example/mcp").status == 421


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "", ORIGIN + ".evil.example", "http://localhost:1"])
@pytest.mark.parametrize(("verb", "path"), [("POST", "/mcp"), ("OPTIONS", "/mcp"), ("GET", "/healthz")])
def test_other_origins_are_refused(server, origin, verb, path):
    response = server.request(verb, path, headers={"Origin": origin})
    assert refusal(server, response) == (403, "origin_rejected")
    assert "Access-Control-Allow-Origin" not in response.headers


def test_an_allowed_origin_gets_cors_headers_on_every_kind_of_response(server, token):
    origin = {"Origin": "https://APP.example.com"}
    responses = [
        server.request("OPTIONS", "*", headers=origin),
        server.post(token, LIST, origin),
        server.post(None, LIST, origin),
        server.post(token, tool_call("search", query="x", meta={"progressToken": 1}), origin),
    ]
    assert [response.status for response in responses] == [204, 200, 401, 200]
    for response in responses:
        assert response.headers["Access-Control-Allow-Origin"] == origin["Origin"]
        assert "Fastly-MCP-Read-Only" in response.headers["Access-Control-Allow-Headers"]
        assert "Retry-After" in response.headers["Access-Control-Expose-Headers"]
    assert "Access-Control-Allow-Origin" not in server.post(token, LIST).headers


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_health_checks_need_no_host_or_key(server, path):
    response = server.request("GET", path, headers={"Host": "balancer.internal"})
    assert (response.status, response.body) == (200, b"ok")
    assert server.request("HEAD", path).status == 200


def test_the_first_guard_to_refuse_answers(server, token):
    faults = [
        ("Origin", "https://evil.example", "origin_rejected"),
        ("Host", "evil.example", "host_rejected"),
        ("X-Forwarded-For", "nonsense", "forwarded_chain_malformed"),
        ("path", "/elsewhere", "not_found"),
        ("Fastly-Key", random_text(32), "key_rejected"),
        ("Content-Type", "text/plain", "media_type_unsupported"),
        ("Accept", "*/*", "body_not_json"),
    ]
    for first, (_, _, category) in enumerate(faults):
        headers = {name: value for name, value, _ in faults[first:]}
        path = headers.pop("path", None)
        assert refusal(server, server.post(token, b"{", headers, path=path))[1] == category


@pytest.mark.parametrize("path", ["/", "/mcp/x", "/MCP", "/x/../mcp", "/%6dcp", "//mcp", "/mcp//"])
def test_paths_are_compared_as_sent(server, token, path):
    assert refusal(server, server.post(token, LIST, path=path)) == (404, "not_found")


@pytest.mark.parametrize("path", ["/mcp#x", "/mcp\\", "/mcp?a=%zz", "/mcp?a=<", "http://user@localhost/mcp"])
def test_malformed_targets_are_refused(server, token, path):
    assert refusal(server, server.post(token, LIST, path=path)) == (400, "request_target_malformed")


def test_the_client_address_comes_from_a_trusted_proxy(server, token):
    forwarded = {"X-Forwarded-For": "spoofed, 198.51.100.1, 203.0.113.9, 10.1.1.1"}
    for response in (server.post(token, LIST, forwarded), server.post(token, LIST, forwarded | {"Host": "evil"})):
        assert server.wait_for(requestId=response.headers["X-Request-Id"])[0]["sourceIp"] == "203.0.113.9"


@pytest.mark.parametrize(
    ("key", "status", "category", "advice"),
    [
        (None, 401, "key_missing", "Fastly-Key"),
        ("", 401, "key_missing", "Fastly-Key"),
        ("x" * 4097, 400, "key_too_long", "too long"),
        ("one,two", 400, "key_malformed", "one Fastly API token"),
        ("one two", 400, "key_malformed", "one Fastly API token"),
        ("caf\xe9", 400, "key_malformed", "one Fastly API token"),
        ("unknown", 401, "key_rejected", "Fastly-Key"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_key_is_told_what_to_fix(server, key, status, category, advice):
    response = server.post(key, LIST)
    assert refusal(server, response) == (status, category)
    assert advice in response.json["error"]["message"]
    assert response.headers["WWW-Authenticate"] == ("FastlyKey" if status == 401 else None)


def test_a_repeated_key_is_refused(server, token):
    assert refusal(server, server.post(token, LIST, {"fastly-key": token.secret})) == (400, "key_duplicated")


def test_the_body_is_not_awaited_from_a_stranger_or_when_it_is_too_large(server, token):
    for key, length, expected in ((None, 10, "key_missing"), (token, 4 * MIB + 1, "body_too_large")):
        response = server.post(key, b"", {"Content-Length": str(length), "Expect": "100-continue"})
        assert refusal(server, response)[1] == expected


def test_the_body_limit_is_exact_and_holds_for_chunks(server, token):
    largest = json.dumps(LIST[0]).encode().ljust(4 * MIB)
    assert server.post(token, largest).status == 200
    headers = {"Fastly-Key": token.secret, "Content-Type": "application/json"}
    assert server.request("POST", body=iter([largest]), headers=headers).status == 200
    assert refusal(server, server.request("POST", body=iter([largest, b" "]), headers=headers)) == (
        413,
        "body_too_large",
    )
    assert refusal(server, server.post(token, largest + b" ")) == (413, "body_too_large")
    server.wait_for("mcp_request", tokenId=token.id, status=413, count=2)


def test_a_client_that_waits_for_100_continue_gets_it(server, token):
    body = json.dumps(LIST[0]).encode()
    with closing(server.begin(token, b"", {"Content-Length": str(len(body)), "Expect": "100-continue"})) as connection:
        assert connection.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        connection.send(body)
        assert read_response(connection).status == 200


@pytest.mark.parametrize(
    ("body", "category"),
    [
        (b"", "body_not_json"),
        (b'{"a":NaN}', "body_not_json"),
        (b'"\xff"', "body_not_json"),
        (b"1" * 100_000, "body_not_json"),
        (b"[" * MIB, "body_too_deep"),
        (b'{"a":' * 300 + b"1" + b"}" * 300, "body_too_deep"),
    ],
    ids=["empty", "NaN", "not UTF-8", "huge number", "deep arrays", "deep objects"],
)
def test_a_body_that_cant_be_parsed_is_a_parse_error(server, token, body, category):
    response = server.post(token, body)
    assert refusal(server, response) == (400, category)
    assert response.json["error"]["code"] == -32700


def test_a_compressed_body_is_not_inflated(server, token):
    assert refusal(server, server.post(token, LIST, {"Content-Encoding": "gzip"})) == (415, "media_type_unsupported")


def purge(server, api, token, **options):
    """Whether a purge by this token reached Fastly."""
    service = api.add_service(customer=token.customer)
    server.execute(token, f"return await purgeApi.purgeAll({{service_id: '{service.id}'}})", **options)
    return bool(api.received("POST", f"/service/{service.id}/purge_all"))


@pytest.mark.parametrize(("value", "writes"), [(None, True), ("false", True), ("true", False), ("True", False)])
def test_a_caller_can_make_itself_read_only(server, api, token, value, writes):
    assert purge(server, api, token, headers={"Fastly-MCP-Read-Only": value}) == writes


@pytest.mark.parametrize("value", ["", "1", "yes", "ture", "${READ_ONLY}", "true, false"])
def test_an_unclear_read_only_header_is_refused(server, token, value):
    response = server.post(token, LIST, {"Fastly-MCP-Read-Only": value})
    assert refusal(server, response) == (400, "read_only_header_malformed")


def test_a_locked_down_deployment(fastly, tmp_path):
    token, outsider, own = fastly.add_token(), fastly.add_token(fastly.add_customer()), fastly.add_token()
    old, new = random_text(32), random_text(32)
    (tmp_path / "tokens").write_text(f"{old}\n{new}\n")
    config = f"""
        http = {{ auth_token_file = "{tmp_path}/tokens", path = "/v1/fastly" }}
        identity.allowed_customers = ["{token.customer.id}"]
    """
    with Server(fastly, "--read-only", config=config, env={"FASTLY_API_TOKEN": own.secret}) as server:
        bearer = {"Authorization": f"Bearer {new}"}
        assert server.path == "/v1/fastly"
        assert server.post(token, LIST, bearer).status == 200
        assert server.post(token, LIST, {"Authorization": f"bEARER  {old}"}).status == 200
        for wrong in (None, f"Bearer {old[:-1]}", f"Basic {old}", old, f"Bearer {token.secret}", "Bearer \xe9"):
            response = server.post(outsider, LIST, {"Authorization": wrong})
            assert refusal(server, response) == (401, "deployment_token_rejected")
            assert response.headers["WWW-Authenticate"] == "Bearer"
        assert "not expanded" in server.post(token, LIST, {"Authorization": "Bearer ${T}"}).json["error"]["message"]
        assert fastly.received(token=outsider) == []
        assert refusal(server, server.post(outsider, LIST, bearer)) == (403, "customer_not_allowed")
        assert server.request("GET", "/.well-known/oauth-authorization-server").status == 404

        # Neither the deployment token nor a token of the server's own stands in for the caller's.
        assert refusal(server, server.post(None, LIST, bearer)) == (401, "key_missing")
        assert {request.headers["Fastly-Key"] for request in fastly.requests} == {token.secret, outsider.secret}

        assert not purge(server, fastly, token, headers=bearer | {"Fastly-MCP-Read-Only": "false"})

        # No proxy is trusted here.
        response = server.post(token, LIST, bearer | {"X-Forwarded-For": "nonsense"})
        assert server.wait_for(requestId=response.headers["X-Request-Id"], status=200)[0]["sourceIp"] == "127.0.0.1"
