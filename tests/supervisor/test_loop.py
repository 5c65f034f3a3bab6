"""The life cycle, with real listeners. What needs systemd or cgroups is in tests/system."""

import secrets
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import psutil
import pytest

from fastlymcpd.supervisor.loop import MAX_BACKOFF_SECONDS, STABLE_SECONDS, next_backoff
from tests.support.fastly import Stall
from tests.support.server import read_response, rpc, tool_call, tool_reply
from tests.support.supervised import AS_NOBODY, Supervised, is_gone
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

WRITE = "return (await serviceApi.createService({name: 'shop'})).name"


def begin_stalled_write(service, fastly, token):
    stall = fastly.script(Stall(), "POST", "/service")
    connection = service.begin(token, tool_call("execute", code=WRITE))
    fastly.wait_for("POST", "/service")
    return stall, connection


def finish(stall, connection):
    stall.release()
    with closing(connection):
        return tool_reply(read_response(connection).json).data["result"]


def test_backoff_doubles_to_a_ceiling_and_a_stable_listener_resets_it():
    delays = [0]
    for _ in range(8):
        delays.append(next_backoff(delays[-1], lived_seconds=1))
    assert delays[1:] == [0.5, 1, 2, 4, 8, 16, MAX_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS]
    assert next_backoff(MAX_BACKOFF_SECONDS, STABLE_SECONDS) == 0


def test_a_killed_listener_is_replaced_on_the_last_good_config_until_one_cannot_boot(fastly):
    with Supervised(fastly) as service:
        first, family = service.listener(), service.family()
        service.configure("half an edit")
        first.kill()
        wait_until(lambda: all(map(is_gone, family)))
        # The socket stayed open, so this call waits for the replacement.
        assert service.execute(fastly.add_token(), "return 7").data["result"] == 7
        assert "was killed by signal 9; another starts" in service.stderr

        wait_until(lambda: service.notifications.count("READY=1") == 2)
        service.audit_path.unlink()
        service.listener().kill()
        assert service.process.wait(90) == 75
        assert "audit file" in service.stderr


def test_a_listener_that_keeps_dying_is_replaced_ever_later(fastly):
    with Supervised(fastly) as service:
        for boots, delay_seconds in enumerate((0.5, 1, 2), start=1):
            wait_until(lambda boots=boots: service.notifications.count("READY=1") == boots)
            dying, killed_at = service.listener(), time.monotonic()
            dying.kill()
            service.listener(other_than=dying)
            assert time.monotonic() - killed_at >= delay_seconds


def test_a_hung_listener_starves_the_watchdog_and_is_replaced(fastly):
    with Supervised(fastly, config="hang_seconds = 4") as service:
        hung = service.listener()
        wait_until(lambda: service.notifications.count("WATCHDOG=1") >= 2)
        hung.suspend()
        fed = service.notifications.count("WATCHDOG=1")
        wait_until(lambda: service.notifications.count("READY=1") == 2)
        told = service.notifications
        outage = told.index("STATUS=Starting a listener", told.index("READY=1"))
        assert told[:outage].count("WATCHDOG=1") <= fed + 1  # One may have been on its way.
        assert "WATCHDOG=1" not in told[outage : told.index("READY=1", outage)]
        assert is_gone(hung)
        assert "did not answer within 4 s" in service.stderr
        assert service.execute(fastly.add_token(), "return 7").data["result"] == 7


def test_a_listener_that_is_too_slow_to_boot_stops_the_service(fastly):
    code, said = Supervised(fastly, config="start_seconds = 0.01").refusal()
    assert (code, "did not start within" in said) == (75, True)


def test_reload_applies_the_config_and_loses_nothing(fastly):
    token, done = fastly.add_token(), Event()

    def keep_calling():
        statuses = set()
        while not done.wait(0.02):
            statuses.add(service.post(token, rpc("ping")).status)
        return statuses

    with Supervised(fastly, config="[metrics]\nport = 0") as service, ThreadPoolExecutor() as pool:
        old = service.listener()
        in_flight = begin_stalled_write(service, fastly, token)
        load = pool.submit(keep_calling)
        service.configure("[metrics]\nport = 0\n[policy]\nread_only = true")
        try:
            assert service.command("reload").returncode == 0
            assert finish(*in_flight) == "shop"
            service.listener(other_than=old)
        finally:
            done.set()
        assert load.result() == {200}
        assert service.execute(token, WRITE).is_error
        assert len(fastly.received("POST", "/service")) == 1
        assert service.metrics.request("GET").status == 200

        service.process.send_signal(signal.SIGHUP)
        service.wait_for("startup", count=3)
        wait_until(lambda: service.notifications.count("READY=1") == 3)
        assert service.notifications.count("RELOADING=1") == 2


def test_reloads_show_in_the_metrics_and_the_trail_and_leave_no_gap(fastly):
    def exported(line):
        return line in service.metrics.request("GET").body.decode().splitlines()

    token, metrics = fastly.add_token(), "[metrics]\nport = 0\n"
    with Supervised(fastly, config=metrics) as service:
        assert exported("fastlymcpd_reloads_failed 0.0")
        for mistake in ("half an edit", metrics + 'host = "127.0.0.2"'):
            service.configure(mistake)
            assert service.command("reload").returncode == 1
        wait_until(lambda: exported("fastlymcpd_reloads_failed 2.0"))

        service.configure(metrics + "[policy]\nread_only = true")
        stall = fastly.script(Stall(), "GET", "/service")
        draining = service.begin(token, tool_call("execute", code="await serviceApi.listServices(); return 1"))
        fastly.wait_for("GET", "/service")
        assert service.command("reload").returncode == 0
        old, new = (record["policySha256"] for record in service.wait_for("startup", count=2))
        assert old != new
        wait_until(lambda: exported(f'fastlymcpd_policy_info{{sha256="{new}"}} 1.0'))
        assert finish(stall, draining) == 1
        assert exported("fastlymcpd_reloads_failed 0.0")
        assert service.stop() == 0

        assert "warning" not in service.command("audit", "--file", service.audit_path).stderr
        lines = service.audit_path.read_text().splitlines(keepends=True)
        service.audit_path.write_text("".join(line for line in lines if '"api_call"' not in line))
        assert "missing from the trail: record 2 " in service.command("audit", "--file", service.audit_path).stderr


def test_a_reload_that_cannot_be_applied_says_why_and_changes_nothing(fastly):
    token, bearer = fastly.add_token(), secrets.token_hex(16)
    service = Supervised(fastly, port=None)
    token_file = service.directory / "bearer"
    token_file.write_text(bearer)
    token_file.chmod(0o600)
    http = f'[http]\nport = 0\nauth_token_file = "{token_file}"\n'
    service.configure(http)

    def complaint(**options):
        verdict = service.command("reload", **options)
        assert verdict.returncode == 1
        return verdict.stderr

    with service:
        old = service.listener()
        for config, expected in {
            http + "prot = 1": "http.prot",
            http.replace("port = 0", "port = 1"): "http.port needs a restart",
            'blocked_addresses = ["127.0.0.77"]\n' + http: "supervisor.blocked_addresses needs a restart",
            http + '[hardening]\nrequire = ["cgroup"]': "cgroup",  # Only a new listener can tell.
        }.items():
            service.configure(config)
            assert expected in complaint()
        service.configure(http)
        service.config_path.chmod(0o666)
        assert "chmod go-w" in complaint()
        service.configure(http)
        assert "as root" in complaint(through=AS_NOBODY)
        token_file.write_text("")
        assert f"{token_file}: holds no token" in complaint()
        token_file.write_text(secrets.token_hex(16))
        service.process.send_signal(signal.SIGHUP)  # Only the command can read the file again.

        wait_until(lambda: any("last reload failed: A change of the cred" in line for line in service.notifications))
        assert service.listener() == old
        assert service.execute(token, "return 7", headers={"Authorization": f"Bearer {bearer}"}).data["result"] == 7
        assert service.stop() == 0
        assert "No supervisor answers" in complaint()


def test_stop_drains(fastly):
    with Supervised(fastly) as service:
        in_flight = begin_stalled_write(service, fastly, fastly.add_token())
        family = service.family()
        service.process.terminate()
        wait_until(lambda: "STOPPING=1" in service.notifications)
        wait_until(lambda: not any(each.status == "LISTEN" for each in service.listener().net_connections()))
        with pytest.raises(ConnectionRefusedError):
            service.connect()
        assert finish(*in_flight) == "shop"
        assert service.process.wait(90) == 0
        wait_until(lambda: all(map(is_gone, family)))


def test_a_second_supervisor_is_refused_and_children_die_with_the_first(fastly):
    with Supervised(fastly) as service:
        second = Supervised(fastly)
        second.environment["RUNTIME_DIRECTORY"] = str(service.runtime)
        code, said = second.refusal()
        assert (code, "Another supervisor" in said) == (78, True)

        family = service.family()
        service.listener().suspend()  # So that only the kernel can end it.
        service.process.kill()
        wait_until(lambda: all(map(is_gone, family)))


def test_as_pid_1_it_reaps_orphans_and_obeys_sigterm(fastly):
    with Supervised(fastly, through=["unshare", "--pid", "--kill-child", "--mount-proc"]) as service:
        (init,) = psutil.Process(service.pid).children()
        listener = service.listener()
        orphans = listener.children(recursive=True)
        assert orphans
        listener.kill()
        wait_until(lambda: not any(orphan.is_running() for orphan in orphans))  # A zombie counts as running.
        init.terminate()
        assert service.process.wait(90) == 0


def test_a_listener_of_another_version_refuses_to_serve():
    argv = [sys.executable, "-m", "fastlymcpd.cli.listen", "0.0.0-older", str(psutil.Process().pid), "0"]
    verdict = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert (verdict.returncode, "Restart the service" in verdict.stderr) == (1, True)
