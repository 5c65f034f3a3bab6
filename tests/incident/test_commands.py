"""The commands with no service, with bad input, and with a host that is in a bad way."""

import errno
import json
import os
import pwd
import time

import pytest

from fastlymcpd.app import incident
from fastlymcpd.config.base import UsageError
from fastlymcpd.incident import operator as operator_module
from fastlymcpd.incident.control import Act, Control
from fastlymcpd.incident.controls import KEEP_LIFTED_SECONDS, Controls
from tests.support.grants import grant, named_keys

SERVICE = "7dYNfJNCcFFJanZFsFMHOA"


def in_force(operator):
    """As a server that starts now finds them."""
    return [control.subject for control in Controls(operator.state).active()]


def test_each_lift_ends_only_what_it_names(operator):
    for command in (("freeze",), ("freeze", "--service", SERVICE), ("block", "key:ci", "group:cdn")):
        assert operator.run(*command).status == 0
    done = operator.run("unfreeze", "--service", SERVICE)
    assert (done.status, "Still in force: freeze of all writes" in done.out) == (0, True)
    assert operator.run("unblock", "key:ci").status == 0
    assert in_force(operator) == ["freeze of all writes", "block of group:cdn"]
    assert operator.run("unfreeze").status == 0
    for command in (("unfreeze",), ("unblock", "key:ci")):
        done = operator.run(*command)
        assert (done.status, "Nothing was lifted" in done.log) == (1, True)
    assert "In force: block of group:cdn, set by olga" in operator.run("ps").out


def test_a_lift_of_several_fails_for_the_one_that_was_not_set(operator):
    operator.run("block", "key:ci", "ann@example.com")
    operator.run("freeze", "--service", SERVICE)
    for *command, missed in (
        ("unblock", "key:ci", "key:cj"),
        ("unfreeze", "--service", SERVICE, "--service", "a" * 22),
    ):
        done = operator.run(*command, missed)
        assert (done.status, f"of {missed}." in done.log) == (1, True)
    assert in_force(operator) == ["block of ann@example.com"]


def test_a_block_of_a_key_that_the_config_lacks_is_set_with_a_warning(operator):
    operator.config.write_text(operator.config.read_text() + named_keys(ci="k") + grant(keys=["ci"], token_file="/t"))
    done = operator.run("block", "key:ci", "key:cj", "ann")
    warned = [line.split()[0] for line in done.log.splitlines() if "identity.keys" in line]
    assert (done.status, warned, len(in_force(operator))) == (0, ["key:cj"], 3)


@pytest.mark.parametrize("config", [b"[policy\n", b"policy.read_only = 'perhaps'", b"\xff\xfe["])
def test_with_a_broken_config_it_binds_this_host_and_says_that_others_were_not_told(operator, config, monkeypatch):
    monkeypatch.setattr("fastlymcpd.app.command_audit.SOCKET_PATH", operator.state / "no journal")
    operator.config.write_bytes(config)
    done = operator.run("freeze", "--reason", "INC-7")
    assert (done.status, in_force(operator)) == (3, ["freeze of all writes"])
    assert "Other replicas were not told. The config can't be read" in done.log
    assert json.loads(done.err)["reason"] == "INC-7"
    assert (operator.run("unfreeze").status, in_force(operator)) == (3, [])


def test_an_audit_file_that_cannot_be_opened_does_not_stop_a_freeze(operator, monkeypatch):
    monkeypatch.setattr("fastlymcpd.app.command_audit.SOCKET_PATH", operator.state / "no journal")
    operator.audit.mkdir()
    done = operator.run("freeze")
    assert (done.status, json.loads(done.err)["action"], len(in_force(operator))) == (0, "freeze", 1)


def test_a_freeze_that_cannot_be_kept_says_that_it_is_not_in_force(operator, monkeypatch):
    def disk_is_full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("fastlymcpd.incident.controls.write_atomically", disk_is_full)
    done = operator.run("freeze")
    assert (done.status, done.out, "NOT in force" in done.log, "systemctl stop" in done.log) == (1, "", True, True)


def test_it_warns_when_no_server_has_used_the_state_directory(operator):
    assert "No HTTP server has used" in operator.run("freeze").log
    (operator.state / "listeners").mkdir()
    assert operator.run("freeze").log == ""


def test_without_sudo_it_refuses_rather_than_freeze_the_users_own_directory(operator, monkeypatch, tmp_path):
    monkeypatch.delenv("STATE_DIRECTORY")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(incident, "SERVICE_STATE_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    done = operator.run("freeze")
    assert (done.status, done.log.startswith("Run this as root")) == (1, True)


@pytest.mark.parametrize(
    "command",
    [
        ("freeze", "--service", "shop"),
        ("freeze", "--service", ""),
        ("freeze", "--reason", "x" * 1001),
        ("block", ""),
        ("block", "usr:ann"),
        ("block", "user:"),
        ("block", "user: ann"),
        ("block", "a\nb"),
    ],
    ids=lambda command: ascii(command)[:40],
)
def test_a_mistake_is_refused_and_sets_nothing(operator, command):
    with pytest.raises(SystemExit, match="2"):
        operator.run(*command)
    assert in_force(operator) == []


def test_cancel_needs_ids_or_all(operator):
    for arguments in ((), ("chg_1", "--all")):
        with pytest.raises(UsageError):
            operator.run("cancel", *arguments)


def test_a_reason_stays_one_line_of_text(operator):
    out = operator.run("freeze", "--reason", "a\nREADY=1\x1b[2J \udcff é").out
    assert (out.count("\n"), out.strip().isprintable(), "é" in out) == (1, True, True)
    assert len(in_force(operator)) == 1


@pytest.mark.parametrize("content", [b"", b"{", b'{"kind": "block"}'])
def test_a_damaged_record_counts_as_a_freeze_until_it_is_lifted(operator, content):
    operator.run("block", "key:ci")
    (record,) = (operator.state / "controls").iterdir()
    record.write_bytes(content)
    for store in operator.state.glob("changes.db*"):
        store.unlink()
    assert (in_force(operator), "is damaged" in operator.run("ps").out) == (["freeze of all writes"], True)
    assert (operator.run("unfreeze").status, in_force(operator)) == (0, [])


def test_the_store_brings_back_files_that_were_removed(operator):
    operator.run("freeze")
    (record,) = (operator.state / "controls").iterdir()
    record.unlink()
    operator.run("block", "key:ci")
    assert in_force(operator) == ["freeze of all writes", "block of key:ci"]


def test_the_files_of_an_old_lift_are_removed_and_those_of_an_old_freeze_are_not(operator):
    long_ago = Act(by="olga", at=time.time() - KEEP_LIFTED_SECONDS - 60)
    kept, ended = (Control(kind="freeze", made=long_ago) for _ in range(2))
    Controls(operator.state).save([kept, ended, ended.model_copy(update={"lifted": long_ago})])
    operator.run("unblock", "key:ci")
    assert [path.name for path in (operator.state / "controls").iterdir()] == [kept.name]


def test_the_operator_is_the_login_behind_sudo(monkeypatch):
    nobody = pwd.getpwnam("nobody")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    for login_uid, variables, name in (
        (nobody.pw_uid, {"SUDO_USER": "forged"}, "nobody"),
        (2**32 - 1, {"SUDO_USER": "ann"}, "ann"),
        (2**32 - 1, {}, "root"),
    ):
        monkeypatch.setattr(operator_module.Path, "read_text", lambda _, uid=login_uid: str(uid))
        assert operator_module.operator_name(variables) == name
