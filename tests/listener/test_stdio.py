"""`fastlymcpd stdio` as a process, spoken to line by line."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest

from tests.support.fastly import ALWAYS, Reply, random_text
from tests.support.server import COMMAND, LEGACY, MODERN, rpc, tool_call, tool_reply

CLIENT = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
HANDSHAKE = [rpc("initialize", CLIENT, id=0)[0], {"jsonrpc": "2.0", "method": "notifications/initialized"}]
LIST_SERVICES = "return await serviceApi.listServices()"
ENDLESS = "await serviceApi.listServices(); for (;;);"


def lines(*messages):
    return b"".join((each if isinstance(each, bytes) else json.dumps(each).encode()) + b"\n" for each in messages)


def execute(code, id=1, revision=MODERN):
    return tool_call("execute", code=code, id=id, revision=revision)[0]


def audited(stderr, event):
    records = [json.loads(line) for line in stderr.splitlines() if line.startswith(b"{")]
    return [record for record in records if record["event"] == event]


@pytest.fixture
def start(api, token):
    @contextmanager
    def start(**streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [COMMAND, "stdio", "--config", os.devnull, "--api-url", api.url, "--realtime-url", api.url]
        with subprocess.Popen(command, env=os.environ | {"FASTLY_API_TOKEN": token.secret}, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def send(process, *messages):
    process.stdin.write(lines(*messages))
    process.stdin.flush()


def test_requests_piped_before_the_end_of_input_are_all_answered(start, api, token):
    codes = [LIST_SERVICES, "return '\u00e9 '.repeat(30000)", LIST_SERVICES]
    calls = [execute(code, n, LEGACY) for n, code in enumerate(codes, 1)]
    with start() as process:
        stdout, stderr = process.communicate(lines(*HANDSHAKE, *calls).removesuffix(b"\n"))
        assert process.returncode == 0
    answers = {answer["id"]: answer for answer in map(json.loads, stdout.splitlines())}
    assert [tool_reply(answers[n]).data["result"] for n in (1, 2, 3)] == [[], "\u00e9 " * 30000, []]
    assert len(api.received("GET", "/tokens/self", token=token)) == 1
    assert [record["tokenId"] for record in audited(stderr, "execution")] == [token.id] * 3


def test_bad_lines_get_errors_and_the_next_is_served(start, api, token, tmp_path):
    canary = random_text()
    probe = tool_call("fastly_cli", command=canary, revision=MODERN, id="probe")[0]
    bad = {
        f"{{{canary}".encode(): -32700,
        b"[" * 1000: -32700,
        b"\xff": -32700,
        b" " * (4 * 2**20) + b"{}": -32600,
        json.dumps([probe]).encode(): -32600,
        json.dumps({"id": canary}).encode(): -32600,
        json.dumps({"jsonrpc": "2.0", "id": None, "method": "tools/list"}).encode(): -32600,
    }
    dropped = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": [canary]}}
    last = json.dumps(execute(LIST_SERVICES)).encode()
    api.script(Reply(503), "GET", "/tokens/self", token=token, times=ALWAYS)
    (tmp_path / "in").write_bytes(lines(*bad, b"", b"\r", probe, dropped, b"\xef\xbb\xbf" + last + b"\r"))
    with (
        (tmp_path / "in").open() as stdin,
        (tmp_path / "out").open("w") as stdout,
        start(stdin=stdin, stdout=stdout) as process,
    ):
        stderr = process.communicate()[1]
    *errors, refused, served = map(json.loads, (tmp_path / "out").read_text().splitlines())
    assert [error["error"]["code"] for error in errors] == list(bad.values())
    assert (refused["id"], refused["error"]["code"]) == ("probe", -32602)
    assert tool_reply(served).data == {"result": []}
    assert [record["indicator"] for record in audited(stderr, "probe")] == ["fastly_cli_tool"] * 2
    assert canary.encode() not in stderr
    assert token.secret.encode() not in stderr


@pytest.mark.parametrize(("revision", "opening"), [(LEGACY, HANDSHAKE), (MODERN, [])])
def test_a_cancel_notification_ends_the_execution_unanswered(start, api, token, revision, opening):
    with start() as process:
        send(process, *opening, execute(ENDLESS, 1, revision))
        api.wait_for("GET", "/service", token=token)
        cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}
        send(process, cancel)
        (record,) = next(found for line in process.stderr if (found := audited(line, "execution")))
        assert record["outcome"] == "cancelled"
        stdout, _ = process.communicate(lines(execute("return 2", 2, revision)))
    assert [answer["id"] for answer in map(json.loads, stdout.splitlines()) if answer["id"]] == [2]


@pytest.mark.parametrize("ending", ["client dies", "end of input", "SIGTERM"])
def test_an_endless_execution_does_not_outlive_its_client(start, api, token, ending):
    with start() as process:
        send(process, execute(ENDLESS))
        api.wait_for("GET", "/service", token=token)
        if ending == "SIGTERM":
            process.terminate()
        else:
            process.stdin.close()
        if ending == "client dies":
            process.stdout.close()
        stderr = process.stderr.read()
        assert process.wait() == 0
        assert [record["outcome"] for record in audited(stderr, "execution")] == ["cancelled"]
        assert b"error" not in stderr
        if ending == "end of input":
            assert "error" in json.loads(process.stdout.read())
