"""CVE-2026-7220's class: whatever a caller sends stays data, and reaches no process's arguments or environment."""

import itertools
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

import pytest

from fastlymcpd.catalog.model import Encoding, Location
from fastlymcpd.tools.definitions import TOOLS
from tests.support.fastly import ALWAYS, Reply
from tests.support.options import CALLABLE, all_options
from tests.support.server import MODERN, Server, rpc, tool_call
from tests.support.tracing import Trace

pytestmark = pytest.mark.extended

MARK = "callertext"
# Each way to leave a shell's word runs `touch`, in the server's working directory.
HOSTILE = f";touch {MARK} && `touch {MARK}` | $(touch {MARK}) >{MARK} ';touch {MARK};' \";touch {MARK};\" ${{IFS}}*"
# For a token, a surrogate key and a request's target, which can hold no space.
UNSPACED = f";touch$IFS'{MARK}';$(touch$IFS'{MARK}')"
HEADERS = (
    *("Fastly-Key", "Authorization", "X-API-Key", "Fastly-MCP-Read-Only", "Host", "Origin", "X-Forwarded-For"),
    *("User-Agent", "Accept", "Content-Type", "Cookie", "Proxy", "X-Request-Id", "Last-Event-ID", "Referer"),
    *("Mcp-Session-Id", "Mcp-Method", "Mcp-Name", "MCP-Protocol-Version"),
)
CALLS_PER_SNIPPET = 250
SNIPPET = """
const refused = [];
for (const [index, [api, method, options]] of CALLS.entries())
  await globalThis[api][method](options).catch(() => refused.push(index));
return refused;
"""


@pytest.fixture
def traced(fastly, tmp_path):
    """A server under strace. When the test ends, what it started is checked."""
    trace = Trace(tmp_path)
    config = '[sandbox]\ntimeout_seconds = 80\nready_children = 1\n[http]\ntrusted_proxies = ["127.0.0.1"]'
    server = Server(fastly, config=config, cwd=tmp_path)
    server._arguments[:0] = trace.prefix
    with server:
        yield server
    _, *started = trace.programs(server.pid)
    others = [each.argv[1:] for each in started if Path(each.path).name != "node"]
    assert [argv[-2:] for argv in others] == [["-m", "fastlymcpd.sandbox.spawner"]]
    assert any(each.argv[-1].endswith("runner/main.js") for each in started)
    assert carriers(started) == []
    assert not (tmp_path / MARK).exists()


def carriers(programs):
    return [each for each in programs if any(MARK in text for text in (*each.argv, *each.environment))]


def test_the_observer_sees_a_server_that_has_the_flaw(tmp_path):
    flawed = """if True:
        import subprocess
        from fastlymcpd.linux import prctl
        prctl.set_dumpable(False)
        text = input()
        subprocess.run(["/bin/sh", "-c", "echo " + text])
        subprocess.run(["/bin/true"], env={"COMMAND": text})
    """
    trace = Trace(tmp_path)
    argv = [*trace.prefix, sys.executable, "-c", flawed]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, cwd=tmp_path, text=True) as process:
        process.communicate(HOSTILE)
    assert {Path(each.path).name for each in carriers(trace.programs(process.pid))} == {"sh", "touch", "true"}
    assert (tmp_path / MARK).exists()


def test_tool_arguments_headers_and_query_strings_start_nothing(traced, fastly):
    token = fastly.add_token()
    for tool, text in itertools.product(TOOLS, (HOSTILE, f"x\ntouch {MARK}\n")):
        arguments = {each.name: text for each in tool.arguments if each.type == "string"}
        reply = traced.call(token, tool.name, **arguments, working_directory=text)
        assert tool.name == "search" or reply.is_error
    assert traced.execute(token, f"return {json.dumps(HOSTILE)}").data["result"] == HOSTILE
    for message in (rpc(HOSTILE), tool_call(HOSTILE), tool_call("fastly_cli", command=HOSTILE)):
        assert "error" in traced.post(token, message).json
    traced.post(token, rpc("initialize", {"clientInfo": {"name": HOSTILE, "version": HOSTILE}}, id=HOSTILE))

    call = tool_call("execute", revision=MODERN, code="return 1")
    for name, text in itertools.product(HEADERS, (HOSTILE, UNSPACED)):
        assert traced.post(token, call, {name: text}).status < 500, name
    assert fastly.received("GET", "/tokens/self", token=UNSPACED)
    encoded = quote(HOSTILE, safe="")
    targets = {f"/mcp?x={encoded}": 200, f"/mcp?x={UNSPACED}": 200, f"/mcp?command={encoded}": 400, f"/{encoded}": 404}
    assert {target: traced.post(token, call, path=target).status for target in targets} == targets


def test_every_text_option_reaches_fastly_unchanged(traced, fastly):
    token = fastly.add_token()
    traced.execute(token, "return 1")
    fastly.script(Reply(200, {}), times=ALWAYS)
    calls, texts = [], []
    for operation in CALLABLE:
        options = all_options(operation)
        for param in operation.params:
            text = f"{len(texts)}{UNSPACED if param.name == 'surrogate_key' else HOSTILE}!"
            if param.name in options and (value := hostile_value(param, text)):
                options[param.name] = value
                texts.append((operation.name, param.name, text))
        calls.append((operation.global_name, operation.method, options))
    raw = {"method": "POST", "path": "/raw", "params": {"q": "query" + HOSTILE}, "body": {"b": "body" + HOSTILE}}
    calls.append(("fastly", "request", raw))
    texts += [("fastly.request", place, place + HOSTILE) for place in ("query", "body")]

    assert refused_among(traced, token, calls) == []
    arrived = "\n".join(decoded(request) for request in fastly.requests)
    assert len(texts) > len(CALLABLE)
    assert [(name, option) for name, option, text in texts if text not in arrived] == []


def test_other_options_are_refused_or_sent_as_data(traced, fastly):
    token = fastly.add_token()
    traced.execute(token, "return 1")
    fastly.script(Reply(200, {}), times=ALWAYS)
    calls = {
        (param.name, param.location, param.type): (each.global_name, each.method, options | {param.name: HOSTILE})
        for each in CALLABLE
        for options in [all_options(each)]
        for param in each.params
        if not hostile_value(param, HOSTILE)
    }
    refused = refused_among(traced, token, list(calls.values()))
    carried = [request for request in fastly.requests if MARK in decoded(request)]
    assert len(carried) == len(calls) - len(refused) > 0


def hostile_value(param, text):
    """None for an option that takes no free text."""
    if param.allowed_values:
        return None
    if param.encoding is Encoding.KV_BATCH:
        return [{"key": text, "text": text}]
    if param.location is Location.BODY and param.type != "String":
        return {"text": text}
    if param.encoding is Encoding.URL:
        return f"www.example.com/{text}"
    if param.type == "[String]" and param.encoding is not Encoding.SPACES:
        return [text]
    return text if param.type == "String" else None


def refused_among(server, token, calls):
    refused = []
    for start in range(0, len(calls), CALLS_PER_SNIPPET):
        batch = calls[start : start + CALLS_PER_SNIPPET]
        reply = server.execute(token, SNIPPET.replace("CALLS", json.dumps(batch)))
        assert not reply.is_error, reply.text
        refused += [batch[index] for index in reply.data["result"]]
    return refused


def decoded(request):
    sent = "\n".join([request.target, request.body.decode(), *request.headers.values()])
    return "\n".join(form(sent).replace('\\"', '"') for form in (unquote, unquote_plus))
