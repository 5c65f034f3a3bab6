"""`fastlymcpd stdio` as a process, spoken to line by line."""

import json
import os
import shutil
import stat
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.fastly import ALWAYS, Reply, Stall, random_text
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
    def start(*flags, **streams):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        command = [COMMAND, "stdio", "--config", os.devnull, "--api-url", api.url, "--realtime-url", api.url]
        env = os.environ | {"FASTLY_API_TOKEN": token.secret, "FASTLYMCPD_SANDBOX_READY_CHILDREN": "0"}
        with subprocess.Popen([*command, *flags], env=env, **streams) as process:
            try:
                yield process
            finally:
                process.kill()

    return start


def send(process, *messages):
    process.stdin.write(lines(*messages))
    process.stdin.flush()


def test_requests_piped_before_the_end_of_input_are_all_answered_however_slow(start, api, token):
    api.script(Stall(7), "GET", "/service", token=token)
    codes = [LIST_SERVICES, "return '\u00e9 '.repeat(30000)", LIST_SERVICES]
    calls = [execute(code, n, LEGACY) for n, code in enumerate(codes, 1)]
    with start() as process:
        stdout, stderr = process.communicate(lines(*HANDSHAKE, *calls).removesuffix(b"\n"))
        assert process.returncode == 0
    answers = {answer["id"]: answer for answer in map(json.loads, stdout.splitlines())}
    assert [tool_reply(answers[n]).data["result"] for n in (1, 2, 3)] == [[], "\u00e9 " * 30000, []]
    assert len(api.received("GET", "/tokens/self", token=token)) == 1
    assert [record["tokenId"] for record in audited(stderr, "execution")] == [token.id] * 3


def test_the_handshake_is_optional_each_body_names_its_era_and_a_large_result_is_filed(start, tmp_path):
    calls = [execute("return 1", 1, LEGACY), execute("return 2", 2), execute("return 'x'.repeat(200000)", 3, LEGACY)]
    with start("--result-dir", tmp_path / "results") as process:
        stdout, _ = process.communicate(lines(calls[0], calls[1], *HANDSHAKE, calls[2]))
    answers = {answer["id"]: answer for answer in map(json.loads, stdout.splitlines())}
    assert answers[0]["result"]["protocolVersion"] == LEGACY
    assert [tool_reply(answers[n]).data for n in (1, 2)] == [{"result": 1}, {"result": 2}]
    assert [answers[n]["result"].get("resultType") for n in (1, 2, 3)] == [None, "complete", None]
    file = Path(tool_reply(answers[3]).data["resultFile"])
    assert json.loads(file.read_text()) == "x" * 200000
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, tmp_path / "results")] == [0o600, 0o700]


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


def test_a_bad_request_is_answered_with_its_id_and_no_notification_is_answered(start):
    def ping(**members):
        return {"jsonrpc": "2.0", "method": "ping"} | members

    def with_version(version, id):
        return json.dumps(execute("return 1", id)).replace(MODERN, version).encode()

    huge = {"text": "x" * 5 * 2**20, "id": "inner"}
    bad = [
        (ping(id=1, params=[]), -32600),
        (ping(id=2, params="text"), -32600),
        (ping(id=3, method=5), -32600),
        (ping(id=4, jsonrpc="1.0"), -32600),
        ({"id": 5}, -32600),
        ([ping(id=6), ping()], -32600),
        (ping(id=7, params=huge), -32600),
        (ping(params=huge, id="eight"), -32600),
        (ping(id=9, params={"x": float("nan")}), -32700),
        (b'{"method":"ping","params":' + b"[" * 300 + b"]" * 300 + b',"id":10,"jsonrpc":"2.0"}', -32700),
        (with_version("2099-01-01", 11), -32022),
        (with_version("", 12), -32022),
    ]
    call = execute("return 1")
    del call["id"]
    notifications = [ping(), ping(method="no/such"), ping(method="notifications/x", params=[]), [ping()], call]
    bad_response = {"jsonrpc": "2.0", "id": 13, "error": "no"}
    with start() as process:
        sent = lines(*(message for message, _ in bad), *notifications, bad_response, with_version(LEGACY, 13))
        stdout, stderr = process.communicate(sent)
    replies = list(map(json.loads, stdout.splitlines()))
    answers = {reply["id"]: reply for reply in replies}
    ids = [1, 2, 3, 4, 5, 6, 7, "eight", 9, 10, 11, 12]
    assert Counter(reply["id"] for reply in replies) == Counter([*ids, None, 13])
    assert [answers[each]["error"]["code"] for each in ids] == [code for _, code in bad]
    assert answers[11]["error"]["data"] == {"supported": [MODERN], "requested": "2099-01-01"}
    assert tool_reply(answers[13]).data == {"result": 1}
    assert len(audited(stderr, "execution")) == 1


@pytest.mark.parametrize(("asked", "cap"), [("30000", 30_000), ("900000", 100_000)])
def test_a_flag_can_only_lower_the_cap_on_results(start, asked, cap):
    fits = cap - len('{"result":""}')
    calls = [execute(f"return 'x'.repeat({fits + extra})", extra) for extra in (0, 1)]
    with start("--max-result-bytes", asked, "--result-dir", "off") as process:
        stdout, stderr = process.communicate(lines(*calls, rpc("tools/list", id=2)[0]))
    answers = {answer["id"]: answer for answer in map(json.loads, stdout.splitlines())}
    assert ["truncated" in tool_reply(answers[n]).data for n in (0, 1)] == [False, True]
    assert f"{cap} bytes of output" in json.dumps(answers[2])
    assert (b"can only lower" in stderr) == (int(asked) > cap)


def test_with_no_node_the_catalog_is_served_and_code_is_told_what_to_install(start, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    calls = {"search": {"query": "purge"}, "inspect": {"method": "purgeAll"}, "changes": {}}
    calls |= {name: {"code": "return 1"} for name in ("execute", "execute_read_only", "plan")}
    with start() as process:
        requests = [tool_call(name, id=name, **arguments)[0] for name, arguments in calls.items()]
        stdout, stderr = process.communicate(lines(*HANDSHAKE, *requests))
    replies = {answer["id"]: tool_reply(answer) for answer in map(json.loads, stdout.splitlines()) if answer["id"]}
    assert [replies[name].is_error for name in calls] == [False] * 3 + [True] * 3
    assert all("Install Node 20.12 or newer" in reply.data["error"] for reply in replies.values() if reply.is_error)
    assert (process.returncode, b"warning: no code can run" in stderr) == (0, True)


def test_a_cancel_notification_ends_the_execution_unanswered(start, api, token):
    with start() as process:
        send(process, *HANDSHAKE)
        for n, revision in enumerate((LEGACY, MODERN), 1):
            send(process, execute(ENDLESS, n, revision))
            api.wait_for("GET", "/service", token=token, count=n)
            send(process, {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": n}})
            (record,) = next(found for line in process.stderr if (found := audited(line, "execution")))
            assert record["outcome"] == "cancelled"
        stdout, _ = process.communicate(lines(execute("return 3", 3)))
    assert [answer["id"] for answer in map(json.loads, stdout.splitlines())] == [0, 3]


@pytest.mark.parametrize("ending", ["client dies", "SIGTERM"])
def test_an_endless_execution_does_not_outlive_its_client(start, api, token, ending):
    with start() as process:
        send(process, execute(ENDLESS))
        api.wait_for("GET", "/service", token=token)
        if ending == "SIGTERM":
            process.terminate()
        else:
            process.stdin.close()
            process.stdout.close()
        stderr = process.stderr.read()
        assert process.wait() == 0
        assert [record["outcome"] for record in audited(stderr, "execution")] == ["cancelled"]
        assert b"error" not in stderr


@pytest.fixture
def held_node(tmp_path):
    """A Node that does not start until `release` is called, so neither does the backend."""
    gate, shim = tmp_path / "gate", tmp_path / "node"
    os.mkfifo(gate)
    shim.write_text(f'#!/bin/sh\nread _ < {gate}\nexec {shutil.which("node")} "$@"\n')
    shim.chmod(0o755)
    return SimpleNamespace(config=f'sandbox.node = "{shim}"\n', release=lambda: gate.write_text("\n"))


def next_answer(process):
    return json.loads(process.stdout.readline())


def test_the_handshake_is_answered_before_the_sandbox_starts_and_an_early_call_waits(start, held_node, tmp_path):
    (tmp_path / "config.toml").write_text(held_node.config)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 2}}
    with start("--config", tmp_path / "config.toml") as process:
        send(process, *HANDSHAKE, execute("return 1", 1), execute("return 2", 2), cancel, rpc("tools/list", id=3)[0])
        assert [next_answer(process)["id"] for _ in range(2)] == [0, 3]
        held_node.release()
        assert tool_reply(next_answer(process)).data == {"result": 1}
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout, len(audited(stderr, "execution"))) == (0, b"", 1)


def test_a_start_that_fails_after_the_handshake_tells_the_waiting_call_and_exits_78(start, held_node, tmp_path):
    (tmp_path / "config.toml").write_text(f'{held_node.config}hardening.require = ["nftables"]')
    with start("--config", tmp_path / "config.toml") as process:
        send(process, execute("return 1"), *HANDSHAKE)
        assert next_answer(process)["id"] == 0
        held_node.release()
        assert "hardening.require: nftables is off" in next_answer(process)["error"]["message"]
        assert process.wait() == 78  # with its input still open
        assert b"hardening.require: nftables is off" in process.stderr.read()


@pytest.mark.parametrize(
    ("config", "messages", "words"),
    [
        ('sandbox.node = "/nowhere/node"', HANDSHAKE, b"/nowhere/node was not found"),
        ('hardening.require = ["nftables"]', [], b"nftables is off"),
    ],
)
def test_a_failed_start_exits_78_with_nothing_on_stdout(start, tmp_path, config, messages, words):
    (tmp_path / "config.toml").write_text(config)
    with start("--config", tmp_path / "config.toml") as process:
        stdout, stderr = process.communicate(lines(*messages))
    assert (process.returncode, stdout) == (78, b"")
    assert words in stderr
    assert b"Traceback" not in stderr


@pytest.mark.slow
def test_the_handshake_does_not_wait_for_the_backends_imports():
    script = "import sys, fastlymcpd.cli.main, fastlymcpd.cli.stdio; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "fastlymcpd.listener.mcp_server" in loaded
    backend = ("app.wiring", "catalog.catalog", "changes.model", "sandbox.sandbox", "shield.shield")
    assert loaded & {"aiohttp", *(f"fastlymcpd.{name}" for name in backend)} == set()
