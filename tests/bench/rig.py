"""What the rows measure with: the stand-in as a process, the real server, and a light client."""

import json
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

from tests.bench import replies
from tests.support.server import Server, tool_call, tool_reply
from tests.support.snapshot import with_snapshot
from tests.support.supervised import configured

ROOT = Path(__file__).parents[2]
PACKAGED_NODE = ROOT / ".cache/node26/bin/node"
CUSTOMERS = 200
QUICK_DIVISOR = 20


class CannotMeasure(Exception):
    pass


@dataclass
class Rig:
    fastly: SimpleNamespace  # the stand-in's first line: .url and .customers
    node: str
    quick: bool
    every_layer: bool
    notes: list[str] = field(default_factory=list)

    @property
    def token(self):
        return self.fastly.customers[0]["token"]

    @property
    def packaged_node(self):
        """With its snapshot. In the guest, that is the installed package's own."""
        return self.conda_node if self.every_layer else with_snapshot(self.conda_node)

    @property
    def conda_node(self):
        if not PACKAGED_NODE.exists():
            raise CannotMeasure(f"{PACKAGED_NODE} is missing; install micromamba, and `make bench` will fetch it")
        return str(PACKAGED_NODE)

    def scaled(self, amount):
        """A number of rounds or of seconds, cut short for a quick run."""
        return max(amount // QUICK_DIVISOR, 2) if self.quick else amount

    def note(self, text):
        if text not in self.notes:
            self.notes.append(text)

    @contextmanager
    def server(self, config="", *, node=None):
        """With its defaults, but for `config`, which is dotted keys."""
        config = f"sandbox.node = {json.dumps(node or self.node)}\n{config}"
        if self.every_layer:
            command, server = "supervise", configured(self.fastly, config, every_layer=True)
        else:
            command, server = "serve", Server(self.fastly, config=config)
        with server:
            layers = server.wait_for("startup")[0]["layers"]
            off = ", ".join(layer for layer, on in layers.items() if not on) or "none"
            self.note(f"The server is `fastlymcpd {command}`, called over HTTP. Protections that are off here: {off}.")
            yield server

    @contextmanager
    def client(self, server, token=None):
        with closing(server.connect()) as connection:
            yield Client(server, connection, token or self.token)


@dataclass(frozen=True)
class Client:
    """One kept-alive connection. It checks each answer, since a refusal is quick and would pass for speed."""

    server: Server
    connection: object
    token: str

    def send(self, message):
        response = self.server.post(self.token, message, connection=self.connection)
        if response.status != 200:
            raise CannotMeasure(f"the server answered {response.status}: {response.body[:300]}")
        return response.json

    def execute(self, code="return 1", expected=1):
        """`expected` is the result, or a function that approves it."""
        reply = tool_reply(self.send(tool_call("execute", code=code)))
        result = reply.data.get("result")
        if reply.is_error or not (expected(result) if callable(expected) else result == expected):
            raise CannotMeasure(f"`{code[:60]}` gave {reply.text[:300]}")


@contextmanager
def open_rig(quick, every_layer=False):
    if (node := shutil.which("node")) is None:
        raise CannotMeasure("node is not on the PATH; install Node 20 or newer")
    with tempfile.TemporaryDirectory(prefix="fastlymcpd-bench-") as scratch:
        command = [sys.executable, "-m", "tests.support.fastly", "--customers", str(CUSTOMERS), "--services", "1"]
        for reply in (replies.USUAL, replies.LARGE, replies.HEAVY, replies.KEYED):
            # Ready-made, so that the stand-in's own work pads neither side of a ratio.
            file = Path(scratch, reply.service_id)
            file.write_bytes(reply.body())
            command += ["--answer", reply.path, file]
        with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
            try:
                yield Rig(SimpleNamespace(**json.loads(process.stdout.readline())), node, quick, every_layer)
            finally:
                process.terminate()
