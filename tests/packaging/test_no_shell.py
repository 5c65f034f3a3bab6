"""The linters refuse each way to start a shell, and a scan of the source covers those that no linter can see."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
PYTHON_WAYS = [
    "import os; os.system(text)",
    "import os; os.system('true')",
    "import os; os.popen(text)",
    "from os import system; system(text)",
    "import posix; posix.system(text)",
    "import pty; pty.spawn(text)",
    *(f"import subprocess; subprocess.{name}(text, shell=True)" for name in ("run", "call", "check_output", "Popen")),
    "import subprocess; subprocess.getoutput(text)",
    "import subprocess; subprocess.getstatusoutput(text)",
    "import asyncio; asyncio.create_subprocess_shell(text)",
    "from asyncio.subprocess import create_subprocess_shell",
    "import anyio; anyio.run_process(text)",
    "import anyio; anyio.open_process(text)",
    "import psutil; psutil.Popen(text, shell=True)",
]
JAVASCRIPT_WAYS = [
    'require("child_process");',
    'require("node:child_process");',
    'import("node:child_process");',
    'process.getBuiltinModule("node:child_process");',
    'process.binding("spawn_sync");',
    'process.execve("/bin/sh");',
]
SHELL = re.compile(r"(/usr)?(/bin/)?(sh|bash|dash|zsh|pwsh|powershell)( -c.*)?|system|popen")


def ruff_codes(source):
    argv = [Path(sys.executable).with_name("ruff"), "check", "--output-format=json", "--stdin-filename=fastlymcpd/x.py"]
    report = subprocess.run(argv, input=source, cwd=CHECKOUT, capture_output=True, text=True, check=False).stdout
    return [each["code"] for each in json.loads(report) if each["code"].startswith(("S6", "TID"))]


@pytest.mark.parametrize("source", PYTHON_WAYS)
def test_ruff_refuses(source):
    assert ruff_codes(source)


def test_ruff_accepts_an_argument_list():
    assert ruff_codes("import subprocess; subprocess.run([text])") == []


@pytest.mark.slow
def test_eslint_refuses_each_way_in_the_runner():
    lines = ['require("node:fs");', *JAVASCRIPT_WAYS]
    argv = [CHECKOUT / "node_modules/.bin/eslint", "--format=json", "--stdin"]
    argv += ["--stdin-filename", "fastlymcpd/sandbox/runner/main.js"]
    done = subprocess.run(argv, input="\n".join(lines), cwd=CHECKOUT, capture_output=True, text=True, check=False)
    (report,) = json.loads(done.stdout)
    refused = {each["line"] for each in report["messages"] if each["ruleId"].startswith("no-restricted")}
    assert [lines[number - 1] for number in sorted(refused)] == JAVASCRIPT_WAYS


def shell_uses(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if (isinstance(node, ast.Attribute) and node.attr in ("subprocess_shell", "system", "popen"))
        or (isinstance(node, ast.keyword) and node.arg == "shell")
        or (isinstance(node, ast.Constant) and isinstance(node.value, str) and SHELL.fullmatch(node.value))
    ]


@pytest.mark.parametrize(
    "source",
    [
        "run(['/bin/sh', '-c', text])",
        "execvp('bash', argv)",
        "loop.subprocess_shell(p, text)",
        "call('system', text)",
        "run(text, shell=flag)",
    ],
)
def test_the_scan_finds(source):
    assert shell_uses(source) == [1]


def test_the_source_names_no_shell():
    found = {str(path): shell_uses(path.read_text()) for path in CHECKOUT.glob("fastlymcpd/**/*.py")}
    assert len(found) > 100
    assert {path: lines for path, lines in found.items() if lines} == {}
