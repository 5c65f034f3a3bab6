"""The service as `apt install` leaves it. The file's name makes it run first."""

import pytest

from tests.system.service import PORT, UNIT

pytestmark = pytest.mark.every_debian


def test_it_runs_on_loopback_with_no_credential_and_no_socket_unit(installed, guest):
    assert (installed.show("SubState"), installed.show("NRestarts")) == ("running", "0"), installed.log()
    assert guest.output("systemctl", "is-enabled", UNIT) == "enabled"
    assert not guest.succeeds("systemctl", "is-active", "fastlymcpd.socket")
    assert [line.split()[3] for line in guest.output("ss", "-Hltn").splitlines()] == [f"127.0.0.1:{PORT}"]
    assert installed.status_of(f"http://127.0.0.1:{PORT}/readyz") == 200
    assert installed.show("StatusText").startswith("Serving: 0 running")


def test_stock_debian_lacks_only_yama_and_the_log_names_the_fix(installed):
    assert installed.show("StatusText").endswith("; off: yama")
    warnings = [entry["MESSAGE"] for entry in installed.journal("-u", UNIT, "-p", "warning")]
    assert len(warnings) == 1, warnings
    assert "kernel.yama.ptrace_scope = 1" in warnings[0]


def test_this_systemd_accepts_the_units(installed, guest):
    verdict = guest.run("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", UNIT, "fastlymcpd.socket")
    assert verdict.stderr == ""
    guest.run("systemd-analyze", "security", "--threshold=30", UNIT)
