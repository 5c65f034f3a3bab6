"""What root loads and starts, seen from inside the real `fastlymcpd` command."""

import json
import pwd
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fastlymcpd.config.hardening import Layer
from tests.support.server import COMMAND
from tests.support.supervised import AS_NOBODY, NOBODY, REACHABLE, Supervised

# An addition to either list is more code that runs as root. Import it after the drop, unless root needs it.
OURS = {
    "fastlymcpd": "app cli config linux supervisor",
    "fastlymcpd.app": "options",
    "fastlymcpd.cli": "flags inline_credentials main streams supervise",
    "fastlymcpd.config": "api approval audit base changes credentials files hardening http identity inputs load"
    " mistakes output policy sandbox settings sources supervisor text tls",
    "fastlymcpd.linux": "cgroup hangup libc nftables prctl proc rlimit sockets systemd yama",
    "fastlymcpd.supervisor": "root",
    "fastlymcpd.supervisor.root": "cgroups firewall main ownership prepare privileges rotation runtime saved_ruleset"
    " source",
}
THIRD_PARTY = {
    *("prctl", "_prctl"),
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
}

SYS_PTRACE = 1 << 19
WITH_PTRACE = ("--inh-caps=+sys_ptrace", "--ambient-caps=+sys_ptrace")


class Watch:
    def __init__(self, directory):
        self._log = directory / "watched.jsonl"
        self.command = (sys.executable, str(Path(__file__).parents[1] / "support/watch_root.py"), str(self._log))

    def seen(self, kind, uid):
        lines = map(json.loads, self._log.read_text().splitlines())
        return [detail for who, what, detail in lines if (who, what) == (uid, kind)]

    def loaded_by_root(self):
        return {name for names in self.seen("modules", 0) for name in names}


def third_party(modules):
    packages = {name.partition(".")[0] for name in modules if not name.startswith("_sysconfigdata")}
    return packages - sys.stdlib_module_names - {"fastlymcpd"}


def test_root_loads_only_what_is_listed_and_the_rest_is_loaded_at_once(fastly, tmp_path):
    watch = Watch(tmp_path)
    with Supervised(fastly, through=["setpriv", *WITH_PTRACE, *watch.command]) as service:
        loaded = watch.loaded_by_root()
        listed = {f"{package}.{name}" for package, names in OURS.items() for name in names.split()}
        assert {name for name in loaded if name.startswith("fastlymcpd.")} - {"fastlymcpd.__main__"} == listed
        assert third_party(loaded) <= THIRD_PARTY
        assert not {"asyncio", "ssl", "http", "subprocess"} & loaded
        assert watch.seen("start", 0) == []

        (before_the_drop,) = watch.seen("status", 0)
        assert int(before_the_drop["CapInh"], 16) & SYS_PTRACE == 0, "withhold_ptrace had no effect"

        # An upgrade may replace the files from here on, so neither kind of reload, nor a stop, may import anything.
        at_ready = watch.seen("import", NOBODY.pw_uid)
        assert "fastlymcpd.supervisor.loop" in at_ready
        for config, status in (("", 0), ("hang_second = 5", 1), ("not toml", 1)):
            service.configure(config)
            assert service.command("reload").returncode == status
    assert watch.seen("import", NOBODY.pw_uid) == at_ready


def test_code_that_the_service_user_cannot_read_is_a_clear_error(fastly, tmp_path):
    package = Path(__file__).parents[2] / "fastlymcpd/supervisor"
    # The mount is in the command's own namespace. It replaces the directory with a copy that only root can enter.
    hide = 'cp -r "$1" "$2" && chmod 700 "$2" && mount --bind "$2" "$1" && shift 2 && exec "$@"'
    service = Supervised(fastly, through=["sh", "-c", hide, "sh", str(package), str(tmp_path / "copy")])
    code, said = service.refusal()
    assert (code, "where that user can read them" in said, "Traceback" in said) == (75, True, False)


TRACE_AN_UNDUMPABLE_CHILD = """
import ctypes, os, signal
from fastlymcpd.linux import prctl
PTRACE_SEIZE = 0x4206
prctl.set_dumpable(False)
if not (child := os.fork()):
    signal.pause()
print(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, child, None, None) == 0)
os.kill(child, signal.SIGKILL)
"""


@pytest.mark.parametrize(("step", "traced"), [("pass", True), ("privileges.withhold_ptrace()", False)])
def test_withhold_ptrace_keeps_the_next_program_from_tracing(fastly, step, traced):
    then_exec = "os.execv(sys.executable, [sys.executable, '-c', sys.argv[1]])"
    program = f"import os, sys; from fastlymcpd.supervisor.root import privileges; {step}; {then_exec}"
    argv = [*REACHABLE, *AS_NOBODY, *WITH_PTRACE, sys.executable, "-c", program, TRACE_AN_UNDUMPABLE_CHILD]
    assert subprocess.run(argv, capture_output=True, text=True, check=True).stdout == f"{traced}\n"


def doctor(fastly, directory, config, through=()):
    (directory / "config.toml").write_text(config)
    flags = ["--json", "--config", directory / "config.toml", "--api-url", fastly.url, "--realtime-url", fastly.url]
    argv = [*REACHABLE, "env", f"RUNTIME_DIRECTORY={directory}", *through, COMMAND, "doctor", *flags]
    return subprocess.run(argv, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("user", ["daemon", "no-such-user"])
def test_doctor_does_its_trial_as_the_service_user_or_else_as_nobody(fastly, tmp_path, user):
    exists = user == "daemon"
    watch = Watch(tmp_path)
    result = doctor(fastly, tmp_path, f'supervisor.user = "{user}"', watch.command)
    assert (result.returncode, "runs as nobody" in result.stderr) == (0, not exists), result.stderr
    layers = {each["layer"]: each["on"] for each in json.loads(result.stdout)["protections"]}
    assert (layers[Layer.VM_CONTEXT], layers[Layer.UNDUMPABLE]) == (True, True)

    node, spawner = watch.seen("start", pwd.getpwnam(user).pw_uid if exists else 65534)
    assert (Path(node[0]).name, spawner[-1]) == ("node", "fastlymcpd.sandbox.spawner")
    assert watch.seen("start", 0) == []
    # A pip install has no python-prctl.
    assert third_party(watch.loaded_by_root()) <= THIRD_PARTY - {"prctl", "_prctl"}
    assert not [name for name in watch.loaded_by_root() if name.startswith("fastlymcpd.sandbox")]


def test_doctor_reports_a_node_that_only_root_can_run(fastly, tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "node").symlink_to(shutil.which("node"))
    result = doctor(fastly, tmp_path, f'supervisor.user = "nobody"\nsandbox.node = "{tmp_path}/node"')
    assert (result.returncode, result.stdout) == (78, "")
    assert "can't be run" in result.stderr
    assert f"The trial ran as uid {NOBODY.pw_uid}" in result.stderr


def test_doctor_runs_no_trial_if_it_cannot_drop_root(fastly, tmp_path):
    watch = Watch(tmp_path)
    result = doctor(fastly, tmp_path, "", ["setpriv", "--bounding-set=-setuid", *watch.command])
    assert (result.returncode, "Run doctor as an ordinary user" in result.stderr) == (78, True)
    assert watch.seen("start", 0) == []
