"""The daemon's own rules, on the records that it wrote and the programs that it started."""

import os
import signal
import socket
import tempfile
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from fastlymcpd.audit.journal import JournalSink
from tests.support.fastly import Stall, StandIn
from tests.support.namespaces import private_network
from tests.support.server import Server, read_response, tool_call
from tests.support.sigma import fires, process_event
from tests.support.supervised import Supervised
from tests.support.tracing import Trace

pytestmark = pytest.mark.extended

CHILD_RULE = "proc_creation_lnx_fastlymcpd_unexpected_child"
AUDIT_RULES = ("fastlymcpd_probe", "fastlymcpd_sandbox_violation")


@pytest.fixture(scope="module")
def normal_life(tmp_path_factory):
    """The programs and the records of a start, some use, a reload and a stop."""
    pytest.importorskip("prctl")
    trace = Trace(tmp_path_factory.mktemp("trace"))
    with private_network(), StandIn() as fastly, Supervised(fastly, through=trace.prefix) as service:
        token = fastly.add_token()
        service.execute(token, "return await serviceApi.createService({name: 'probe; sandbox_violation'})")
        service.execute(token, "throw new Error('a mistake')")
        service.execute(token, "await serviceApi.createService({name: 'large', comment: 'x'.repeat(1e5)})")
        service.call(token, "search", query="purge")
        service.post(None, tool_call("search", query="purge"))
        assert service.command("reload").returncode == 0
        service.execute(token, "return 1")
        assert service.stop() == 0
        return [each for each in trace.programs(service.pid) if each.parent], service.records()


def event(parent, path, argv):
    """As a sensor reads it from /proc, where a script shows as its interpreter."""
    with Path(parent.path).open("rb") as file:
        interpreter = file.readline().decode().split() if file.read(2) == b"#!" else []
    image = os.path.realpath(interpreter[0] if interpreter else parent.path)
    return process_event(image, " ".join(interpreter + parent.argv), os.path.realpath(path), " ".join(argv))


def in_journal(record):
    """The fields that the journal's sink sends for it."""
    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(f"{directory}/socket")
        with closing(JournalSink(Path(directory, "socket"))) as sink:
            sink.write(record)
        data, fields = journal.recv(1 << 16), {}
    while data:
        name, data = data.split(b"\n", 1)
        end = 8 + int.from_bytes(data[:8], "little")
        fields[name.decode()], data = data[8:end].decode(), data[end + 1 :]
    return fields


def alerts(records):
    as_lines = [rule for record in records for rule in AUDIT_RULES if fires(rule, record)]
    assert as_lines == [rule for record in records for rule in AUDIT_RULES if fires(rule, in_journal(record))]
    return as_lines


def test_a_normal_life_is_silent(normal_life):
    programs, records = normal_life
    assert sum("fastlymcpd.cli.listen" in each.argv for each in programs) == 2
    assert any("fastlymcpd.resources.worker" in each.argv for each in programs)
    assert [each.argv for each in programs if fires(CHILD_RULE, event(each.parent, each.path, each.argv))] == []
    assert {"startup", "request_rejected", "mcp_request", "execution", "api_call"} <= {r["event"] for r in records}
    assert alerts(records) == []


@pytest.mark.parametrize(
    "argv",
    [
        ["/bin/sh", "-c", "id"],
        ["/usr/bin/node", "-e", "1"],
        ["/usr/bin/python3", "-c", "pass", "-m", "fastlymcpd.sandbox.spawner"],
        ["/usr/bin/journalctl"],
    ],
)
def test_another_child_of_any_of_its_real_processes_fires(normal_life, argv):
    programs, _ = normal_life
    parents = [programs[0].parent, *programs]
    assert "supervise" in parents[0].argv
    assert [each.argv for each in parents if not fires(CHILD_RULE, event(each, argv[0], argv))] == []


@pytest.mark.parametrize(
    ("parent", "child", "expected"),
    [
        ("/usr/lib/fastlymcpd/runtime/bin/python3 -I /usr/bin/fastlymcpd supervise", "/bin/sh", True),
        ("/usr/lib/fastlymcpd/runtime/bin/python3 -I /usr/bin/fastlymcpd", "/bin/sh", True),
        ("/usr/lib/fastlymcpd/runtime/bin/python3 -I /usr/bin/fastlymcpd audit --writes", "/usr/bin/journalctl", False),
        ("/usr/bin/sudo fastlymcpd doctor", "/usr/bin/fastlymcpd", False),
        ("/usr/bin/python3 deploy.py fastlymcpd", "/bin/sh", False),
        ("/usr/bin/node /srv/app/runner/main.js", "/bin/sh", False),
    ],
)
def test_only_the_daemon_counts_as_a_parent(parent, child, expected):
    assert fires(CHILD_RULE, process_event(parent.split()[0], parent, child, child)) is expected


@pytest.mark.parametrize(
    ("name", "is_node"), [("nodejs", True), ("node-22", True), ("node22", True), ("node-gyp", False), ("inode", False)]
)
def test_node_may_have_a_distributions_name(normal_life, name, is_node):
    programs, _ = normal_life
    runner = next(each for each in programs if each.argv[-1].endswith("main.js"))
    path = f"/opt/distribution/bin/{name}"
    argv = [path, *runner.argv[1:]]
    assert fires(CHILD_RULE, event(runner.parent, path, argv)) is not is_node
    assert fires(CHILD_RULE, process_event(path, " ".join(argv), "/bin/sh", "sh")) is is_node


def test_real_probe_and_violation_records_fire(fastly):
    token = fastly.add_token()
    with Server(fastly, config="[sandbox]\nready_children = 0\ntimeout_seconds = 80") as server:
        server.request("GET", "/fastly-mcp.mjs")
        server.request("GET", "/mcp?command=whoami")
        server.post(token, tool_call("fastly_cli", command="whoami"))
        server.wait_for("probe", count=3)

        # No snippet can trip the filter, so the child gets the signal that the kernel would send.
        stall = fastly.script(Stall(), "GET", "/service")
        with closing(server.begin(token, tool_call("execute", code="await serviceApi.listServices()"))) as connection:
            fastly.wait_for("GET", "/service")
            for process in psutil.Process(server.pid).children(recursive=True):
                if process.cmdline()[-1].endswith("main.js"):
                    process.send_signal(signal.SIGSYS)
            read_response(connection)
        stall.release()
        server.stop()
        assert alerts(server.records()) == ["fastlymcpd_probe"] * 3 + ["fastlymcpd_sandbox_violation"]
