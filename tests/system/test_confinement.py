"""Each of the host's protections, off and on."""

import json

import pytest

from fastlymcpd.config.hardening import Layer
from tests.system.guest import wait_for
from tests.system.service import BLOCKED_STAND_IN, CGROUP, INSIDE, LIST_SERVICES, tool_json

USER = "fastlymcpd"
CORES = "/var/log/fastlymcpd/cores"  # Where the unit lets the service write.
BOTH = ["tcp", "udp"]


@pytest.fixture
def sysctl(guest):
    original = {}

    def change(name, value):
        original.setdefault(name, guest.output("sysctl", "-n", name))
        guest.run("sysctl", f"{name}={value}")

    yield change
    for name, value in original.items():
        guest.run("sysctl", f"{name}={value}")


@pytest.fixture
def bystander(guest):
    """Starts an ordinary process of the service user, and returns its pid."""

    def start(*properties):
        options = ["--unit=bystander", "--collect", f"--uid={USER}", *(f"--property={each}" for each in properties)]
        guest.run("systemd-run", "--service-type=exec", *options, "sleep", "infinity")
        return int(guest.output("systemctl", "show", "--value", "--property=MainPID", "bystander"))

    yield start
    guest.run("systemctl", "stop", "bystander", check=False)


def ready_children(service):
    wait_for(lambda: "0 running, 0 waiting, 2 ready" in service.show("StatusText"), "a full pool")
    return service.processes("node")


def test_every_process_is_the_service_users_with_no_capability(service, guest):
    children = ready_children(service)
    processes = service.processes()
    assert sorted(process.role for process in processes) == ["listener", "node", "node", "spawner", "supervisor"]
    uid, gid = guest.output("id", "-u", USER), guest.group(USER)
    for process in processes:
        lines = guest.read(f"/proc/{process.pid}/status").splitlines()
        status = {name: value.split() for name, _, value in (line.partition(":") for line in lines)}
        assert (status["Uid"], status["Gid"], status["Groups"]) == ([uid] * 4, [gid] * 4, []), process
        assert {values[0] for name, values in status.items() if name.startswith("Cap")} == {"0" * 16}, process
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"]), process
    assert len({child.cgroup for child in children}) == 2
    for child in children:
        assert guest.read(f"{CGROUP}{child.cgroup}/memory.max").strip() == str(256 * 1024 * 1024)
    assert not guest.succeeds("test", "-w", f"{CGROUP}/cgroup.procs", user=USER)


@pytest.mark.parametrize(("scope", "ordinarily_open"), [(0, ["environ", "mem", "ptrace"]), (1, ["environ"])])
def test_the_service_user_cannot_look_into_the_daemon(service, guest, sysctl, bystander, scope, ordinarily_open):
    def ways_into(pid):
        return json.loads(guest.output("python3", f"{INSIDE}/peek.py", pid, user=USER))

    sysctl("kernel.yama.ptrace_scope", scope)
    assert ways_into(bystander()) == ordinarily_open
    for role in ("supervisor", "listener", "spawner"):
        assert ways_into(service.pid(role)) == [], role


def test_typescript_runs_under_every_layer(service):
    assert service.execute("async function main(): Promise<number> { return 1 as number; }")["result"] == 1


def test_a_memory_bomb_dies_in_its_own_cgroup_and_its_neighbour_finishes(service, guest):
    # The neighbour runs until the stand-in has a service that is made only after the bomb.
    waiting = """
        while (!(await serviceApi.listServices()).some((each) => each.name === 'after'))
            await new Promise((resolve) => setTimeout(resolve, 2000));
        return 'ok';
    """
    # Typed arrays are outside V8's heap, so only the kernel can stop this.
    bomb = "const kept = []; for (;;) kept.push(new Uint8Array(16 << 20).fill(1))"
    since, listener = service.since_now(), service.pid("listener")
    guest.run("systemd-run", "--unit=neighbour", "--collect", *service.curl(waiting, "-o", "/run/neighbour.json"))
    wait_for(lambda: "1 running" in service.show("StatusText"), "the neighbour")

    assert "memory" in service.execute(bomb)["error"]
    (record,) = service.journal(since, "FASTLYMCPD_EVENT=execution")
    assert record["FASTLYMCPD_OUTCOME"] == "oom"
    (kill,) = (line for line in guest.output("dmesg").splitlines()[-60:] if "oom-kill:" in line)
    assert "CONSTRAINT_MEMCG" in kill
    assert "oom_memcg=/system.slice/fastlymcpd.service/service/listener-" in kill

    service.execute("await serviceApi.createService({name: 'after'})")
    wait_for(lambda: not guest.succeeds("systemctl", "is-active", "neighbour"), "the neighbour's end")
    assert tool_json(guest.read("/run/neighbour.json"))["result"] == "ok"
    assert service.pid("listener") == listener


@pytest.mark.parametrize(
    ("pattern", "parents"),
    [(f"{CORES}/%p", ["spawner"]), (f"|/usr/bin/tee {CORES}/%p", ["spawner", "listener"])],
    ids=["file", "pipe"],
)
def test_nothing_dumps_core(service, guest, sysctl, bystander, pattern, parents):
    def crash(pid):
        guest.run("kill", "-ABRT", pid)
        wait_for(lambda: not guest.succeeds("test", "-e", f"/proc/{pid}"), "the crash")

    guest.run("rm", "-rf", CORES)
    guest.run("mkdir", "-m", "1777", CORES)
    # Some distributions dump even undumpable processes, for root to read.
    sysctl("kernel.core_pattern", pattern)
    sysctl("fs.suid_dumpable", 2)
    crash(ready_children(service)[0].pid)
    for role in parents:
        crash(service.pid(role))
    control = bystander("LimitCORE=infinity")
    crash(control)
    assert wait_for(lambda: guest.output("ls", CORES).split(), "the ordinary process's core") == [str(control)]
    assert service.execute(LIST_SERVICES)["result"]


def test_the_unit_sees_its_table_in_the_saved_ruleset_and_the_fix_keeps_the_hosts_firewall(service, guest):
    stock = guest.read("/etc/nftables.conf")
    try:
        guest.run("sh", "-c", "nft add table inet host && nft list ruleset > /etc/nftables.conf")
        wait_for(lambda: "/etc/nftables.conf can't be loaded" in service.show("StatusText"), "the warning")
        guest.run("sh", "-c", service.log().rpartition("Remove the copy: ")[2].splitlines()[0])
        guest.run("systemctl", "restart", "nftables")
        assert {"table inet host", "table inet fastlymcpd"} == set(guest.output("nft", "list", "tables").splitlines())
    finally:
        guest.write("/etc/nftables.conf", stock)
        guest.run("systemctl", "stop", "nftables")
        guest.run("nft", "flush", "ruleset")


@pytest.mark.stops_service
def test_a_blocked_address_is_closed_to_the_service_user_while_the_service_runs(service, guest):
    def knock(user, port):
        uid = guest.output("id", "-u", user)
        return json.loads(guest.output("python3", "/opt/tests/support/knock.py", uid, BLOCKED_STAND_IN, port))

    assert (knock(USER, 80), knock("nobody", 80), knock(USER, 53)) == ([], BOTH, BOTH)
    table = guest.output("nft", "list", "table", "inet", "fastlymcpd")
    assert all(text in table for text in ("flags owner", "169.254.0.0/16", "168.63.129.16", "fd00:ec2::/32"))
    guest.run("nft", "flush", "ruleset")
    assert knock(USER, 80) == []

    service.systemctl("stop")
    assert guest.output("nft", "list", "tables") == ""
    assert knock(USER, 80) == BOTH
    assert (service.show("Result"), service.processes(), service.cgroups()) == ("success", [], set())


def test_doctor_and_hardening_require_follow_the_host(stopped, guest, sysctl):
    service = stopped

    service.configure(hardening={"require": [layer.value for layer in Layer]})
    sysctl("kernel.yama.ptrace_scope", 0)
    verdict = guest.run("fastlymcpd", "doctor", check=False)
    assert (verdict.returncode, "Fix: Put kernel.yama.ptrace_scope = 1" in verdict.stdout) == (1, True), verdict
    assert verdict.stdout.endswith("but off: cgroup, yama, nftables\n")
    assert service.systemctl("start", check=False).returncode != 0
    assert (service.show("ActiveState"), service.show("ExecMainStatus")) == ("failed", "78")
    assert "hardening.require: yama is off" in service.log()

    sysctl("kernel.yama.ptrace_scope", 1)
    service.systemctl("start")
    protections = json.loads(guest.output("fastlymcpd", "doctor", "--json", user="nobody"))["protections"]
    assert [each["layer"] for each in protections if each["on"]] == list(Layer)
