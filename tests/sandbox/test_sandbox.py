"""The sandbox as a whole: what it reads back, its pool, and how it recovers."""

import asyncio
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.hardening import Layer
from fastlymcpd.linux import landlock, prctl
from fastlymcpd.sandbox import launcher, pool
from fastlymcpd.sandbox import sandbox as sandbox_module
from fastlymcpd.sandbox.child import LaunchError
from fastlymcpd.sandbox.jail import layers
from fastlymcpd.sandbox.jail.jail import Jail
from fastlymcpd.sandbox.node import Node, refuse_inspector
from fastlymcpd.sandbox.outcome import Outcome
from tests.support.sandbox import open_sandbox, run
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def undumpable():
    prctl.set_dumpable(False)
    yield
    prctl.set_dumpable(True)


def off(sandbox):
    return {protection.layer for protection in sandbox.protections if not protection.on}


def host_lacks():
    try:
        landlock.abi_version()
    except OSError:
        return {Layer.LANDLOCK}
    return set()


async def spawner_of(sandbox):
    child = await sandbox.pool.take()
    try:
        return psutil.Process(child.pid).parent()
    finally:
        child.close()
        await child.wait()


async def test_every_layer_that_needs_no_root_is_on(node):
    async with open_sandbox(node) as sandbox:
        assert {protection.layer for protection in sandbox.protections} == set(Layer) - {
            Layer.CGROUP,
            Layer.YAMA,
            Layer.NFTABLES,
        }
        assert off(sandbox) == host_lacks()


def unavailable(*_):
    raise OSError(38, "Function not implemented")


def without_flag(prefix):
    command = Node.runner_command
    return lambda *args: [flag for flag in command(*args) if not flag.startswith(prefix)]


@pytest.mark.parametrize(
    ("layer", "owner", "name", "replacement"),
    [
        (Layer.SECCOMP, layers, "compile_filter", unavailable),
        (Layer.LANDLOCK, landlock, "abi_version", unavailable),
        (Layer.OOM_SCORE_ADJ, sandbox_module.proc, "set_oom_score_adj", unavailable),
        (Layer.HEAP_CAP, Node, "runner_command", without_flag("--max-old")),
        (Layer.PERMISSION_MODEL, Node, "runner_command", without_flag(("--perm", "--experimental-perm", "--allow-"))),
    ],
)
async def test_a_missing_layer_is_read_back_as_off(monkeypatch, layer, owner, name, replacement):
    lacking = host_lacks()
    monkeypatch.setattr(owner, name, replacement)
    async with open_sandbox() as sandbox:
        assert off(sandbox) == {layer} | lacking
        assert all(protection.fix for protection in sandbox.protections if not protection.on)
        assert (await run(sandbox, "return 1")).value == 1


async def test_no_layer_is_off_for_want_of_the_line_that_gvisors_proc_lacks(monkeypatch):
    status = sandbox_module.proc.status
    monkeypatch.setattr(
        sandbox_module.proc, "status", lambda pid: {k: v for k, v in status(pid).items() if k != "NoNewPrivs"}
    )
    async with open_sandbox() as sandbox:
        assert off(sandbox) == host_lacks()


async def test_no_child_goes_without_a_layer_that_was_read_back_as_on(monkeypatch):
    async with open_sandbox() as sandbox:
        monkeypatch.setattr(sandbox_module.proc, "set_oom_score_adj", unavailable)
        with pytest.raises(LaunchError, match="oom_score_adj"):
            await sandbox.pool.take()


async def test_a_child_gets_no_huge_pages(sandbox):
    if "THP_enabled:\t1" not in Path("/proc/self/status").read_text():
        pytest.skip("this host gives no process transparent huge pages")
    child = await sandbox.pool.take()
    try:
        assert "THP_enabled:\t0" in Path(f"/proc/{child.pid}/status").read_text()
    finally:
        child.close()
        await child.wait()


async def test_seccomp_is_on_with_a_python_built_against_an_old_glibc(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    async with open_sandbox() as sandbox:
        assert Layer.SECCOMP not in off(sandbox)


async def test_a_dumpable_listener_is_reported():
    prctl.set_dumpable(True)
    async with open_sandbox() as sandbox:
        assert Layer.UNDUMPABLE in off(sandbox)


@pytest.mark.parametrize(
    ("code", "small", "large"),
    [
        ("const a = []; for (let i = 0; i < 250; i++) a.push(new Array(1e5).fill(1.5)); return 1", 256, 1024),
        ("return new ArrayBuffer(6e8).byteLength > 0", 256, 1024),
    ],
    ids=["heap cap", "prlimit"],
)
async def test_the_memory_setting_is_what_stops_a_snippet(node, code, small, large):
    for memory_mb, outcome in ((large, Outcome.OK), (small, Outcome.OOM)):
        async with open_sandbox(node, memory_mb=memory_mb) as sandbox:
            assert (await run(sandbox, code)).ending.outcome is outcome


async def test_the_pool_refills_and_never_reuses_a_child():
    async with open_sandbox(ready_children=2) as sandbox:
        await until(lambda: sandbox.pool.ready_children == 2)
        code = "const seen = globalThis.mark; globalThis.mark = 1; return seen ?? 'fresh'"
        runs = await asyncio.gather(*(run(sandbox, code) for _ in range(10)))
        assert {ran.value for ran in runs} == {"fresh"}
        assert len({ran.pid for ran in runs}) == 10
        await until(lambda: sandbox.pool.ready_children == 2)


async def test_a_pool_that_is_mostly_ready_refills_once_the_execution_has_ended(monkeypatch):
    monkeypatch.setattr(pool, "_LAZY_REFILL_SECONDS", 3600)
    async with open_sandbox(ready_children=4) as sandbox:
        spawner = await spawner_of(sandbox)
        await until(lambda: sandbox.pool.ready_children == 4)
        child = await sandbox.pool.take()
        await asyncio.sleep(0.3)
        assert len(spawner.children()) == 4
        child.close()
        await until(lambda: sandbox.pool.ready_children == 4)


@pytest.mark.parametrize(("taken", "seconds"), [(2, 3600), (1, 0.05)], ids=["half spent", "a long execution"])
async def test_the_pool_refills_behind_running_children(monkeypatch, taken, seconds):
    monkeypatch.setattr(pool, "_LAZY_REFILL_SECONDS", seconds)
    async with open_sandbox(ready_children=4) as sandbox:
        await until(lambda: sandbox.pool.ready_children == 4)
        children = [await sandbox.pool.take() for _ in range(taken)]
        await until(lambda: sandbox.pool.ready_children == 4)
        for child in children:
            child.close()


async def test_nothing_is_left_after_use_and_after_closing():
    me = psutil.Process()
    prctl.set_dumpable(True)  # or an ordinary user can't count its own descriptors
    before = (me.num_fds(), me.children(recursive=True))
    async with open_sandbox() as sandbox:
        spawner = await spawner_of(sandbox)
        in_use = me.num_fds()
        for code in ("return 1", "throw 1", "for (;;);", "await serviceApi.listServices(); for (;;);"):
            await run(sandbox, code, seconds=0.3)
        for delay in (0, 0.001, 0.01, 0.2):
            task = asyncio.create_task(run(sandbox, "for (;;);"))
            await asyncio.sleep(delay)
            task.cancel()
        await until(lambda: len(spawner.children()) == sandbox.pool.ready_children)
        await until(lambda: me.num_fds() == in_use + 3 * sandbox.pool.ready_children)
    await until(lambda: (me.num_fds(), me.children(recursive=True)) == before)


async def test_a_ready_child_that_dies_is_replaced():
    async with open_sandbox(ready_children=1) as sandbox:
        spawner = await spawner_of(sandbox)
        await until(lambda: sandbox.pool.ready_children == 1 == len(spawner.children()))
        (first,) = spawner.children()
        first.kill()
        await until(lambda: not first.is_running() and spawner.children() and sandbox.pool.ready_children == 1)
        assert (await run(sandbox, "return 1")).value == 1


async def test_a_killed_spawner_takes_its_children_and_is_replaced():
    async with open_sandbox() as sandbox:
        spawner, started = await spawner_of(sandbox), asyncio.Event()

        async def answer(*_):
            started.set()
            await asyncio.Future()

        running = asyncio.create_task(run(sandbox, "serviceApi.listServices(); for (;;);", answer))
        await started.wait()
        (child,) = spawner.children()
        spawner.kill()
        assert "spawner ended" in (await running).ending.message
        await until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
        assert (await run(sandbox, "return 1")).value == 1


async def test_a_spawner_that_dies_before_it_is_told_anything_fails_the_launch_at_once(monkeypatch):
    def stillborn(_, popen=subprocess.Popen, **options):
        process = popen(["true"], **options | {"env": None})
        process.wait()
        return process

    monkeypatch.setattr(launcher.subprocess, "Popen", stillborn)
    with pytest.raises(LaunchError, match="spawner ended"):
        await asyncio.wait_for(launcher.Launcher(Jail(None, None, [], None, {})).launch(["true"]), 10)


async def test_a_stopped_spawner_is_replaced(monkeypatch):
    monkeypatch.setattr(launcher, "_KILL_SECONDS", 1)
    async with open_sandbox(ready_children=1) as sandbox:
        spawner = await spawner_of(sandbox)
        await until(lambda: sandbox.pool.ready_children)
        spawner.send_signal(signal.SIGSTOP)
        assert (await run(sandbox, "for (;;);", seconds=0.1)).ending.outcome is Outcome.TIMEOUT
        assert (await run(sandbox, "return 1")).value == 1
        assert not spawner.is_running()


async def test_children_are_reaped_though_the_server_was_started_with_sigchld_blocked():
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    try:
        async with open_sandbox() as sandbox:
            child = await sandbox.pool.take()
            child.close()
            assert (await child.wait()).cpu_ms is not None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


async def test_the_pool_says_when_node_is_gone_and_recovers(tmp_path):
    async with open_sandbox() as sandbox:
        link = tmp_path / "node"
        sandbox._command[0] = str(link)
        with pytest.raises(LaunchError, match="No such file"):
            await sandbox.pool.take()
        assert not sandbox.pool.healthy
        link.symlink_to(sandbox.node.path)
        await until(lambda: sandbox.pool.healthy)
        assert (await run(sandbox, "return 1")).value == 1


@pytest.mark.parametrize(("node", "words"), [("no-such-node", "was not found"), ("/bin/true", "does not behave")])
async def test_a_wrong_node_is_a_config_error(node, words):
    with pytest.raises(ConfigError, match=words):
        await open_sandbox(node).__aenter__()


@pytest.mark.parametrize(
    "options",
    [
        "--inspect",
        "--no-warnings --inspect-brk=0",
        '"--inspect_port=1"',
        "--debug",
        "--experimental-network-inspection",
    ],
)
def test_inspector_flags_are_refused(options):
    with pytest.raises(ConfigError, match="NODE_OPTIONS"):
        refuse_inspector({"NODE_OPTIONS": options})


async def test_other_node_options_are_not_passed_on(monkeypatch):
    monkeypatch.setitem(os.environ, "NODE_OPTIONS", "--require /no/such/--inspect.js")
    async with open_sandbox() as sandbox:
        child = await sandbox.pool.take()
        assert b"NODE_OPTIONS" not in Path(f"/proc/{child.pid}/environ").read_bytes()
        child.close()
