"""Reloads, restarts and crashes, under systemd and under load."""

import json
import secrets

import pytest

from tests.system.guest import wait_for
from tests.system.service import CONFIG, LIST_SERVICES, PORT, UNIT, URL

SOCKET_UNIT = "fastlymcpd.socket"
CURL_COULD_NOT_CONNECT = 7
TOKEN_FILE = "/etc/fastlymcpd/credentials/deployment-token"


def wait_until_tidy(service):
    """One of each parent, a full pool, and no cgroup but theirs."""

    def tidy():
        processes = service.processes()
        roles = sorted(process.role for process in processes)
        needed = {process.cgroup for process in processes}
        needed |= {cgroup.rpartition("/")[0] for cgroup in needed}
        # systemd keeps .control, where ExecReload= ran.
        cgroups = service.cgroups() - {"/.control"}
        return roles == ["listener", "node", "node", "spawner", "supervisor"] and cgroups == needed

    wait_for(tidy, "stray processes and cgroups to go")
    assert service.show("SubState") == "running"


def test_reload_under_load_applies_the_config_and_loses_no_request(service):
    supervisor, listener = service.pid("supervisor"), service.pid("listener")
    origin = ("-H", "Origin: https://app.example.com")
    assert service.status_of(f"http://127.0.0.1:{PORT}/healthz", *origin) == 403
    with service.load() as outcome:
        service.configure(http={"allow_origins": ["https://app.example.com"]})
        service.systemctl("reload")
        wait_for(lambda: listener not in [each.pid for each in service.processes()], "the old listener to drain")
    assert outcome["failures"] == []
    assert service.status_of(f"http://127.0.0.1:{PORT}/healthz", *origin) == 200
    assert service.pid("supervisor") == supervisor
    wait_until_tidy(service)
    service.configure()  # The extra origin is not worth a restart.


def test_a_reload_that_cannot_be_applied_fails_says_why_and_leaves_the_listener(service, guest):
    def complaint():
        since = service.since_now()
        assert service.systemctl("reload", check=False).returncode != 0
        return service.log(since)

    listener = service.pid("listener")
    guest.write(CONFIG, "[http]\nprot = 1\n")
    assert f"{CONFIG}: http.prot" in complaint()
    service.configure(http={"port": PORT + 1}, supervisor={"blocked_addresses": []})
    assert "http.port and supervisor.blocked_addresses needs a restart" in complaint()
    service.configure()
    guest.write(TOKEN_FILE, secrets.token_hex(16), 0o600)
    try:
        assert f"{TOKEN_FILE} needs a restart" in complaint()
    finally:
        guest.run("rm", TOKEN_FILE)
    assert "the last reload failed" in service.show("StatusText")
    assert (service.show("SubState"), service.pid("listener")) == ("running", listener)
    assert service.execute(LIST_SERVICES)["result"]


@pytest.mark.parametrize(
    ("role", "signal"), [("spawner", "KILL"), ("listener", "KILL"), ("listener", "STOP"), ("supervisor", "KILL")]
)
def test_a_crash_or_a_hang_under_load_ends_in_a_tidy_serving_daemon(service, guest, role, signal):
    victim, restarts = service.pid(role), int(service.show("NRestarts"))
    with service.load():
        guest.run("kill", f"-{signal}", victim)
        wait_for(lambda: not guest.succeeds("test", "-e", f"/proc/{victim}"), f"the {role} to go")
        wait_for(lambda: service.status_of(f"http://127.0.0.1:{PORT}/readyz") == 200, "a serving daemon")
    wait_until_tidy(service)
    assert int(service.show("NRestarts")) == restarts + (role == "supervisor")
    assert "flags owner" in guest.output("nft", "list", "table", "inet", "fastlymcpd")


@pytest.mark.every_debian
def test_with_the_socket_unit_a_restart_loses_no_request_and_a_stop_or_a_bad_config_stays_down(stopped, guest):
    service = stopped

    def assert_down(state):
        wait_for(lambda: not guest.succeeds("systemctl", "is-active", SOCKET_UNIT), "the socket unit to stop")
        assert guest.run("curl", "-s", "-m", "60", URL, check=False).returncode == CURL_COULD_NOT_CONNECT
        assert service.show("ActiveState") == state

    guest.run("systemctl", "enable", SOCKET_UNIT)
    try:
        service.systemctl("start")
        supervisor = service.pid("supervisor")
        with service.load() as outcome:
            service.systemctl("restart")
        assert outcome["failures"] == []
        assert service.pid("supervisor") != supervisor
        wait_until_tidy(service)

        # A caller that keeps knocking has a connection waiting at the moment when the service ends.
        knock = f"while :; do curl -s -m 5 {URL}; sleep 0.2; done"
        guest.run("systemd-run", "--unit=knock", "--collect", "sh", "-c", knock)
        service.systemctl("stop")
        assert_down("inactive")

        guest.write(CONFIG, "[http]\nprot = 1\n")
        since = service.since_now()
        assert service.systemctl("start", check=False).returncode != 0
        assert_down("failed")
        assert service.log(since).count("http.prot") == 1
    finally:
        guest.run("systemctl", "stop", "knock", check=False)
        guest.run("systemctl", "disable", SOCKET_UNIT)
        service.systemctl("stop")


def test_the_watchdog_restarts_a_hung_supervisor(stopped, guest):
    service = stopped
    service.set_drop_in("WatchdogSec=20\nTimeoutAbortSec=1\n")
    service.systemctl("start")
    since, hung = service.since_now(), service.pid("supervisor")
    fed = {service.show("WatchdogTimestampMonotonic")}
    wait_for(lambda: fed.add(service.show("WatchdogTimestampMonotonic")) or len(fed) > 2, "the watchdog to be fed")
    guest.run("kill", "-STOP", hung)
    wait_for(lambda: service.show("NRestarts") == "1" and service.show("SubState") == "running", "the restart")
    assert "Failed with result 'watchdog'" in service.log(since)
    wait_until_tidy(service)


def test_a_credential_a_unix_socket_and_an_audit_file_work_under_the_unit(stopped, guest):
    service = stopped
    bearer, path, audit_file = secrets.token_hex(16), "/run/fastlymcpd/mcp.sock", "/var/log/fastlymcpd/audit.jsonl"
    over_socket = ("--unix-socket", path, "-H", "Host: localhost")
    guest.write(TOKEN_FILE, bearer + "\n", 0o600)
    service.configure(http={"socket": path}, audit={"sink": "both", "file": audit_file, "file_mode": "0640"})
    try:
        service.systemctl("restart")
        service.systemctl("reload")
    finally:
        guest.run("rm", TOKEN_FILE)

    assert service.status_of(URL, *over_socket, user="nobody") == 0
    assert service.status_of(URL, *over_socket, "-H", f"Fastly-Key: {service.token}", user="fastlymcpd") == 401
    assert service.execute(LIST_SERVICES, *over_socket, "-H", f"Authorization: Bearer {bearer}")["result"]
    wait_for(lambda: '"execution"' in guest.read(audit_file), "the audit file")
    assert [json.loads(line)["event"] for line in guest.read(audit_file).splitlines()].count("startup") >= 2
    last = json.loads(guest.read(audit_file).splitlines()[-1])
    same = (f"FASTLYMCPD_INSTANCE={last['instance']}", f"FASTLYMCPD_SEQ={last['seq']}")
    (entry,) = wait_for(lambda: service.journal(*same), "the same record in the journal")
    assert json.loads(entry["FASTLYMCPD_JSON"]) == last
    shipper = ("setpriv", "--reuid=nobody", "--regid=fastlymcpd-audit", "--clear-groups")
    assert guest.succeeds(*shipper, "cat", audit_file)
    assert not guest.succeeds("cat", audit_file, user="nobody")

    credential = f"/run/credentials/{UNIT}/deployment-token"
    assert guest.read(credential).strip() == bearer
    assert not guest.succeeds("cat", credential, user="fastlymcpd")
    wait_until_tidy(service)
    for process in service.processes():
        assert bearer not in guest.output("cat", f"/proc/{process.pid}/environ", f"/proc/{process.pid}/cmdline")


def test_it_runs_on_debians_own_node(stopped, guest):
    service = stopped
    if not guest.succeeds("test", "-x", "/usr/bin/node"):
        pytest.skip("Debian 12's nodejs is too old")
    service.configure(sandbox={"node": "/usr/bin/node"})
    service.systemctl("restart")
    assert service.execute(LIST_SERVICES)["result"]
    startup = json.loads(service.journal("FASTLYMCPD_EVENT=startup")[-1]["FASTLYMCPD_JSON"])
    assert f"v{startup['executionRuntimeVersion']}" == guest.output("/usr/bin/node", "--version")
    assert [layer for layer, on in startup["layers"].items() if not on] == ["yama"]
