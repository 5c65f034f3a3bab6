"""The commands, as a shell runs them."""

import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from fastlymcpd import __version__
from tests.support.fastly import Stall, random_text
from tests.support.server import COMMAND, Server, tool_call
from tests.support.supervised import is_gone
from tests.support.waiting import wait_until


@pytest.fixture
def shell(fastly):
    urls = {"FASTLYMCPD_API_URL": fastly.url, "FASTLYMCPD_API_REALTIME_URL": fastly.url}

    def run(*arguments, input="", redirect="", **variables):
        argv = ["sh", "-c", f'exec "$@" {redirect}', "sh", COMMAND, *map(str, arguments)]
        return subprocess.run(argv, input=input, capture_output=True, text=True, env=os.environ | urls | variables)

    return run


def records(stderr):
    return [json.loads(line) for line in stderr.splitlines() if line.startswith("{")]


def test_exec_needs_no_token_and_audits_to_stderr(shell, fastly):
    done = shell("exec", "return 1+1")
    assert (done.returncode, done.stdout, fastly.requests) == (0, '{"result":2}\n', [])
    startup, execution = records(done.stderr)
    assert (startup["event"], execution["outcome"]) == ("startup", "ok")
    assert all(startup["layers"][layer] for layer in ("vm_context", "permission_model", "seccomp", "undumpable"))


@pytest.mark.parametrize(("command", "stream"), [(["exec", "return 1"], "stdout"), (["stdio"], "stderr")])
def test_an_audit_file_that_is_stdout_stays_out_of_mcp_alone(shell, command, stream):
    done = shell(*command, "--audit-log", "/dev/stdout", input="")
    assert [name for name in ("stdout", "stderr") if '"startup"' in getattr(done, name)] == [stream]


def test_exec_says_how_to_give_a_token(shell):
    done = shell("exec", "-", input="return await serviceApi.listServices()")
    assert done.returncode == 1
    assert "--token-file" in done.stdout


def test_exec_audits_a_write_with_the_ids_of_its_token(shell, fastly):
    service, token = fastly.add_service("shop"), fastly.add_token()
    done = shell("exec", f"await purgeApi.purgeAll({{service_id: '{service.id}'}})", FASTLY_API_TOKEN=token.secret)
    calls = [record for record in records(done.stderr) if record["event"] == "api_call" and record["write"]]
    ids = [(record["tokenId"], record["userId"], record["customerId"]) for record in calls]
    assert ids == [(token.id, token.user_id, token.customer.id)] * 2


def test_exec_with_a_token_file_or_the_variable(shell, fastly, tmp_path):
    fastly.add_service("shop")
    token, code = fastly.add_token().secret, "return (await serviceApi.listServices()).map(s => s.name)"
    (tmp_path / "token").write_text(token + "\n")
    from_file, inline = (
        shell("exec", "--token-file", tmp_path / "token", code),
        shell("exec", code, FASTLY_API_TOKEN=token),
    )
    assert from_file.stdout == inline.stdout == '{"result":["shop"]}\n'
    assert "--token-file" in inline.stderr
    assert "--token-file" not in from_file.stderr
    assert token not in inline.stderr


@pytest.mark.parametrize(
    ("arguments", "redirect", "status", "output"),
    [
        (["exec", "return 1"], "2>&-", 0, '{"result":1}'),
        (["exec", "return 1"], "<&- >&- 2>&-", 0, ""),
        (["exec", "-"], "<&-", 1, "The code is empty"),
        (["stdio"], "<&-", 0, ""),
        (["search", "purge"], ">/dev/full", 1, "No space left on device"),
    ],
)
def test_a_closed_or_full_standard_stream(shell, arguments, redirect, status, output):
    done = shell(*arguments, redirect=redirect)
    assert done.returncode == status
    assert output in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_sigterm_stops_exec_in_the_background_of_a_script(fastly):
    """A shell starts such a job with SIGINT ignored."""
    fastly.script(Stall(), "GET", "/service")
    argv = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", COMMAND, "exec", "await serviceApi.listServices()"]
    argv += ["--api-url", fastly.url, "--realtime-url", fastly.url]
    environment = os.environ | {"FASTLY_API_TOKEN": fastly.add_token().secret}
    with subprocess.Popen(argv, env=environment, stderr=subprocess.PIPE, text=True) as process:
        fastly.wait_for("GET", "/service")
        process.terminate()
        stderr = process.communicate()[1]
    assert process.returncode == 128 + signal.SIGTERM
    assert [record["outcome"] for record in records(stderr) if record["event"] == "execution"] == ["cancelled"]


def test_search_and_inspect_need_no_node(shell):
    found = json.loads(shell("search", "list", "services", FASTLYMCPD_SANDBOX_NODE="absent").stdout)
    assert found["matches"][0]["method"] == "listServices"
    assert json.loads(shell("inspect", "listServices").stdout)["httpPath"] == "/service"
    assert shell("inspect", "noSuchThing").returncode == 1


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("[http]\nport = 1", 0, "ok"),
        ("[http]\nprot = 1", 78, "http.port"),
        ("[policy]\ndeny = ['NoSuchApi.*']", 78, "NoSuchApi"),
        ("[api]\nca_file = '/no/such/ca'", 78, "ca_file"),
        ("[http]\nauth_token_file = '/no/such/token'", 78, "/no/such/token"),
    ],
)
def test_check_config(shell, tmp_path, text, status, words):
    (tmp_path / "c.toml").write_text(text)
    done = shell("check-config", "--config", tmp_path / "c.toml")
    assert done.returncode == status
    assert words in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["serv"], "Did you mean `serve`"),
        (["--nonsense"], "unknown argument --nonsense"),
        (["--read-only", "serve"], "options go after the command"),
        (["serve", "--http-port", "80a"], "--http-port: http.port"),
        (["serve", "--http-json", "--http-sse"], "can't be used together"),
        (["--remote-http", "--transport", "stdio"], "says stdio"),
        (["--transport", "sse"], "`stdio` or `http`"),
        (["--remote-max-executions", "2"], "needs --remote-http"),
        (["--remote-http", "--remote-max-executions=257"], "256"),
        (["exec"], "CODE"),
        (["stdio", "--max-result-bytes", "25k"], "at least 20000"),
    ],
)
def test_a_usage_mistake_exits_2(shell, arguments, words):
    done = shell(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("NODE_OPTIONS", "--inspect=0", "NODE_OPTIONS has --inspect"),
        ("FASTLYMCPD_HARDENING_REQUIRE", "seccomp,nftables", "hardening.require: nftables is off"),
        ("FASTLY_MCP_ENCRYPT_KEY", "", "not for remote mode"),
        ("FASTLY_MCP_ENCRYPT_TWEAK", "", "not for remote mode"),
    ],
)
def test_serve_refuses_to_start(shell, variable, value, words):
    done = shell("serve", "--http-port", 0, **{variable: value})
    assert done.returncode == 78
    assert words in done.stderr
    assert "listening on" not in done.stderr


def test_exec_and_plan_file_an_oversized_result_where_they_are_told(shell, tmp_path):
    code = "return 'x'.repeat(200000)"
    for command in (["exec"], ["plan", "--json"]):
        file = Path(json.loads(shell(*command, code, "--result-dir", tmp_path / "results").stdout)["resultFile"])
        assert (file.parent, json.loads(file.read_text())) == (tmp_path / "results", "x" * 200000)
    assert "resultFile" not in json.loads(shell("exec", code).stdout)


def test_version_and_help(shell):
    assert shell("-V").stdout == __version__ + "\n"
    assert "check-config" in shell("--help").stdout


def test_upstreams_command_line_starts_remote_mode_and_warns_of_missing_layers(fastly):
    flags = ("--remote-max-executions=3", "--remote-execution-memory", "300", "--encrypt-secrets")
    config = "hardening.require = ['seccomp']\npolicy.services = ['SERVICE_ID']"
    with Server(fastly, *flags, command=("--remote-http",), config=config) as server:
        (startup,) = server.wait_for("startup")
        stderr = server.stderr
    assert startup["limits"] == {"memoryMb": 300, "heapMb": 150, "cpuSeconds": 30, "maxRunning": 3}
    assert "warning: policy.services[0]: is a placeholder" in stderr
    for layer, on in startup["layers"].items():
        assert (f"warning: {layer} is off" in stderr) is not on


def test_credentials_in_flags_and_variables_are_wiped_from_proc(fastly):
    bearer, own, other = random_text(32), random_text(32), random_text(32)
    with Server(fastly, f"--http-auth-token={bearer}", env={"FASTLY_API_TOKEN": own, "OTHER": other}) as server:
        assert bearer.encode() not in Path(f"/proc/{server.pid}/cmdline").read_bytes()
        assert server.execute(fastly.add_token(), "return 1", headers={"Authorization": f"Bearer {bearer}"}).data
        if os.geteuid() != 0:
            with pytest.raises(PermissionError):
                Path(f"/proc/{server.pid}/environ").read_bytes()
            return
        environ = Path(f"/proc/{server.pid}/environ").read_bytes()
        assert (own.encode() in environ, other.encode() in environ) == (False, True)
        (spawner,) = psutil.Process(server.pid).children()
        assert set(spawner.environ()) == {"PYTHONPATH"}


@pytest.mark.parametrize("spawner_stopped", [False, True])
def test_kill_9_of_the_server_leaves_no_process(fastly, spawner_stopped):
    fastly.script(Stall(), "GET", "/service")
    with Server(fastly) as server:
        connection = server.begin(fastly.add_token(), tool_call("execute", code="serviceApi.listServices(); for (;;);"))
        fastly.wait_for("GET", "/service")
        (spawner,) = psutil.Process(server.pid).children()
        family = [spawner, *spawner.children()]
        assert len(family) > 1
        if spawner_stopped:
            spawner.send_signal(signal.SIGSTOP)
        server.process.kill()
        connection.close()
        wait_until(lambda: all(map(is_gone, family)))
