"""The installed package in a guest, with the stand-in Fastly beside it."""

import io
import json
import tarfile
import tomllib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.system.guest import PATIENCE_SECONDS, wait_for

CHECKOUT = Path(__file__).parents[2]
UNIT = "fastlymcpd.service"
CONFIG = "/etc/fastlymcpd/config.toml"
DROP_INS = f"/etc/systemd/system/{UNIT}.d"
DROP_IN = f"{DROP_INS}/test.conf"
CGROUP = f"/sys/fs/cgroup/system.slice/{UNIT}"
PYTHON = "/usr/lib/fastlymcpd/runtime/bin/python3"
DEB = "/opt/fastlymcpd.deb"
INSIDE = "/opt/tests/system/inside"
PORT = 8231
URL = f"http://127.0.0.1:{PORT}/mcp"
STAND_IN_PORT = 8400
STAND_IN_URL = f"http://127.0.0.1:{STAND_IN_PORT}"
BLOCKED_STAND_IN = "127.0.0.77"
LIST_SERVICES = "return (await serviceApi.listServices()).length"

# The time limits are for an emulated CPU.
BASE_CONFIG = {
    "api": {"url": STAND_IN_URL, "realtime_url": STAND_IN_URL},
    "sandbox": {"timeout_seconds": 200, "memory_mb": 256, "ready_children": 2},
    "admission": {"wait_seconds": 200, "max_executions": 4, "max_per_token": 4, "max_per_customer": 4},
    "identity": {"lookup_seconds": 60},
    "changes": {"timeout_seconds": 60},
    "supervisor": {"blocked_addresses": [BLOCKED_STAND_IN], "start_seconds": 600},
}
SLOW_CPU = "[Service]\nTimeoutStartSec=660\nWatchdogSec=660\nEnvironment=FASTLYMCPD_SUPERVISOR_START_SECONDS=600\n"


@dataclass(frozen=True)
class Process:
    pid: int
    role: str
    cgroup: str


class Service:
    def __init__(self, guest):
        self.guest = guest
        self.stock_config = {}
        self.token = self.service_id = None

    def copy_tree(self, destination, *paths):
        """Copies files and directories of the checkout, by their paths in it."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            for path in paths:
                tar.add(CHECKOUT / path, path, filter=lambda entry: None if "__pycache__" in entry.name else entry)
        self.guest.run("tar", "-x", "--no-same-owner", "-C", destination, stdin=archive.getvalue())

    def install(self, deb):
        """Leaves the service as the package does: running, on its own config."""
        self.guest.write(DEB, deb.read_bytes())
        self.set_drop_in("")
        self.guest.run("apt-get", "install", "-y", DEB, timeout=3 * PATIENCE_SECONDS)

    def start_stand_in(self):
        """Starts it unless it runs. Call this again after a reboot, which its accounts survive."""
        guest, banner = self.guest, "/run/stand-in.json"
        if not guest.succeeds("systemctl", "is-active", "stand-in"):
            options = ["--unit=stand-in", "--working-directory=/opt", f"--property=StandardOutput=truncate:{banner}"]
            flags = ["--port", STAND_IN_PORT, "--state", "/opt/stand-in.state"]
            guest.run("systemd-run", *options, PYTHON, "-B", "-m", "tests.support.fastly", *flags)
        customer = json.loads(wait_for(lambda: guest.run("cat", banner, check=False).stdout, "the stand-in"))
        self.token, self.service_id = customer["customers"][0]["token"], customer["customers"][0]["services"][0]

    def config_text(self, **sections):
        return toml_text(self.stock_config, BASE_CONFIG, sections)

    def remember_stock_config(self):
        self.guest.run("cp", "--no-clobber", CONFIG, "/opt/stock.toml", check=False)
        self.stock_config = tomllib.loads(self.guest.read("/opt/stock.toml"))

    def configure(self, **sections):
        """Writes the package's config, under BASE_CONFIG, under `sections`. Applies nothing."""
        self.guest.write(CONFIG, self.config_text(**sections))

    def set_drop_in(self, directives):
        """[Service] directives."""
        self.guest.write(DROP_IN, SLOW_CPU + directives)
        self.guest.run("systemctl", "daemon-reload")

    def restore(self):
        """Undoes what a test did to the config and the drop-in. True if there was anything to undo."""
        drop_in_changed = self.guest.run("cat", DROP_IN, check=False).stdout != SLOW_CPU
        if drop_in_changed:
            self.set_drop_in("")
        config_changed = self.guest.read(CONFIG) != self.config_text()
        if config_changed:
            self.configure()
        return drop_in_changed or config_changed

    def systemctl(self, verb, check=True):
        result = self.guest.run("systemctl", verb, UNIT, check=False, timeout=3 * PATIENCE_SECONDS)
        assert not check or result.returncode == 0, f"systemctl {verb} failed:\n{self.log()[-6000:]}"
        return result

    def show(self, name):
        return self.guest.output("systemctl", "show", "--value", "--property", name, UNIT)

    def since_now(self):
        """An option for `log` and `journal`. Not a cursor, after which systemd 252 skips the first match."""
        self.guest.run("journalctl", "--sync")
        return "--since=@" + self.guest.output("date", "+%s.%6N")

    def log(self, since="-n200"):
        self.guest.run("journalctl", "--sync")
        return self.guest.output("journalctl", "-u", UNIT, "-o", "cat", since)

    def journal(self, *matches):
        self.guest.run("journalctl", "--sync")
        return [json.loads(line) for line in self.guest.output("journalctl", "-o", "json", *matches).splitlines()]

    def processes(self, role=None):
        """Every process of the service user or of the unit."""
        found = []
        for line in self.guest.output("ps", "-ewwo", "pid=,user:32=,cgroup:200=,args=").splitlines():
            pid, user, cgroup, command = line.split(maxsplit=3)
            if user == "fastlymcpd" or f"/{UNIT}" in cgroup:
                marks = {" supervise": "supervisor", "cli.listen": "listener", "spawner": "spawner", "node": "node"}
                name = next((name for mark, name in marks.items() if mark in command), command)
                found.append(Process(int(pid), name, cgroup.partition(UNIT)[2]))
        return [process for process in found if role in (None, process.role)]

    def pid(self, role):
        # Between its fork and its exec, a child looks like the spawner; but it is in a cgroup of its own.
        (process,) = (each for each in self.processes(role) if each.cgroup == "/service/daemon")
        return process.pid

    def cgroups(self):
        found = self.guest.run("find", CGROUP, "-mindepth", "1", "-type", "d", "-printf", "/%P\n", check=False)
        return set(found.stdout.split())

    def curl(self, code, *options):
        """The command that executes `code`."""
        return self._tool_command("execute", {"code": code}, *options)

    def _tool_command(self, tool, arguments, *options):
        call = {"name": tool, "arguments": arguments}
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
        return ["curl", "-sS", "--json", body, "-H", f"Fastly-Key: {self.token}", *options, URL]

    def execute(self, code, *options, user=None):
        """The tool's JSON."""
        return tool_json(self.guest.output(*self.curl(code, *options), user=user))

    def use(self, tool, **arguments):
        """Any tool's JSON."""
        return tool_json(self.guest.output(*self._tool_command(tool, arguments)))

    def status_of(self, url, *options, user=None):
        """The HTTP status of a GET, or 0 where nothing answers."""
        argv = ["curl", "-s", "-m", "60", "-o", "/dev/null", "-w", "%{http_code}", *options, url]
        return int(self.guest.run(*argv, user=user, check=False).stdout)

    @contextmanager
    def load(self):
        """Yields a dict that ends up with the counts and `failures`. The load outlasts the block."""
        guest, report, outcome = self.guest, "/run/load.json", {}

        def executed():
            return json.loads(guest.run("cat", report, check=False).stdout or "{}").get("executed", 0)

        guest.run("rm", "-f", report)
        options = ["--unit=load", "--collect", f"--property=TimeoutStopSec={PATIENCE_SECONDS}"]
        guest.run("systemd-run", *options, "python3", f"{INSIDE}/load.py", PORT, self.token, report)
        try:
            wait_for(lambda: executed() >= 1, "the load to begin")
            yield outcome
            so_far = executed()
            wait_for(lambda: executed() >= so_far + 3, "the load to go on")
        finally:
            guest.run("systemctl", "stop", "load")
        outcome.update(json.loads(guest.read(report)))


def toml_text(*layers):
    """Each layer has tables, whose values replace those of the layers before it."""
    lines = []
    for name in dict.fromkeys(name for layer in layers for name in layer):
        values = {key: value for layer in layers for key, value in layer.get(name, {}).items()}
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def newest_deb():
    return max(CHECKOUT.glob("dist/fastlymcpd_*.deb"), key=lambda path: path.stat().st_mtime, default=None)


def tool_json(answer):
    message = json.loads(answer)
    assert "result" in message, answer
    return json.loads(message["result"]["content"][0]["text"])
