"""What the records say of the client and its request, on each transport and in each era."""

import json
import os
import subprocess

import pytest

from fastlymcpd.auth.keys import new_key
from tests.support.fastly import StandIn
from tests.support.grants import grant, named_keys, write_secret
from tests.support.server import COMMAND, LEGACY, MODERN, Server, rpc, tool_call
from tests.support.token_shapes import make_token

READ = "await serviceApi.listServices()"
TRACE, PROXY_TRACE = "1f" * 16, "2e" * 16
EDITOR = {"name": "Éditeur 3", "version": "1.2"}
KEYS = {name: new_key() for name in ("ci", "retired", "stale")}
FIELDS = ("clientName", "clientVersion", "clientRequestId", "traceId")


def traceparent(trace):
    return f"00-{trace}-{'3d' * 8}-01"


def initialize(client):
    return rpc("initialize", {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": client}, id=0)


def said(record):
    return tuple(record.get(field) for field in FIELDS)


@pytest.fixture(scope="module")
def api():
    with StandIn() as api:
        yield api


@pytest.fixture(scope="module")
def server(api, tmp_path_factory):
    directory, revoked = tmp_path_factory.mktemp("held"), api.add_token()
    revoked.revoke()
    config = "identity.allow_fastly_tokens = true\n" + named_keys(**KEYS)
    for name, token in (("ci", api.add_token()), ("stale", revoked)):
        config += grant(keys=[name], token_file=write_secret(directory / name, token.secret))
    with Server(api, config=config) as server:
        yield server


def execute(server, token, revision, client=EDITOR, meta=None, headers=None):
    """What the request's three records say, which must be the same."""
    if revision == MODERN:
        meta = (meta or {}) | {"io.modelcontextprotocol/clientInfo": client}
    else:
        session = server.post(token, initialize(client)).headers["Mcp-Session-Id"]
        assert len(session) < 1500
        headers = (headers or {}) | {"Mcp-Session-Id": session}
    response = server.post(token, tool_call("execute", code=READ, revision=revision, meta=meta), headers)
    records = server.wait_for(requestId=response.headers["X-Request-Id"], count=3)
    assert {(record["event"], record["userId"]) for record in records} == {
        (event, token.user_id) for event in ("api_call", "execution", "mcp_request")
    }
    (fields,) = set(map(said, records))
    return fields


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_over_http_each_record_has_the_client_and_its_ids(server, api, revision):
    token, headers = api.add_token(), {"X-Request-Id": "job-7", "traceparent": traceparent(PROXY_TRACE)}
    assert execute(server, token, revision, headers=headers) == ("Éditeur 3", "1.2", "job-7", PROXY_TRACE)
    assert execute(server, token, revision, meta={"traceparent": traceparent(TRACE)}, headers=headers)[3] == TRACE


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
def test_the_clients_words_are_cut_and_cleaned_and_never_a_secret(server, api, revision):
    token = api.add_token()
    client = {"name": "a\n\x1b" + "😀 " * 200, "version": "v" * 100_000}
    name, version, request_id, _ = execute(server, token, revision, client, headers={"X-Request-Id": "é " * 200})
    assert (name, version) == ("a??" + "😀 " * 61 + "...", "[withheld]")
    assert len(request_id) == 128
    client = {"name": f"cli {make_token()}", "version": "1"}
    fields = execute(server, token, revision, client, headers={"X-Request-Id": f"x{token.secret}"})
    assert fields == ("[withheld]", "1", "[withheld]", None)


@pytest.mark.parametrize("value", [7, "", traceparent("0" * 32), traceparent(TRACE.upper()), traceparent(TRACE) + "0"])
def test_an_invalid_traceparent_or_session_id_is_ignored(server, api, value):
    message = rpc("ping", {"_meta": {"traceparent": value}})
    response = server.post(api.add_token(), message, {"Mcp-Session-Id": "0" * 32 + "~_~__"})
    (record,) = server.wait_for(requestId=response.headers["X-Request-Id"])
    assert (response.status, said(record)) == (200, (None,) * 4)


def test_a_change_is_found_by_the_trace_that_made_it(server, api):
    trace = "4c" * 16
    call = tool_call("execute", code="await serviceApi.createService({name: 'shop'})")
    server.post(api.add_token(), call, {"traceparent": traceparent(trace)})
    server.wait_for("mcp_request", traceId=trace)
    command = [COMMAND, "audit", "--file", server.audit_path, "--request", trace]
    calls, others = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n\n")
    assert "ServiceApi.createService" in calls
    assert sorted(line.split()[1] for line in others.splitlines()) == ["change", "execution", "mcp_request"]


def test_each_record_names_the_key_and_audit_finds_its_calls(server):
    def records(name, message, count):
        response = server.post(None, message, {"Authorization": f"Bearer {KEYS[name]}"})
        found = server.wait_for(requestId=response.headers["X-Request-Id"], count=count)
        assert {record.get("key") for record in found} == {name}
        return {record["event"] for record in found}

    write = tool_call("execute", code="await serviceApi.createService({name: 'docs'})")
    assert records("ci", write, 5) == {"api_call", "change", "execution", "mcp_request"}
    assert records("ci", tool_call("fastly_cli"), 2) == {"probe", "mcp_request"}
    assert records("retired", write, 1) == records("stale", write, 1) == {"request_rejected"}
    command = [COMMAND, "audit", "--file", server.audit_path, "--user", "ci", "--json"]
    (call,) = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert (call["key"], call["operation"]) == ("ci", "ServiceApi.createService")


def test_a_refused_request_is_found_by_the_clients_id(server):
    assert server.post(None, rpc("ping"), {"X-Request-Id": "job-8"}).status == 401
    server.wait_for("request_rejected", clientRequestId="job-8")
    command = [COMMAND, "audit", "--file", server.audit_path, "--request", "job-8"]
    (line,) = subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip().splitlines()
    assert "status=401 category=sign_in_required clientRequestId=job-8" in line


@pytest.mark.slow
def test_over_stdio_each_record_has_the_client_and_the_trace(api):
    modern = {"io.modelcontextprotocol/clientInfo": {"name": "new", "version": "2"}, "traceparent": traceparent(TRACE)}
    messages = [
        initialize(EDITOR),
        tool_call("execute", code=READ, id=1, meta={"traceparent": traceparent(PROXY_TRACE)}),
        tool_call("execute", code=READ, id=2, meta=modern, revision=MODERN),
    ]
    done = subprocess.run(
        [COMMAND, "stdio", "--config", os.devnull, "--api-url", api.url, "--realtime-url", api.url],
        input="".join(json.dumps(body) + "\n" for body, _ in messages),
        env=os.environ | {"FASTLY_API_TOKEN": api.add_token().secret},
        capture_output=True,
        text=True,
        check=True,
    )
    records = [json.loads(line) for line in done.stderr.splitlines() if '"requestId"' in line]
    assert sorted(map(said, records)) == [("new", "2", None, TRACE)] * 2 + [("Éditeur 3", "1.2", None, PROXY_TRACE)] * 2
