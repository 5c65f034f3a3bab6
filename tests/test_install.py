"""`pip install` of the wheel and of a git URL, with no compiler, gives a command that works outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
NO_COMPILER = {"CC": "false", "CXX": "false", "PIP_ONLY_BINARY": ":all:", "PIP_NO_BINARY": "sdnotify"}


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a fresh clone would have it: nothing generated."""
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "fastlymcpd", copy / "fastlymcpd", ignore=shutil.ignore_patterns("generated", "__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *arguments)
    return copy


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_both_ways_to_install(repository, tmp_path, fastly):
    run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", repository)  # the sdist, then a wheel from it
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, command = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/fastlymcpd"
    urls = ("--api-url", fastly.url, "--realtime-url", fastly.url)
    for source in (next((tmp_path / "dist").glob("*.whl")), f"git+{repository.as_uri()}"):
        run(pip, "install", "--no-compile", source, env=os.environ | NO_COMPILER)
        assert run(command, "exec", *urls, "return 1+1", cwd="/") == '{"result":2}\n'
        assert '"listServices"' in run(command, "inspect", "listServices", cwd="/")
        assert list((tmp_path / "venv").glob("**/fastlymcpd/catalog/generated/LICENSE*"))
        run(pip, "uninstall", "--yes", "fastlymcpd")
        assert not command.exists()
