"""Which program on PATH becomes the sandbox's Node."""

import os
import shutil
from pathlib import Path

import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.sandbox.node import find_node
from tests.support.nodes import node_path


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("broken shim", r"does not behave as Node \(no version is set\)"),
        pytest.param("node16", r"is Node 16\.\d+\.\d+, which is too old", marks=pytest.mark.extended),
        pytest.param("bun", r"is Bun \d", marks=pytest.mark.extended),
    ],
)
async def test_an_unusable_node_is_named_and_a_later_one_is_used(tmp_path, monkeypatch, program, words):
    good, bad = await find_node("node"), tmp_path / "node"
    if program == "broken shim":
        bad.write_text("#!/bin/sh\necho no version is set >&2\nexit 126\n")
        bad.chmod(0o755)
    else:
        bad.symlink_to(node_path(program))
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(Path(shutil.which("node")).parent)]))
    assert (await find_node(None)).path == good.path
    with pytest.raises(ConfigError, match=words):
        await find_node(str(bad.resolve()))  # a path in the settings has no fallback
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match=f"{words}.*Install Node 20.12"):
        await find_node(None)
