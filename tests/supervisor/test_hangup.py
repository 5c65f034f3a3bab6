"""SIGHUP, at any moment and to any process, loses no work."""

import json
import os
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.support.fastly import Stall
from tests.support.server import COMMAND, Server, read_response, tool_call, tool_reply
from tests.support.supervised import Supervised, is_gone
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

CHECKOUT = Path(__file__).parents[2]
WRITE = "return (await serviceApi.createService({name: 'shop'})).name"
# Sends itself the signal at the first import of a library, which is well before any command has a handler.
HUNG_UP_WHILE_LOADING = """
import os, sys
sys.addaudithook(lambda event, details: event == "import" and details[0] == "pydantic" and os.kill(os.getpid(), 1))
del sys.argv[0]
from fastlymcpd.__main__ import main
sys.exit(main())
"""
LOADING = (sys.executable, "-c", HUNG_UP_WHILE_LOADING)


def hang_up_on_all_during_a_write(server, fastly):
    """As `systemctl kill -s HUP` does. Returns the processes that got the signal."""
    stall = fastly.script(Stall(), "POST", "/service")
    connection = server.begin(fastly.add_token(), tool_call("execute", code=WRITE))
    fastly.wait_for("POST", "/service")
    family = psutil.Process(server.pid).children(recursive=True)
    for process in (*family, psutil.Process(server.pid)):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(signal.SIGHUP)
    stall.release()
    assert tool_reply(read_response(connection).json).data["result"] == "shop"
    connection.close()
    return family


def test_the_installed_commands_start_at_the_entry_point():
    scripts = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["scripts"]
    assert scripts == {"fastlymcpd": "fastlymcpd.__main__:main"}
    assert "from fastlymcpd.__main__ import main" in (CHECKOUT / "packaging/launcher").read_text()


def test_the_service_reloads_and_its_listener_drains(fastly):
    service = Supervised(fastly, through=LOADING).start()
    wait_until(lambda: service.process.poll() is not None or service.listeners())[0].send_signal(signal.SIGHUP)
    with service:
        wait_until(lambda: service.stderr.count("reloaded") == 1)
        service.listener()
        (service.directory / "conf.d").mkdir(0o755)
        (drop_in := service.directory / "conf.d/10.toml").write_text("policy.read_only = true")
        drop_in.chmod(0o644)
        family = hang_up_on_all_during_a_write(service, fastly)
        wait_until(lambda: service.stderr.count("reloaded") == 2 and all(map(is_gone, family)))
        assert "read_only" in service.execute(fastly.add_token(), WRITE).text
        assert "killed by signal" not in service.stderr
        assert service.stop() == 0


def test_serve_carries_on(fastly):
    server = Server(fastly)
    server._arguments[:0] = LOADING
    with server:
        hang_up_on_all_during_a_write(server, fastly)
        server.process.terminate()
        assert wait_until(lambda: server.process.send_signal(signal.SIGHUP) or server.process.poll() is not None)
        assert server.process.returncode == 0


def test_a_command_that_only_reads_still_ends():
    assert subprocess.run([*LOADING, COMMAND, "search", "purge"], check=False).returncode == -signal.SIGHUP


@pytest.mark.parametrize(("through", "status"), [((), 128 + signal.SIGHUP), (("nohup",), 0)])
def test_exec_finishes_and_records_its_write(fastly, through, status):
    stall = fastly.script(Stall(), "POST", "/service")
    argv = [*through, COMMAND, "exec", WRITE, "--api-url", fastly.url, "--realtime-url", fastly.url]
    environment = os.environ | {"FASTLY_API_TOKEN": fastly.add_token().secret}
    with subprocess.Popen(argv, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        fastly.wait_for("POST", "/service")
        for _ in range(2):
            process.send_signal(signal.SIGHUP)
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
        stall.release()
        stderr = process.communicate()[1]
    records = [json.loads(line) for line in stderr.splitlines() if line.startswith("{")]
    writes = [record.get("status") for record in records if record["event"] == "api_call" and record["write"]]
    assert (process.returncode, writes) == (status, [None, 200])
