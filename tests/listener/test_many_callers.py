"""Many tokens at once through a real server, and what its metrics say of them."""

import time
from contextlib import ExitStack, closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fastly import ALWAYS, Reply, Stall, random_text
from tests.support.server import LEGACY, MODERN, read_response, rpc, tool_call, tool_reply
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

# The wait is long because 200 children must start, on a machine that may be busy.
CONFIG = """
admission = { max_executions = 16, wait_seconds = 240 }
sandbox.timeout_seconds = 240
identity.lookup_seconds = 240
metrics.port = 0
"""
NAMES = "return (await serviceApi.listServices()).map((service) => service.name)"


def begin_all(server, stack, tokens):
    """Every call has the same JSON-RPC id, and the eras alternate."""
    calls = (tool_call("execute", code=NAMES, revision=(LEGACY, MODERN)[n % 2]) for n in range(len(tokens)))
    return [stack.enter_context(closing(server.begin(*pair))) for pair in zip(tokens, calls, strict=True)]


def finish_all(connections):
    return [tool_reply(read_response(connection).json).data for connection in connections]


def samples(server):
    families = text_string_to_metric_families(server.metrics.request("GET").body.decode())
    return {
        (sample.name.removeprefix("fastlymcpd_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def wait_for_gauge(server, name, value):
    def reached():
        time.sleep(0.1)  # each scrape takes the server's time
        return samples(server)[name,] == value

    wait_until(reached)


def test_200_concurrent_callers_each_use_their_own_token_and_see_their_own_data(server, api):
    tokens = [api.add_token(api.add_customer()) for _ in range(200)]
    for n, token in enumerate(tokens):
        api.add_service(f"shop-{n}", token.customer)
    stall = api.script(Stall(), "GET", "/service", times=16)
    with ExitStack() as stack:
        connections = begin_all(server, stack, tokens)
        wait_for_gauge(server, "executions_waiting", 200 - 16)
        stall.release()
        assert finish_all(connections) == [{"result": [f"shop-{n}"]} for n in range(200)]
    for token in tokens:
        assert [request.path for request in api.received(token=token)] == ["/tokens/self", "/service"]


def test_the_limits_of_a_token_a_customer_and_the_server_each_queue_the_rest(server, api, token):
    colleague, stranger = api.add_token(token.customer), api.add_token(api.add_customer())
    stalls = [api.script(Stall(), "GET", "/service", token=each, times=ALWAYS) for each in (token, colleague, stranger)]
    with ExitStack() as stack:
        connections = []
        for caller, running, waiting in ((token, 8, 2), (colleague, 4, 8), (stranger, 4, 14)):
            connections += begin_all(server, stack, [caller] * 10)
            api.wait_for("GET", "/service", token=caller, count=running)
            wait_for_gauge(server, "executions_waiting", waiting)
        assert samples(server)["executions_running",] == 16
        for stall in stalls:
            stall.release()
        assert finish_all(connections) == [{"result": []}] * 30


def test_a_token_that_floods_the_queue_does_not_starve_a_colleague(server, api, token):
    api.script(Stall(), "GET", "/service", token=token, times=ALWAYS)
    with ExitStack() as stack:
        begin_all(server, stack, [token] * 100)
        server.wait_for("execution", tokenId=token.id, outcome="queue_full")
        assert server.execute(api.add_token(token.customer), NAMES).data == {"result": []}
        assert server.records("execution", tokenId=token.id, decision="admitted") == []
    wait_for_gauge(server, "executions_running", 0)


def test_a_401_from_fastly_evicts_the_token_and_a_403_does_not(server, api, token):
    api.script(Reply(403), "GET", "/service", token=token)
    assert server.execute(token, NAMES).data["status"] == 403
    token.revoke()
    assert server.execute(token, NAMES).data["status"] == 401
    assert server.post(token, rpc("ping")).status == 401


def test_a_token_with_no_known_customer_may_search_but_not_execute(server, api):
    token = api.add_token(shows_customer=False)
    api.script(Reply(403), "GET", "/current_customer", token=token)
    assert server.call(token, "search", query="purge").data["ok"]
    assert "/current_customer" in server.execute(token, NAMES).data["hint"]


def test_metrics_count_what_happened(server, token):
    before = samples(server)
    server.execute(token, NAMES)
    server.execute(token, "throw 1")
    server.post(None, rpc("ping"))
    server.request("GET", "/fastly-mcp.mjs")
    server.wait_for("execution", tokenId=token.id, count=2)
    after = samples(server)
    expected = {
        ("requests_total", "tools/call", "200", "execute"): 2,
        ("request_seconds_count", "execute"): 2,
        ("requests_rejected_total", "key_missing"): 1,
        ("probes_total", "path"): 1,
        ("token_checks_total", "miss"): 1,
        ("executions_total", "ok"): 1,
        ("executions_total", "error"): 1,
        ("api_calls_total", "read", "2xx"): 1,
        ("api_call_seconds_count", "read"): 1,
    }
    assert {key: after[key] - before.get(key, 0) for key in expected} == expected
    assert (after["ready",], after["requests_in_flight",]) == (1, 0)
    layers = server.records("startup")[0]["layers"]
    assert {key[1]: bool(on) for key, on in after.items() if key[0] == "protection"} == layers


def test_no_caller_can_add_a_label(server, api):
    def make_noise():
        token, word = api.add_token(api.add_customer()), random_text()
        server.post(token, rpc(word))
        server.post(token, tool_call(word))
        server.post(word, rpc("ping"))
        server.request("GET", f"/{word}")
        server.execute(token, f"return await fastly.request({{method: 'GET', path: '/{word}'}})")
        server.wait_for("execution", tokenId=token.id)
        return samples(server).keys()

    assert make_noise() == make_noise()


def test_metrics_have_a_port_of_their_own(server, token):
    assert server.request("GET", "/metrics").status == 404
    assert server.metrics.post(token, rpc("ping"), path="/mcp").status == 404
    assert server.metrics.url.startswith("http://127.0.0.1:")
