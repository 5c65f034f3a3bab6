"""The MCP layer over HTTP, and what real clients are reported to send to it."""

import base64
import json
from contextlib import ExitStack, closing

import pytest
from multidict import CIMultiDict

from fastlymcpd import __version__
from tests.support.fastly import Reply, Stall
from tests.support.server import LEGACY, MODERN, Server, read_response, rpc, tool_call, tool_reply

BOTH_ERAS = pytest.mark.parametrize("revision", [LEGACY, MODERN])
JSON, SSE = "application/json", "text/event-stream"
PROGRESS = {"progressToken": "p"}
LIST_SERVICES = "return await serviceApi.listServices()"


def initialize(revision):
    client = {"name": "test", "version": "1"}
    return rpc("initialize", {"protocolVersion": revision, "capabilities": {}, "clientInfo": client})


@pytest.mark.parametrize("header", [None, MODERN])
@pytest.mark.parametrize("offer", ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, "2024-10-07"])
def test_the_handshake(server, token, offer, header):
    result = server.post(token, initialize(offer), {"MCP-Protocol-Version": header}).json["result"]
    assert result["protocolVersion"] == (LEGACY if offer == "2024-10-07" else offer)
    assert result["serverInfo"] == {"name": "fastlymcpd", "version": __version__}
    assert result["capabilities"] == {"tools": {"listChanged": False}}
    assert "search" in result["instructions"]


@BOTH_ERAS
def test_tools_have_annotations_and_flat_schemas(server, token, revision):
    result = server.post(token, rpc("tools/list", revision=revision)).json["result"]
    hints = [
        (tool["name"], *(tool["annotations"][f"{hint}Hint"] for hint in ("readOnly", "destructive", "openWorld")))
        for tool in result["tools"]
    ]
    assert hints == [
        ("search", True, False, False),
        ("execute", False, True, True),
        ("inspect", True, False, False),
        ("execute_read_only", True, False, True),
        ("plan", True, False, True),
        ("apply", False, True, True),
        ("undo", True, False, True),
        ("changes", True, False, False),
    ]
    marked = {tool["name"]: tool["_meta"] for tool in result["tools"] if "_meta" in tool}
    assert marked == {"apply": {"anthropic/requiresUserInteraction": True}}
    for schema in (tool["inputSchema"] for tool in result["tools"]):
        assert schema.keys() <= {"type", "properties", "required"}
        assert schema["type"] == "object"
        assert {schema["properties"][name]["type"] for name in schema["required"]} <= {"string"}
        assert all(each["additionalProperties"] for each in schema["properties"].values() if each["type"] == "object")
    assert result.get("ttlMs") == (3_600_000 if revision == MODERN else None)


@BOTH_ERAS
def test_mistakes_in_a_call(server, token, revision):
    assert server.post(token, tool_call("nothing", revision=revision)).json["error"]["code"] == -32602
    assert server.post(token, rpc("tools/call", revision=revision)).json["error"]["code"] == -32602
    assert server.post(token, rpc("no/such", revision=revision)).json["error"]["code"] == -32601
    for arguments in ({}, {"code": 1}):
        reply = server.call(token, "execute", revision=revision, **arguments)
        assert reply.is_error
        assert reply.text.startswith("Input validation error")
    assert server.execute(token, "return 1", extra="ignored", revision=revision).data == {"result": 1}
    server.wait_for("mcp_request", tokenId=token.id, method="tools/call", tool="other")
    server.wait_for("mcp_request", tokenId=token.id, method="other")


@pytest.mark.parametrize(
    "body",
    [b"{}", b"1", b"null", b'{"jsonrpc":"2.0","id":{},"method":"ping"}', b'{"jsonrpc":"1.0","id":1,"method":"ping"}'],
)
@BOTH_ERAS
def test_what_is_not_json_rpc_is_an_invalid_request(server, token, body, revision):
    response = server.post(token, body, {"MCP-Protocol-Version": revision})
    assert (response.status, response.json["error"]["code"]) == (400, -32600)


def test_a_subscription_holds_no_slot(server, token):
    listen = rpc("subscriptions/listen", {"notifications": {"toolsListChanged": True}}, revision=MODERN)
    response = server.post(token, listen)
    assert (response.status, response.json["error"]["code"]) == (404, -32601)


@BOTH_ERAS
@pytest.mark.parametrize(
    ("accept", "framing"),
    [
        (None, JSON),
        ("", JSON),
        (JSON, JSON),
        ("*/*", JSON),
        ("text/html", JSON),
        (f"{JSON}, {SSE}", JSON),
        (SSE, SSE),
        (f"{SSE};q=0", JSON),
    ],
)
def test_any_accept_header_is_served(server, token, accept, framing, revision):
    response = server.post(token, tool_call("inspect", method="listServices", revision=revision), {"Accept": accept})
    assert (response.status, response.headers.get_content_type()) == (200, framing)
    assert tool_reply(response.json).data["ok"]


@pytest.mark.parametrize("content_type", ["application/json; charset=UTF-8", "Application/JSON", "application/json ;x"])
def test_json_is_taken_however_it_is_labelled_or_marked(server, token, content_type):
    body = b"\xef\xbb\xbf" + json.dumps(rpc("ping")[0]).encode() + b"\r\n"
    assert server.post(token, body, {"Content-Type": content_type, "Mcp-Session-Id": "stale"}).json["result"] == {}


@pytest.mark.parametrize("verb", ["GET", "DELETE", "PUT", "HEAD"])
def test_there_is_no_stream_to_open_or_session_to_end(server, token, verb):
    response = server.request(verb, headers={"Fastly-Key": token.secret, "Accept": SSE, "Mcp-Session-Id": "x"})
    assert (response.status, response.headers["Allow"]) == (405, "POST")


@pytest.mark.parametrize("path", ["/mcp/", "/mcp?team=a", "/mcp/?transport=http"])
def test_a_trailing_slash_or_a_query_is_served_not_redirected(server, token, path):
    assert server.post(token, rpc("ping"), path=path).status == 200


@pytest.mark.parametrize(("status", "advice"), [(401, "token"), (403, "not allowed")])
def test_fastlys_refusal_inside_execute_is_a_tool_error_not_an_http_one(server, api, token, status, advice):
    api.script(Reply(status, {"msg": "No"}), "GET", "/service", token=token)
    reply = server.execute(token, LIST_SERVICES)
    assert (reply.is_error, reply.data["status"]) == (True, status)
    assert advice in reply.data["hint"]


@pytest.mark.parametrize(
    ("verb", "path"),
    [
        ("GET", "/.well-known/oauth-authorization-server"),
        ("GET", "/.well-known/oauth-protected-resource/mcp"),
        ("GET", "/mcp/.well-known/openid-configuration"),
        ("POST", "/register"),
    ],
)
def test_oauth_discovery_gets_an_error_that_an_oauth_client_can_parse(server, verb, path):
    response = server.request(verb, path)
    assert (response.status, response.json["error"]) == (404, "not_found")
    assert "Fastly-Key" in response.json["error_description"]


def test_the_token_may_come_in_other_headers_and_fastly_key_wins(server, api, token):
    def used(key, headers):
        return server.execute(key, "return await tokensApi.getTokenCurrent()", headers=headers).data["result"]["id"]

    other = api.add_token()
    assert used(None, {"Authorization": f"Bearer {token.secret}"}) == token.id
    assert used("", {"Authorization": f"bearer {token.secret}"}) == token.id
    assert used(None, {"X-API-Key": token.secret, "Authorization": "Basic eDp5"}) == token.id
    assert used(token, {"Authorization": f"Bearer {other.secret}", "X-API-Key": other.secret}) == token.id


@BOTH_ERAS
def test_arguments_sent_as_json_text_are_decoded_once(server, token, revision):
    def call(arguments):
        return server.post(
            token, rpc("tools/call", {"name": "execute", "arguments": arguments}, revision=revision)
        ).json

    text = json.dumps({"code": "return '{\"a\":1}'"})
    assert tool_reply(call(text)).data == {"result": '{"a":1}'}
    assert call(json.dumps(text))["error"]["code"] == call("{")["error"]["code"] == -32602
    assert tool_reply(call(None)).text.startswith("Input validation error")


@BOTH_ERAS
@pytest.mark.parametrize("method", ["notifications/initialized", "notifications/cancelled", "notifications/unknown"])
def test_a_notification_gets_202_and_no_body(server, token, method, revision):
    body = json.dumps({"jsonrpc": "2.0", "method": method}).encode()
    response = server.post(token, body, {"MCP-Protocol-Version": revision, "Accept": SSE})
    assert (response.status, response.body) == (202, b"")


@BOTH_ERAS
def test_lists_that_clients_ask_for_regardless_are_empty(server, token, revision):
    lists = {"resources/list": "resources", "resources/templates/list": "resourceTemplates"}
    for method, key in (lists | ({"prompts/list": "prompts"} if revision == LEGACY else {})).items():
        assert server.post(token, rpc(method, revision=revision)).json["result"][key] == []


def test_an_offer_to_upgrade_to_http2_is_ignored(server, token):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    with closing(server.connect()) as connection:
        for _ in range(2):
            assert server.post(token, rpc("ping"), offer, connection=connection).json["result"] == {}


def test_setting_the_log_level_is_no_error(server, token):
    assert server.post(token, rpc("logging/setLevel", {"level": "info"})).json["result"] == {}


@pytest.mark.parametrize("header", [LEGACY, "2025-06-18", "2099-01-01", None])
@pytest.mark.parametrize("omitted", [{}, {"Mcp-Method": None, "Mcp-Name": None}])
def test_a_2026_body_is_served_as_2026_whatever_the_header_says(server, token, header, omitted):
    call = tool_call("search", query="purge", revision=MODERN)
    assert (
        server.post(token, call, {"MCP-Protocol-Version": header} | omitted).json["result"]["resultType"] == "complete"
    )


def test_a_2025_body_is_served_as_2025_under_a_2026_header(server, token):
    call = tool_call("search", query="purge", meta={"io.modelcontextprotocol/protocolVersion": LEGACY})
    assert server.post(token, call, {"MCP-Protocol-Version": MODERN}).json["result"].keys() == {"content", "isError"}


def test_a_body_that_names_no_revision_under_an_odd_header(server, token):
    def post(header):
        return server.post(token, rpc("ping"), {"MCP-Protocol-Version": header})

    assert [post(header).json["result"] for header in ("", "2024-10-07")] == [{}, {}]
    unknown = post("1999-01-01")
    assert (unknown.status, unknown.json["error"]["code"]) == (400, -32022)
    assert LEGACY in unknown.json["error"]["message"]
    data = unknown.json["error"]["data"]
    assert (unknown.json["id"], data["requested"], data["supported"][-2:]) == (1, "1999-01-01", [LEGACY, MODERN])
    server.wait_for("request_rejected", requestId=unknown.headers["X-Request-Id"], category="revision_unsupported")


def test_believing_the_body_runs_nothing_that_would_be_refused(server, token):
    old = {"MCP-Protocol-Version": LEGACY}
    mislabelled = server.post(token, tool_call("execute", code="", revision=MODERN), old | {"Mcp-Name": "search"})
    assert mislabelled.json["error"]["code"] == -32020
    body, _ = tool_call("execute", code="", revision=MODERN)
    unknown = server.post(token, json.dumps(body).replace(MODERN, "2099-01-01").encode(), old)
    assert (unknown.status, unknown.json["error"]["code"]) == (400, -32022)


def encoded(text):
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def post_lines(server, token, body, lines):
    """`lines` are pairs of a header and its value, so a header can be repeated."""
    headers = CIMultiDict([("Content-Type", JSON), ("Fastly-Key", token.secret), *lines])
    return server.request("POST", body=body if isinstance(body, str) else json.dumps(body), headers=headers)


CALL, NAME = ("Mcp-Method", "tools/call"), ("Mcp-Name", "execute")
MISLABELLED = [
    [CALL, ("Mcp-Name", "execute_read_only")],
    [CALL, ("Mcp-Name", "Execute")],
    [CALL, ("Mcp-Name", "")],
    [CALL, ("Mcp-Name", encoded("execute_read_only"))],
    [CALL, ("Mcp-Name", "=?base64?!?=")],
    [CALL, ("Mcp-Name", "execute_read_only, execute")],
    [CALL, NAME, ("mcp-name", "execute_read_only")],
    [CALL, ("Mcp-Name", "execute_read_only"), NAME],
    [CALL, NAME, NAME],
    [("Mcp-Method", "tools/list"), NAME],
    [("Mcp-Method", "tools/list"), CALL, NAME],
    [("Mcp-Method", encoded("tools/call")), NAME],
]


@pytest.mark.parametrize("header", [None, "2025-03-26", LEGACY, MODERN])
@pytest.mark.parametrize("in_body", [None, LEGACY, MODERN])
def test_a_write_runs_only_under_headers_that_name_it(server, api, token, header, in_body):
    code = f"await purgeApi.purgeAll({{service_id: '{api.add_service('shop', token.customer).id}'}})"
    meta = in_body and {"io.modelcontextprotocol/protocolVersion": in_body}
    body, _ = tool_call("execute", code=code, meta=meta, revision=in_body or LEGACY, id=7)
    version = [("MCP-Protocol-Version", header)] if header else []
    for lines in MISLABELLED + ([[], [CALL], [NAME]] if header == MODERN else []):
        response = post_lines(server, token, body, version + lines)
        assert (response.status, response.json["id"], response.json["error"]["code"]) == (400, 7, -32020), lines
    server.wait_for("request_rejected", category="mcp_header_mismatch")
    assert post_lines(server, token, [body], [*version, CALL, NAME]).status == 400
    assert api.received("POST", token=token) == []
    if in_body or header != MODERN:  # a 2026 header over no envelope is never served
        for name in ("execute", encoded("execute")):
            assert post_lines(server, token, body, [*version, CALL, ("Mcp-Name", name)]).status == 200
        assert len(api.received("POST", token=token)) == 2


@BOTH_ERAS
@pytest.mark.parametrize(
    ("last", "first"),
    [
        ('"name": "search"', '"name": "execute"'),
        ('"params": {', '"params": {"name": "execute", "arguments": {"code": "return 1"}}'),
    ],
)
def test_of_a_repeated_member_the_one_that_is_checked_is_the_one_that_runs(server, token, revision, first, last):
    body, _ = tool_call("search", query="purge", code="return 1", revision=revision)
    text = json.dumps(body).replace(last, f"{first}, {last}")
    version = ("MCP-Protocol-Version", revision)
    assert "matches" in tool_reply(post_lines(server, token, text, [version, CALL, ("Mcp-Name", "search")]).json).data
    assert post_lines(server, token, text, [version, CALL, NAME]).status == 400


@pytest.mark.parametrize("body", [rpc("ping")[0], {"jsonrpc": "2.0", "id": "form", "result": {"action": "accept"}}])
@pytest.mark.parametrize("line", [CALL, ("Mcp-Name", "search")])
def test_a_message_that_calls_no_tool_cant_pass_for_one_that_does(server, token, body, line):
    assert post_lines(server, token, body, [line]).json["error"]["code"] == -32020
    assert post_lines(server, token, body, []).status in (200, 202)


@pytest.mark.parametrize("size", [0, 1, 2])
def test_a_batch_is_refused_by_name(server, token, size):
    response = server.post(token, json.dumps([rpc("ping", id=n)[0] for n in range(size)]).encode())
    assert (response.status, response.json["error"]["code"]) == (400, -32600)
    assert "batches" in response.json["error"]["message"]


@pytest.mark.parametrize(
    "text",
    [
        "${TOKEN}",
        "$TOKEN",
        "${env:TOKEN}",
        "${input:key}",
        "{env:TOKEN}",
        "{{ token }}",
        "%TOKEN%",
        "$(cat token)",
        "<your token>",
    ],
)
def test_an_unexpanded_variable_is_named_and_not_forwarded(server, api, text):
    before = len(api.requests)
    for headers in ({"Fastly-Key": text}, {"Authorization": f"Bearer {text}"}):
        response = server.post(None, rpc("ping"), headers)
        assert response.status == 400
        assert "not expanded" in response.json["error"]["message"]
    assert len(api.requests) == before


@BOTH_ERAS
def test_progress_arrives_while_the_call_runs_and_proxies_are_told_not_to_buffer(server, api, token, revision):
    stall = api.script(Stall(), "GET", "/service", token=token)
    connection = server.begin(token, tool_call("execute", code=LIST_SERVICES, meta=PROGRESS, revision=revision))
    response = connection.getresponse()
    assert (response.headers.get_content_type(), response.headers["X-Accel-Buffering"]) == (SSE, "no")
    messages = (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
    first = next(messages)
    assert (first["method"], first["params"]["progressToken"]) == ("notifications/progress", "p")
    stall.release()
    assert tool_reply(list(messages)[-1]).data == {"result": []}
    connection.close()


@BOTH_ERAS
@pytest.mark.parametrize("meta", [None, PROGRESS])
def test_hanging_up_cancels_the_execution(server, api, token, revision, meta):
    call = tool_call("execute", code="await serviceApi.listServices(); for (;;);", meta=meta, revision=revision)
    connection = server.begin(token, call)
    api.wait_for("GET", "/service", token=token)
    connection.close()
    assert server.wait_for("execution", tokenId=token.id)[0]["outcome"] == "cancelled"
    assert server.wait_for("mcp_request", tokenId=token.id)[0]["outcome"] == "disconnected"


def test_eight_parallel_calls_of_one_agent_succeed_by_default(server, token):
    call = tool_call("execute", code=LIST_SERVICES)
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(server.begin(token, call))) for _ in range(8)]
        assert [tool_reply(read_response(each).json).data for each in connections] == [{"result": []}] * 8


def test_one_caller_cant_cancel_anothers_call(server, api, token):
    stall = api.script(Stall(), "GET", "/service", token=token)
    connection = server.begin(token, tool_call("execute", code=LIST_SERVICES, id=7))
    api.wait_for("GET", "/service", token=token)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    assert server.post(api.add_token(), json.dumps(cancel).encode()).status == 202
    stall.release()
    assert tool_reply(read_response(connection).json).data == {"result": []}
    connection.close()


@pytest.mark.parametrize(("flag", "meta", "framing"), [("--http-json", PROGRESS, JSON), ("--http-sse", None, SSE)])
def test_the_response_mode_decides_where_the_client_takes_both(api, token, flag, meta, framing):
    with Server(api, flag) as server:
        for revision in (LEGACY, MODERN):
            call = tool_call("search", query="purge", meta=meta, revision=revision)
            for accept, expected in ((f"{JSON}, {SSE}", framing), (JSON, JSON)):
                response = server.post(token, call, {"Accept": accept})
                assert response.headers.get_content_type() == expected
                assert tool_reply(response.json).data["ok"]
