"""What the supervisor refuses, and what is left of root once it serves."""

import json
import os
import secrets
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import Layer
from fastlymcpd.linux import proc
from fastlymcpd.supervisor.root import firewall, privileges
from tests.support.denying import denying
from tests.support.knock import knock
from tests.support.server import rpc
from tests.support.supervised import AS_NOBODY, NOBODY, Supervised
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

STAND_IN = "127.0.0.77"
NETLINK_NETFILTER = "12"


def holds_netfilter_socket(pid):
    rows = [line.split() for line in Path(f"/proc/{pid}/net/netlink").read_text().splitlines()[1:]]
    sockets = {f"socket:[{row[-1]}]" for row in rows if row[1] == NETLINK_NETFILTER}
    return any(os.path.realpath(fd).endswith(tuple(sockets)) for fd in Path(f"/proc/{pid}/fd").iterdir())


def test_nothing_of_root_is_left(fastly):
    token, bearer = fastly.add_token(), secrets.token_hex(16)
    service = Supervised(
        fastly,
        config=f'blocked_addresses = ["{STAND_IN}"]',
        env={"UNRELATED": "1", "NO_PROXY": "example.com"},
        through=["setpriv", "--groups=4", "--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace"],
    )
    (service.directory / "deployment-token").write_text(bearer)
    (service.directory / "deployment-token").chmod(0o400)
    service.environment["CREDENTIALS_DIRECTORY"] = str(service.directory)
    assert knock(NOBODY.pw_uid, STAND_IN, 80) == ["tcp", "udp"]
    with service:
        listener = service.listener()
        wait_until(lambda: any("1 ready" in line for line in service.notifications))
        everyone = [psutil.Process(service.pid), *service.family()]
        assert len(everyone) == 4
        for process in everyone:
            status = proc.status(process.pid)
            assert set(status["Uid"].split()) == {str(NOBODY.pw_uid)}
            assert set(status["Gid"].split()) == {str(NOBODY.pw_gid)}
            assert (status["Groups"], status["NoNewPrivs"]) == ("", "1")
            assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}
            assert bearer not in str((process.cmdline(), process.environ()))
            assert holds_netfilter_socket(process.pid) == (process.pid == service.pid)
        for pid in (service.pid, listener.pid):
            assert Path(f"/proc/{pid}/environ").stat().st_uid == 0, "it is dumpable"
        assert "NO_PROXY" in listener.environ()
        assert listener.environ()["STATE_DIRECTORY"] == str(service.state)
        assert not {"UNRELATED", "NOTIFY_SOCKET", "CREDENTIALS_DIRECTORY"} & set(listener.environ())
        assert "aiohttp" in Path(f"/proc/{listener.pid}/maps").read_text()
        assert "aiohttp" not in Path(f"/proc/{service.pid}/maps").read_text()

        assert service.post(token, rpc("ping")).status == 401
        assert service.execute(token, "return 7", headers={"Authorization": f"Bearer {bearer}"}).data["result"] == 7
        assert knock(NOBODY.pw_uid, STAND_IN, 80) == []
        assert service.wait_for("startup")[0]["layers"]["nftables"]
    assert not firewall.read_back(NOBODY.pw_uid).on


def test_the_proof_fails_where_there_was_no_drop():
    with pytest.raises(ConfigError, match="Uid is still"):
        privileges.verify_drop(privileges.User(os.getuid() + 1, os.getgid()), was_root=True)


def test_the_proof_fails_where_root_can_be_regained_whatever_proc_says(monkeypatch):
    dropped = {"Uid": "7 7 7 7", "Gid": "7 7 7 7", "NoNewPrivs": "1"}
    capabilities = dict.fromkeys(("CapInh", "CapPrm", "CapEff", "CapAmb"), "0")
    monkeypatch.setattr(proc, "status", lambda _: dropped | capabilities)
    with pytest.raises(ConfigError, match="root could be regained"):
        privileges.verify_drop(privileges.User(7, 7), was_root=False)


@pytest.mark.parametrize("name", ["FASTLY_API_TOKEN", "FASTLY_MCP_HTTP_AUTH_TOKEN", "--http-auth-token"])
def test_a_credential_in_a_flag_or_a_variable_is_refused(fastly, name):
    secret = secrets.token_hex(16)
    service = Supervised(fastly, name, secret) if name.startswith("-") else Supervised(fastly, env={name: secret})
    code, said = service.refusal()
    assert (code, name in said, secret in said) == (78, True, False)


def test_a_config_that_the_service_user_can_write_is_refused(fastly):
    service = Supervised(fastly)
    os.chown(service.config_path, NOBODY.pw_uid, 0)
    code, said = service.refusal()
    assert (code, f"chown -h root {service.config_path}" in said) == (78, True)


@pytest.mark.parametrize(("user", "complaint"), [("root", "uid or gid is 0"), ("no-such-user", "useradd")])
def test_the_service_user_exists_and_is_not_root(fastly, user, complaint):
    service = Supervised(fastly)
    service.config_path.write_text(f'supervisor.user = "{user}"')
    code, said = service.refusal()
    assert (code, complaint in said) == (78, True)


def test_root_that_cannot_be_dropped_serves_nothing(fastly):
    code, said = Supervised(fastly, through=["setpriv", "--bounding-set=-setuid"]).refusal()
    assert (code, "CAP_SETUID" in said, "listening" in said) == (78, True, False)


# Starts the command with a /proc like gVisor's, as far as the supervisor can tell. Its listener sees the real one.
WITHOUT_STATUS_LINES = """if True:
    import runpy, sys
    from fastlymcpd.linux import proc
    status = proc.status
    proc.status = lambda pid: {k: v for k, v in status(pid).items() if k not in ("NoNewPrivs", "CapAmb")}
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
"""


def test_it_starts_under_gvisors_limits_and_with_setrlimit_denied(fastly):
    through = [*denying("securebits", "KILL_PROCESS", "setrlimit"), sys.executable, "-c", WITHOUT_STATUS_LINES]
    with Supervised(fastly, config='[hardening]\nrequire = ["seccomp", "no_capabilities"]', through=through) as service:
        assert service.execute(fastly.add_token(), "return 7").data["result"] == 7
        for warning in ("securebits can't be set", "core dumps can't be set", "prlimit is off"):
            assert warning in service.stderr
        status = proc.status(service.pid)
        assert (set(status["Uid"].split()), status["NoNewPrivs"]) == ({str(NOBODY.pw_uid)}, "1")
        assert {int(value, 16) for name, value in status.items() if name.startswith("Cap")} == {0}


def test_without_its_line_in_proc_no_new_privs_is_still_proved(fastly):
    through = [*denying("no_new_privs has no effect"), sys.executable, "-c", WITHOUT_STATUS_LINES]
    code, said = Supervised(fastly, through=through).refusal()
    assert (code, "NoNewPrivs is still 0" in said) == (78, True)


def test_securebits_that_are_locked_the_wrong_way_stop_the_start(fastly):
    code, said = Supervised(
        fastly, through=["setpriv", "--securebits=+no_setuid_fixup,+no_setuid_fixup_locked"]
    ).refusal()
    assert (code, "Root can't be dropped" in said) == (78, True)


def test_where_the_kernel_has_securebits_they_are_set(fastly):
    program = "from fastlymcpd.supervisor.root import privileges as p; p.drop(p.User(7, 7)); print(p._securebits())"
    assert int(subprocess.check_output([sys.executable, "-c", program])) == 0b10_1011


def test_a_busy_port_is_worth_another_try(fastly):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        code, said = Supervised(fastly, port=holder.getsockname()[1]).refusal()
    assert (code, "already in use" in said) == (75, True)


def test_a_required_layer_that_is_off_stops_the_start(fastly):
    without_net_admin = ["setpriv", "--bounding-set=-net_admin"]
    service = Supervised(fastly, config='[hardening]\nrequire = ["nftables"]', through=without_net_admin)
    code, said = service.refusal()
    assert (code, "CAP_NET_ADMIN" in said, "READY=1" in service.notifications) == (78, True, False)


def test_an_ordinary_user_gets_a_service_with_warnings(fastly):
    with Supervised(fastly, through=AS_NOBODY) as service:
        assert service.execute(fastly.add_token(), "return 7").data["result"] == 7
        assert "only SIGHUP reloads" in service.stderr
        assert "CAP_NET_ADMIN" in service.stderr
        layers = service.wait_for("startup")[0]["layers"]
        assert (layers["nftables"], layers["cgroup"], layers["no_capabilities"]) == (False, False, True)


def test_doctor_joins_the_trial_the_host_and_the_service(fastly):
    def doctor(through=()):
        origins = ["--api-url", fastly.url, "--realtime-url", fastly.url]
        verdict = service.command("doctor", "--json", "--config", service.config_path, *origins, through=through)
        return verdict.returncode, {each["layer"]: each for each in json.loads(verdict.stdout)["protections"]}

    with Supervised(fastly, config='[hardening]\nrequire = ["nftables"]') as service:
        for through in ((), AS_NOBODY):
            code, layers = doctor(through)
            assert (code, set(layers)) == (0, set(Layer))
            assert (layers["nftables"]["on"], layers["nftables"]["required"]) == (True, True)
            assert "trial child" in layers["vm_context"]["reason"]
            assert all(each["on"] or each["fix"] for each in layers.values())
        assert len(service.records("startup")) == 1
        service.process.kill()  # Leaves its record behind.
        service.process.wait()
        code, layers = doctor()
        assert (code, layers["nftables"]["on"]) == (1, False)
        assert "not running" in layers["nftables"]["reason"]
