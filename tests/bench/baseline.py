"""What executions are compared with: a model of upstream's steps, and a Node that does nothing."""

import json
import subprocess
from functools import cache
from pathlib import Path

from tests.bench.rig import ROOT, CannotMeasure

SCRIPT = Path(__file__).with_name("baseline.cjs")
NOTE = (
    "The baseline is a model of fastly/mcp's steps, not fastly/mcp itself: a cold Node under the permission model "
    "loads the npm `fastly` package and runs the code in a vm. It has no HTTP or MCP to pay for."
)


def run_node(node, *arguments, stdin=b""):
    """With an empty environment. Returns what it printed."""
    done = subprocess.run([node, *arguments], input=stdin, capture_output=True, env={})
    if done.returncode:
        raise CannotMeasure(f"{node} exited with {done.returncode}: {done.stderr.decode()[-500:]}")
    return done.stdout


@cache
def version(node):
    return run_node(node, "--version").decode().strip()


@cache
def _permission_flag(node):
    return "--experimental-permission" if b" --permission " not in run_node(node, "--help") else "--permission"


def execute(node, token):
    request = json.dumps({"code": "return 1", "token": token}).encode()
    output = run_node(node, _permission_flag(node), f"--allow-fs-read={ROOT}", SCRIPT, stdin=request)
    if json.loads(output) != {"result": 1}:
        raise CannotMeasure(f"the baseline gave {output}")


def start_bare(node):
    run_node(node, SCRIPT.with_name("empty.cjs"))
