"""The kernel's layers, against a child that has all of Node's powers."""

import asyncio
import json
import os
import socket
import struct
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import pytest_asyncio

from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import landlock, prctl, proc
from fastlymcpd.sandbox.jail import layers
from fastlymcpd.sandbox.jail.jail import Filter
from fastlymcpd.sandbox.jail.syscalls import compile_filter
from fastlymcpd.sandbox.launcher import Launcher
from fastlymcpd.sandbox.node import find_node
from tests.support.denying import denying
from tests.support.jail import jailed

FULL_POWERS = Path(__file__).with_name("programs") / "full_powers.cjs"
KILLED = "killed by seccomp"
BPF_RET_K = 0x06
RETURN_KILL_PROCESS, RETURN_TRAP = (
    struct.pack("=HBBI", BPF_RET_K, 0, 0, action).hex() for action in (1 << 31, 3 << 16)
)


def landlock_version():
    try:
        return landlock.abi_version()
    except OSError:
        return 0


needs_landlock = pytest.mark.skipif(not landlock_version(), reason="this kernel has no Landlock")


@pytest_asyncio.fixture(scope="module")
async def found(node):
    return await find_node(node)


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def unconfined(found, action, target=""):
    prctl.set_dumpable(True)  # we are its parent, and an earlier test may have run the command line in this process
    argv = [*found.command(FULL_POWERS), action, str(target)]
    return subprocess.run(argv, capture_output=True, text=True, env={}).stdout.split()[-1]


async def confined(found, action, target="", **changes):
    async with jailed(found, FULL_POWERS, action, target, **changes) as child:
        said = (await child.stdout.read()).decode()
        return KILLED if (await child.wait()).violation else said.split()[-1]


async def test_the_program_itself_runs_in_the_jail(found):
    assert await confined(found, "nothing") == "done"


@needs_landlock
async def test_reading_a_file(found, tmp_path):
    (file := tmp_path / "secret").write_text("x")
    assert unconfined(found, "read", file) == "done"
    assert await confined(found, "read", file, landlock=None) == "done"
    assert await confined(found, "read", file) == "EACCES"


@needs_landlock
async def test_an_upgrade_may_replace_or_remove_a_file_that_children_read(found, tmp_path):
    library, newer, dropped = (tmp_path / name for name in ("library", "newer", "dropped"))
    for file in (library, newer, dropped):
        file.write_text("x")
    jail = layers.plan(found, SandboxSettings(), None).jail
    jail.landlock.readable.extend(map(str, (FULL_POWERS, library, dropped)))
    launcher = Launcher(jail)

    async def read_library():
        with closing(await launcher.launch([*found.command(FULL_POWERS), "read", str(library)])) as child:
            return (await child.stdout.read()).strip()

    try:
        assert await read_library() == b"done"
        newer.replace(library)
        dropped.unlink()
        assert await read_library() == b"done"
    finally:
        await launcher.close()


@needs_landlock
@pytest.mark.parametrize("entry", ["environ", "cmdline", "maps"])
async def test_reading_the_parents_proc_entries(found, entry):
    path = f"/proc/PARENT/{entry}"
    assert unconfined(found, "read", path) == "done"
    assert await confined(found, "read", path) == "EACCES"


async def test_an_undumpable_parent_is_closed_even_without_landlock(found):
    assert await confined(found, "read", "/proc/PARENT/cmdline", landlock=None) == "done"
    assert await confined(found, "read", "/proc/PARENT/environ", landlock=None) == "EACCES"


@needs_landlock
@pytest.mark.parametrize("entry", ["environ", "maps"])
async def test_reading_a_siblings_proc_entries(found, entry):
    async with jailed(found, FULL_POWERS, "wait") as sibling:
        await sibling.stdout.readline()
        path = f"/proc/{sibling.pid}/{entry}"
        assert unconfined(found, "read", path) == "done"
        assert await confined(found, "read", path) == "EACCES"


async def test_writing_a_file(found, tmp_path):
    assert unconfined(found, "write", tmp_path / "free") == "done"
    assert await confined(found, "write", tmp_path / "jailed") == KILLED
    if landlock_version():
        assert await confined(found, "write", tmp_path / "jailed", seccomp=None) == "EACCES"
    assert [path.name for path in tmp_path.iterdir()] == ["free"]


async def test_connecting(found, listener):
    port = listener.getsockname()[1]
    assert unconfined(found, "connect", port) == "done"
    listener.accept()[0].close()
    assert await confined(found, "connect", port) == KILLED
    if landlock_version() >= 4:
        assert await confined(found, "connect", port, seccomp=None) == "EACCES"
    with pytest.raises(BlockingIOError):
        listener.accept()


@pytest.mark.parametrize(("action", "version"), [("unix", 9), ("datagram", 10)])
async def test_other_sockets(found, action, version):
    with (
        tempfile.TemporaryDirectory() as directory,  # pytest's can be too long for a socket
        socket.create_server(f"{directory}/socket", family=socket.AF_UNIX) as unix,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        udp.bind(("127.0.0.1", 0))
        target = unix.getsockname() if action == "unix" else udp.getsockname()[1]
        assert await confined(found, action, target, seccomp=None, landlock=None) == "done"
        assert await confined(found, action, target) == KILLED
        assert await confined(found, action, target, seccomp=None) == (
            "done" if landlock_version() < version else "EACCES"
        )


@pytest.fixture(scope="module")
def trapping():
    """The filter that is compiled where the kernel denies having KILL_PROCESS, as gVisor does."""
    program = """if True:
        import dataclasses, json
        from fastlymcpd.sandbox.jail.syscalls import compile_filter
        print(json.dumps(dataclasses.asdict(compile_filter())))
    """
    return Filter(**json.loads(subprocess.check_output([*denying("KILL_PROCESS"), sys.executable, "-c", program])))


def test_the_filter_traps_only_where_it_cannot_kill(trapping):
    for program, kills in ((compile_filter().program_hex, True), (trapping.program_hex, False)):
        assert (RETURN_KILL_PROCESS in program, RETURN_TRAP in program) == (kills, not kills)


async def test_a_filter_that_traps_ends_the_child_too(found, trapping, listener, tmp_path):
    assert await confined(found, "nothing", seccomp=trapping) == "done"
    for attempt in (("connect", listener.getsockname()[1]), ("write", tmp_path / "file"), ("start", "/bin/true")):
        assert await confined(found, *attempt, seccomp=trapping, landlock=None) == KILLED


async def test_a_child_cannot_handle_the_trap(found, trapping):
    usual = compile_filter()
    unguarded = replace(usual, program_hex=usual.program_hex.replace(RETURN_KILL_PROCESS, RETURN_TRAP))
    assert await confined(found, "handleSigsys", seccomp=unguarded) != KILLED
    assert await confined(found, "handleSigsys", seccomp=trapping) == KILLED


async def test_starting_a_process(found):
    assert unconfined(found, "start", "/bin/true") == "done"
    assert await confined(found, "start", "/bin/true") == KILLED
    assert await confined(found, "start", found.path) == KILLED
    if landlock_version():
        assert await confined(found, "start", "/bin/true", seccomp=None) == "EACCES"


async def test_replacing_itself_with_a_node_of_other_flags(found):
    if int(found.version.partition(".")[0]) < 24:
        pytest.skip("this Node has no process.execve")
    assert await confined(found, "replace", seccomp=None) == "done"
    assert await confined(found, "replace") == KILLED


async def test_signalling_the_parent(found):
    assert unconfined(found, "signal") == "done"
    assert await confined(found, "signal", seccomp=None, landlock=None) == "done"
    assert await confined(found, "signal") == KILLED
    if landlock_version() >= 6:
        assert await confined(found, "signal", seccomp=None) == "EPERM"


async def test_a_child_has_no_capability_and_nothing_of_ours(found, monkeypatch, listener):
    monkeypatch.setenv("SOMETHING_PRIVATE", "x")
    listener.set_inheritable(True)
    async with jailed(found, FULL_POWERS, "wait") as child:
        await child.stdout.readline()
        status = proc.status(child.pid)
        assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapInh", "CapAmb")} == {0}
        assert b"SOMETHING_PRIVATE" not in Path(f"/proc/{child.pid}/environ").read_bytes()
        kinds = {str(fd.readlink()).partition(":")[0] for fd in Path(f"/proc/{child.pid}/fd").iterdir()}
        assert kinds == {"pipe", "anon_inode"}


@pytest.mark.extended  # It runs two files again, on every Node.
@pytest.mark.skipif(os.geteuid() != 0, reason="this run is already an ordinary user's")
async def test_the_same_holds_for_an_ordinary_user():
    tests = [str(Path(__file__).with_name(name)) for name in ("test_jail.py", "test_sandbox.py")]
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "tests.support.ordinary_user", *inner),
        cwd=Path(__file__).parents[2],
        env={name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "TMPDIR"))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    assert "already an ordinary user's" in output
