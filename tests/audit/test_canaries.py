"""Canaries in all that must never be logged, sent through a real server and sought in all that it writes."""

import json
import re
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fastlymcpd.broker.link import FIRST_OWN_CALL_ID
from fastlymcpd.shield.fields import FieldCipher
from tests.support.fastly import Reply, Reset, random_text
from tests.support.server import MODERN, Server, tool_call
from tests.support.token_shapes import make_token

CONFIG = """
metrics.port = 0
policy.deny = ["ServiceApi.deleteService"]
audit.sink = "{sink}"
"""
# The server as it is, but for where it looks for journald's socket.
WITH_OWN_JOURNAL = """
import pathlib, sys
from fastlymcpd.audit.journal import JournalSink
from fastlymcpd.cli.main import main
JournalSink.__init__.__defaults__ = (pathlib.Path(sys.argv.pop(1)),)
sys.exit(main())
"""
# `c` holds the canaries, so they are all in the code too.
SNIPPET = """
const version = {service_id: c.service, version_id: 1};
const calls = [
  () => backendApi.createBackend({...version, name: c.form, address: c.form, ssl_client_key: c.sealed}),
  () => serviceApi.searchService({name: c.query}),
  () => kvStoreItemApi.kvStoreUpsertItem({store_id: "store", key: c.key, body: c.body, metadata: c.header}),
  () => dictionaryItemApi.getDictionaryItem({service_id: c.service, dictionary_id: "d", dictionary_item_key: c.key}),
  () => purgeApi.purgeSingleUrl({cached_url: `example.com/${c.url}`}),
  () => purgeApi.purgeTag({service_id: c.service, surrogate_key: c.key}),
  () => fastly.request({method: "POST", path: "/service", params: {[c.query]: c.query}, body: {name: c.body}}),
  () => fastly.request({path: `/${c.url}`}),
  () => serviceApi.getService({service_id: c.shaped}),
  () => serviceApi.getService({[c.option]: c.option}),
  () => serviceApi.deleteService({service_id: c.service}),
  () => serviceApi.listServicesWithHttpInfo(),
  () => customerApi.getLoggedInCustomer(),
];
const told = [];
for (const call of calls) told.push(await call().catch((error) => error));
console.log(c.console);
return told;
"""


class ServerWithSink(Server):
    def __init__(self, fastly, sink, journal_path):
        super().__init__(fastly, config=CONFIG.format(sink="auto" if sink == "file" else sink))
        if sink != "file":
            self._arguments.remove("--audit-log")
            self._arguments.remove(self.audit_path)
        if sink == "journal":
            self._arguments[:1] = [sys.executable, "-c", WITH_OWN_JOURNAL, journal_path]


@pytest.fixture
def journal():
    """The path of a socket, and a function that ends the listening and gives all that was sent there."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        path = str(Path(directory, "socket"))
        receiver.bind(path)
        with ThreadPoolExecutor(1) as thread:
            received = thread.submit(lambda: b"".join(iter(lambda: receiver.recv(1 << 20), b"")))

            def drain():
                receiver.shutdown(socket.SHUT_RD)
                return received.result().decode("latin-1")

            yield path, drain
            drain()


def plant(server, fastly, token):
    """Returns the canaries, each of which has been seen to reach Fastly or the caller, or was refused."""
    sent = {name: random_text() for name in ("form", "query", "key", "body", "header", "url", "password")}
    told = {name: random_text() for name in ("option", "console", "result", "error", "reply_header", "thrown", "code")}
    shaped, bad_token = make_token(), random_text(32)
    sealed = FieldCipher.for_token(token.secret).seal(sent["password"])
    in_code = sent | told | {"service": fastly.add_service(active=False).id, "shaped": shaped, "sealed": sealed}

    fastly.script(Reply(200, [told["result"], token.secret], {"X-Note": told["reply_header"]}), "GET", "/service")
    fastly.script(Reply(400, {"msg": told["error"]}), "GET", "/current_customer")
    fastly.script(Reset(), "POST", "/service")
    replies = [
        server.execute(token, f"const c = {json.dumps(in_code)};{SNIPPET}"),
        server.execute(token, f"throw new Error('{told['thrown']}')", revision=MODERN),
        server.execute(token, f"( '{told['code']}'"),
        server.execute(token, f"'{sealed[:-1]}'"),
        server.call(token, "search", query=told["code"]),
        server.call(token, "inspect", method=told["code"]),
    ]
    assert server.post(bad_token, tool_call("execute", code=told["code"])).status == 401

    assert [name for name, canary in (sent | {"shaped": shaped}).items() if canary not in repr(fastly.requests)] == []
    assert [name for name, canary in told.items() if canary not in repr(replies)] == []
    return sent | told | {"shaped": shaped, "sealed": sealed[-20:-1], "token": token.secret, "bad token": bad_token}


@pytest.mark.parametrize("sink", ["file", "stdout", "stderr", "journal"])
def test_no_token_code_option_value_or_result_is_logged(fastly, journal, sink):
    journal_path, drain_journal = journal
    with ServerWithSink(fastly, sink, journal_path) as server:
        canaries = plant(server, fastly, fastly.add_token())
        metrics = server.metrics.request("GET", "/metrics").body.decode()
        assert server.stop() == 0
        written = {"stdout": server.stdout, "stderr": server.stderr, "journal": drain_journal(), "metrics": metrics}
        written["file"] = server.audit_path.read_text() if sink == "file" else ""

    ended = re.findall(r'"callId":(\d+),"phase":"end"', written[sink])
    of_snippet = sorted(number for number in map(int, ended) if number < FIRST_OWN_CALL_ID)
    assert of_snippet == list(range(1, SNIPPET.count("() => ") + 1))
    assert '"event":"request_rejected"' in written[sink]
    assert 'tool="execute"' in metrics
    found = [(name, place) for name, canary in canaries.items() for place, text in written.items() if canary in text]
    assert found == []
