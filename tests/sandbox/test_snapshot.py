"""The startup snapshot. The other sandbox tests also run with it, as `node26-snapshot`."""

import json
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import pytest_asyncio

from fastlymcpd.sandbox import node as node_module
from fastlymcpd.sandbox.node import RUNNER, find_node
from fastlymcpd.sandbox.snapshot import SnapshotError
from tests.support.nodes import PACKAGED, node_path
from tests.support.sandbox import open_sandbox, run
from tests.support.sigma import fires, process_event
from tests.support.snapshot import copy_node

pytestmark = pytest.mark.extended

CHILDREN = 4


def copy_installation(directory, patch):
    """A Node and a runner that a test may change."""
    shutil.copytree(RUNNER.parent, directory / "runner")
    patch.setattr(node_module, "RUNNER", directory / "runner/main.js")
    return copy_node(node_path("node26"), directory)


@pytest.fixture
async def installed(tmp_path, monkeypatch):
    node = await find_node(copy_installation(tmp_path, monkeypatch))
    node.snapshot.build()
    return node


@pytest_asyncio.fixture(scope="module")
async def probe_command(tmp_path_factory):
    """A child's command line, with a snapshot whose main.js prints the state of its process."""
    with pytest.MonkeyPatch.context() as patch:
        path = copy_installation(tmp_path_factory.mktemp("probe"), patch)
        shutil.copy(Path(__file__).with_name("programs") / "process_state.cjs", node_module.RUNNER)
        node = await find_node(path)
        node.snapshot.build()
        return node.snapshot.add_to(node.runner_command(128))


def state(command, *, add=(), drop=()):
    argv = [command[0], *add, *(each for each in command[1:] if not each.startswith(drop))]
    return json.loads(subprocess.run(argv, input=b"", env={"TZ": "Asia/Tokyo"}, stdout=subprocess.PIPE).stdout)


async def starts_from_snapshot(sandbox):
    child = await sandbox.pool.take()
    try:
        return any(each.startswith("--snapshot-blob") for each in psutil.Process(child.pid).cmdline())
    finally:
        child.close()


def distinct_values(command, *flags):
    states = [state(command, add=["--expose-internals", *flags], drop=("--perm", "--allow-")) for _ in range(CHILDREN)]
    assert all(each["fromSnapshot"] for each in states)
    return {name: len({each["random"][name] for each in states}) for name in states[0]["random"]}


def test_each_child_has_its_own_hash_seed_and_random_state(probe_command):
    assert distinct_values(probe_command) == dict.fromkeys(("math", "uuid", "bytes", "hashSeed"), CHILDREN)


def test_a_shared_seed_would_be_seen(probe_command):
    found = distinct_values(probe_command, "--no-rehash-snapshot", "--random-seed=1")
    assert (found["hashSeed"], found["math"]) == (1, 1)


async def test_each_snippet_gets_its_own_random_values():
    code = "return [Math.random(), crypto.randomUUID(), crypto.getRandomValues(new Uint32Array(4)).join()]"
    async with open_sandbox(node_path(PACKAGED)) as sandbox:
        assert await starts_from_snapshot(sandbox)
        drawn = [(await run(sandbox, code)).value for _ in range(CHILDREN)]
    assert [len(set(values)) for values in zip(*drawn, strict=True)] == [CHILDREN] * 3


def test_the_flags_restrict_a_child_as_they_do_without_a_snapshot(probe_command):
    plain, restored = state(probe_command, drop=("--snapshot",)), state(probe_command)
    assert (plain["fromSnapshot"], restored["fromSnapshot"]) == (False, True)
    assert restored["restrictions"] == plain["restrictions"]
    unrestricted = state(probe_command, drop=("--perm", "--allow-", "--dis", "--max-old"))["restrictions"]
    unchanged = {name for name, value in restored["restrictions"].items() if unrestricted[name] == value}
    assert unchanged == {"environment", "timeZone"}


async def test_the_sigma_rule_expects_such_a_child_and_no_child_of_it():
    rule = "proc_creation_lnx_fastlymcpd_unexpected_child"
    async with open_sandbox(node_path(PACKAGED)) as sandbox:
        with closing(await sandbox.pool.take()) as child:
            process = psutil.Process(child.pid)
            spawner, node = ((each.exe(), " ".join(each.cmdline())) for each in (process.parent(), process))
    assert "--snapshot-blob" in node[1]
    assert not fires(rule, process_event(*spawner, *node))
    assert fires(rule, process_event(*spawner, "/bin/sh", "sh"))
    assert fires(rule, process_event(*node, "/bin/sh", "sh"))


async def test_it_holds_no_path_of_its_build(installed, tmp_path):
    assert bytes(tmp_path) not in installed.snapshot.path.read_bytes()


def change_runner(node):
    with node_module.RUNNER.with_name("frames.js").open("a") as file:
        file.write("// a newer release\n")


def change_node(node):
    newer = Path(node.path).with_name("newer")
    newer.write_bytes(Path(node.path).read_bytes() + b"\0")
    newer.chmod(0o755)
    newer.replace(node.path)


def remove_snapshot(node):
    node.snapshot.path.unlink()


@pytest.mark.parametrize("upgrade", [change_runner, change_node, remove_snapshot])
async def test_after_an_upgrade_neither_a_running_nor_a_new_listener_uses_the_old_snapshot(installed, upgrade):
    async with open_sandbox(installed.path) as running:
        assert await starts_from_snapshot(running)
        upgrade(installed)
        async with open_sandbox(installed.path) as restarted:
            for sandbox in (running, restarted):
                assert not await starts_from_snapshot(sandbox)
                assert (await run(sandbox, "return 1")).value == 1


async def test_another_node_does_not_use_it(installed):
    async with open_sandbox(node_path("node24")) as sandbox:
        assert not await starts_from_snapshot(sandbox)


async def test_a_failed_build_says_why_and_leaves_no_file(tmp_path, monkeypatch):
    path = copy_installation(tmp_path, monkeypatch)
    node_module.RUNNER.write_text("not JavaScript")
    snapshot = (await find_node(path)).snapshot
    with pytest.raises(SnapshotError, match="SyntaxError"):
        snapshot.build()
    assert not snapshot.path.exists()
