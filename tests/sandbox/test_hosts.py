"""Hosts that deny some of the calls that set up a layer, and builds of Node that distributions and admins make."""

import json
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fastlymcpd.config.hardening import Layer
from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.linux import landlock
from fastlymcpd.sandbox.jail import layers
from fastlymcpd.sandbox.node import find_node
from tests.support.denying import denying
from tests.support.jail import jailed
from tests.support.server import COMMAND
from tests.support.supervised import AS_NOBODY, REACHABLE

FULL_POWERS = Path(__file__).with_name("programs") / "full_powers.cjs"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

# Prints the layers that are off, and the limits of a child from the pool.
TRIAL = """if True:
    import asyncio, json
    from fastlymcpd.linux import prctl, proc
    from tests.support.sandbox import open_sandbox, run

    async def main():
        prctl.set_dumpable(False)
        async with open_sandbox() as sandbox:
            assert (await run(sandbox, "return 7")).value == 7
            off = {each.layer: each.reason for each in sandbox.protections if not each.on}
            child = await sandbox.pool.take()
            print(json.dumps({"off": off, "limits": proc.soft_limits(child.pid)}))
            child.close()

    asyncio.run(main())
"""


def trial(*denials, through=()):
    argv = [*through, *(denying(*denials) if denials else ()), sys.executable, "-c", TRIAL]
    done = subprocess.run(argv, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def usual():
    return trial()


@pytest.mark.parametrize(
    ("denial", "layer", "reason"),
    [
        ("prlimit64", Layer.PRLIMIT, "denies setrlimit"),
        ("data limit has no effect", Layer.PRLIMIT, "allowed more memory"),
        ("seccomp", Layer.SECCOMP, "denies prctl(PR_SET_SECCOMP)"),
        ("landlock_add_rule", Layer.LANDLOCK, ""),
        ("landlock_restrict_self", Layer.LANDLOCK, ""),
        ("dumpable", Layer.UNDUMPABLE, "listener 1, spawner 1"),
    ],
)
def test_a_denied_call_costs_its_own_layer_and_no_other(usual, denial, layer, reason):
    off = trial(denial)["off"]
    assert off.keys() == usual["off"].keys() | {layer}
    assert reason in off[layer]


def test_the_limits_that_are_allowed_still_apply(usual):
    found = trial("core limit")
    assert found["off"].keys() == usual["off"].keys() | {Layer.PRLIMIT}
    for name in ("Max cpu time", "Max open files", "Max file size"):
        assert found["limits"][name] == usual["limits"][name] is not None
    assert found["limits"]["Max data size"] is not None


async def test_only_the_trial_gives_a_limit_up():
    found = await find_node("node")
    refused = [
        (limit, hard + 1, hard) for limit, _, hard in layers.plan(found, SandboxSettings(), None).jail.rlimits[:1]
    ]
    async with jailed(found, FULL_POWERS, "nothing", rlimits=refused) as child:
        assert await child.stdout.read() == b""
        await child.wait()
        assert "denies setrlimit" in child.stderr()


@needs_root
def test_capset_may_be_denied_only_to_a_user_with_nothing_to_drop(usual):
    assert trial("capset", through=[*REACHABLE, *AS_NOBODY])["off"].keys() == usual["off"].keys()
    with pytest.raises(AssertionError, match="PermissionError"):
        trial("capset")


@needs_root
def test_no_child_runs_where_no_new_privs_has_no_effect():
    with pytest.raises(AssertionError, match="ignored PR_SET_NO_NEW_PRIVS"):
        trial("no_new_privs has no effect")


def execute(fastly, *flags, through=()):
    urls = ("--api-url", fastly.url, "--realtime-url", fastly.url)
    return subprocess.run([*through, COMMAND, "exec", *urls, *flags, "return 7"], capture_output=True, text=True)


def test_a_denied_setrlimit_stops_the_start_only_if_the_layer_is_required(fastly, tmp_path):
    done = execute(fastly, through=denying("setrlimit"))
    assert (done.stdout, "prlimit is off: the host denies setrlimit" in done.stderr) == ('{"result":7}\n', True)

    (config := tmp_path / "config.toml").write_text('hardening.require = ["prlimit"]')
    done = execute(fastly, "--config", config, through=denying("setrlimit"))
    assert (done.returncode, done.stdout, "hardening.require: prlimit is off" in done.stderr) == (78, "", True)


@pytest.fixture(scope="module")
def capable_node():
    """A copy of Node after `setcap cap_net_bind_service=ep`, where every user can reach it."""
    with tempfile.TemporaryDirectory() as directory:
        Path(directory).chmod(0o755)
        copy = shutil.copy(subprocess.check_output(["node", "-p", "process.execPath"], text=True).strip(), directory)
        if os.statvfs(copy).f_flag & os.ST_NOSUID or subprocess.run([copy, "--version"]).returncode:
            pytest.skip("a copy of this Node does not run, or would get no capability, in the temporary directory")
        revision_2_effective, net_bind_service = 0x02000001, 1 << 10
        os.setxattr(copy, "security.capability", struct.pack("<5I", revision_2_effective, net_bind_service, 0, 0, 0))
        yield copy


@needs_root
@pytest.mark.parametrize(
    ("through", "runs"),
    [((), False), ((*AS_NOBODY, "--bounding-set=-all"), False), (AS_NOBODY, True)],
    ids=["root", "the service", "an ordinary user"],
)
def test_a_node_with_file_capabilities_is_named_with_the_fix(fastly, capable_node, through, runs):
    config = Path(capable_node).with_name("config.toml")
    config.write_text(f'sandbox.node = "{capable_node}"')
    config.chmod(0o644)
    done = execute(fastly, "--config", config, through=[*REACHABLE, *through])
    assert (done.returncode, done.stdout) == ((0, '{"result":7}\n') if runs else (78, "")), done.stderr
    assert f"setcap -r {capable_node}" in done.stderr


async def test_a_child_can_read_the_built_ins_that_its_build_names_and_no_other_package(tmp_path):
    """The configuration is that of Fedora's nodejs22.spec, put into this machine's Node."""
    try:
        landlock.abi_version()
    except OSError:
        pytest.skip("this kernel has no Landlock")
    modules, icu = tmp_path / "usr/lib/node_modules_22", tmp_path / "usr/share/node-22/icudata"
    expected = {
        modules / "cjs-module-lexer/dist/lexer.js": "done",
        modules / "undici/lib/llhttp/llhttp.wasm": "done",
        icu / "icudt77l.dat": "done",
        modules / "npm/npmrc": "EACCES",
    }
    for file in expected:
        file.parent.mkdir(parents=True)
        file.touch()
    defines = [
        f"NODE_SHARED_BUILTIN_CJS_MODULE_LEXER_LEXER_PATH={modules}/cjs-module-lexer/lexer.js",
        f"NODE_SHARED_BUILTIN_UNDICI_UNDICI_PATH={modules}/undici/loader.js",
    ]
    config = {"target_defaults": {"defines": defines}, "variables": {"icu_default_data": str(icu)}}
    (preload := tmp_path / "config.cjs").write_text(
        f"Object.defineProperty(process, 'config', {json.dumps({'value': config})})"
    )
    (shim := tmp_path / "node-22").write_text(f'#!/bin/sh\nexec node --require {preload} "$@"\n')
    shim.chmod(0o755)

    found = await find_node(str(shim))
    for file, outcome in expected.items():
        async with jailed(found, FULL_POWERS, "read", file) as child:
            assert (await child.stdout.read()).decode().strip() == outcome, file
