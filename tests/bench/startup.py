"""How soon `fastlymcpd stdio` answers, beside a Python that only imports the MCP SDK."""

import json
import os
import subprocess
import sys
import time
from statistics import median

from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, multiple
from tests.bench.timing import in_turns
from tests.support.server import COMMAND, LEGACY, rpc, tool_call, tool_reply

TURNS = 9
CLIENT = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


def stdio(rig):
    ours, imports = in_turns([lambda: _first_answers(rig), _import_sdk], rig.scaled(TURNS))
    initialize, listing, execution = (Figure(median(each), "ms") for each in zip(*ours, strict=True))
    reference = Figure(median(imports), "ms", "importing the SDK")
    yield multiple("`stdio`, from its start to `initialize`", initialize, reference, ("<=", 1.25))
    yield multiple("`stdio`, from its start to `tools/list`", listing, reference, None)
    yield multiple("`stdio`, from its start to the first result", execution, reference, None)


def _import_sdk():
    """Until it prints, since Python's exit is slow too."""
    start = time.perf_counter()
    script = "import os, mcp.server; os.write(1, b'imported'); os._exit(0)"
    if subprocess.check_output([sys.executable, "-c", script]) != b"imported":
        raise CannotMeasure("the MCP SDK could not be imported")
    return time.perf_counter() - start


def _first_answers(rig):
    """The seconds from the start to each answer, for a client that sends each request once the last is answered."""
    command = [COMMAND, "stdio", "--config", os.devnull, "--api-url", rig.fastly.url, "--realtime-url", rig.fastly.url]
    requests = [rpc("initialize", CLIENT), rpc("tools/list"), tool_call("execute", code="return 1")]
    start, taken = time.perf_counter(), []
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=os.environ | {"FASTLY_API_TOKEN": rig.token}, **streams) as process:
        for body, _ in requests:
            os.write(process.stdin.fileno(), json.dumps(body).encode() + b"\n")
            answer = json.loads(process.stdout.readline() or "{}")
            taken.append(time.perf_counter() - start)
            if "result" not in answer:
                raise CannotMeasure(f"stdio answered {body['method']} with {answer}")
        process.communicate()
    if tool_reply(answer).data != {"result": 1}:
        raise CannotMeasure(f"`return 1` gave {answer}")
    return taken
