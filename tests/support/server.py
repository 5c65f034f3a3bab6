r"""The real `fastlymcpd serve`, as a process on a free port, against a stand-in Fastly.

    with Server(fastly, "--read-only", config="[sandbox]\ntimeout_seconds = 2") as server:
        reply = server.execute(token, "return 1")   # or server.call(token, "search", query="purge")
        reply.data["result"], reply.is_error, reply.text
        server.url, server.pid, server.stderr, server.records("api_call"), server.wait_for("execution", outcome="ok")

`token` is a stand-in's Token, a string or None. `server.post(...)` and `server.request(...)` give the HTTP response.
"""

import http.client
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from tests.support.audit import read_records
from tests.support.waiting import wait_until

COMMAND = str(Path(sys.executable).with_name("fastlymcpd"))
LEGACY, MODERN = "2025-11-25", "2026-07-28"
WAIT_SECONDS = 90


@dataclass(frozen=True)
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def messages(self):
        """The JSON-RPC messages, whether they came as JSON or as events."""
        if self.headers.get_content_type() == "text/event-stream":
            return [json.loads(line[5:]) for line in self.body.splitlines() if line.startswith(b"data:")]
        return [json.loads(self.body)]

    @property
    def json(self):
        return self.messages[-1]


@dataclass(frozen=True)
class ToolReply:
    text: str
    is_error: bool

    @property
    def data(self):
        return json.loads(self.text)


def rpc(method, params=None, *, revision=LEGACY, id=1):
    """A request's body and protocol headers, as a client of that revision sends them."""
    params, headers = dict(params or {}), {"MCP-Protocol-Version": revision}
    if revision == MODERN:
        envelope = {"protocolVersion": revision, "clientCapabilities": {}}
        meta = {f"io.modelcontextprotocol/{key}": value for key, value in envelope.items()}
        params["_meta"] = params.get("_meta", {}) | meta
        headers |= {"Mcp-Method": method} | ({"Mcp-Name": params["name"]} if "name" in params else {})
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}, headers


def tool_call(tool, *, revision=LEGACY, id=1, meta=None, **arguments):
    params = {"name": tool, "arguments": arguments} | ({"_meta": meta} if meta else {})
    return rpc("tools/call", params, revision=revision, id=id)


def tool_reply(message):
    assert "result" in message, message
    return ToolReply(message["result"]["content"][0]["text"], message["result"].get("isError", False))


class Endpoint:
    """Calls an MCP server at an http://, https:// (with `tls`) or unix:SOCKET:PATH address. Safe across threads."""

    def __init__(self, url, tls=None):
        self.url, self._tls = url, tls

    @property
    def path(self):
        return self.url.rpartition(":")[2] if self.url.startswith("unix:") else urlsplit(self.url).path

    @property
    def port(self):
        return urlsplit(self.url).port

    def connect(self):
        """An open HTTPConnection, for a test that keeps it alive or writes to its `.sock`."""
        if self.url.startswith("unix:"):
            connection = http.client.HTTPConnection("localhost")
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(WAIT_SECONDS)
            connection.sock.connect(self.url.removeprefix("unix:").rpartition(":")[0])
            return connection
        place = urlsplit(self.url).netloc
        if self._tls:
            connection = http.client.HTTPSConnection(place, timeout=WAIT_SECONDS, context=self._tls)
        else:
            connection = http.client.HTTPConnection(place, timeout=WAIT_SECONDS)
        connection.connect()
        return connection

    def request(self, verb, path=None, body=None, headers=None, *, connection=None):
        if connection is None:
            with closing(self.connect()) as connection:
                return self.request(verb, path, body, headers, connection=connection)
        connection.request(verb, path or self.path, body, headers or {})
        return read_response(connection)

    def post(self, token, message, headers=None, *, path=None, connection=None):
        """`message` comes from `rpc` or `tool_call`, or is a body in bytes. A header set to None is left out."""
        return self.request("POST", path, *_encode(token, message, headers), connection=connection)

    def begin(self, token, message, headers=None):
        """Sends a request and returns its connection: close it to hang up, or pass it to `read_response`."""
        connection = self.connect()
        connection.request("POST", self.path, *_encode(token, message, headers))
        return connection

    def initialize(self, token, headers=None, **capabilities):
        """Shakes hands as a 2025 client, and returns the header that its later requests would have."""
        params = {"protocolVersion": LEGACY, "capabilities": capabilities, "clientInfo": {"name": "t", "version": "1"}}
        return {"Mcp-Session-Id": self.post(token, rpc("initialize", params), headers).headers["Mcp-Session-Id"]}

    def call(self, token, tool, *, headers=None, revision=LEGACY, **arguments):
        response = self.post(token, tool_call(tool, revision=revision, **arguments), headers)
        assert response.status == 200, response
        return tool_reply(response.json)

    def execute(self, token, code, **options):
        return self.call(token, "execute", code=code, **options)


def read_response(connection):
    response = connection.getresponse()
    return Response(response.status, response.headers, response.read())


def _encode(token, message, headers):
    body, protocol = (message, {}) if isinstance(message, bytes) else (json.dumps(message[0]).encode(), message[1])
    usual = {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "Fastly-Key": getattr(token, "secret", token),
    }
    return body, {name: value for name, value in (usual | protocol | (headers or {})).items() if value is not None}


class Server(Endpoint):
    """`command` replaces `serve`; `port=None` passes no port flag; `popen` goes to Popen (`user=`, `cwd=`, ...)."""

    def __init__(self, fastly, *flags, config="", env=None, command=("serve",), port=0, tls=None, **popen):
        super().__init__(None, tls)
        self._scratch = tempfile.TemporaryDirectory(prefix="fastlymcpd-")
        self.directory = Path(self._scratch.name)
        self.audit_path = self.directory / "audit.jsonl"
        if "--transport" in command:  # which takes no --audit-log
            config += f'\n[audit]\nfile = "{self.audit_path}"\n'
        else:
            flags = ("--audit-log", self.audit_path, *flags)
        (self.directory / "config.toml").write_text(config)
        self._arguments = [COMMAND, *command, "--config", self.directory / "config.toml"]
        self._arguments += ["--api-url", fastly.url, "--realtime-url", fastly.url]
        self._arguments += [*([] if port is None else ["--http-port", port]), *flags]
        self._popen = {"env": os.environ | (env or {}), "stdin": subprocess.DEVNULL} | popen

    def __enter__(self):
        try:
            return self.start().wait_until_ready()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stop()
        self._scratch.cleanup()

    def start(self):
        """Starts the process, once, and does not wait: for servers that start together, or must fail to."""
        if not hasattr(self, "process"):
            with (self.directory / "stdout").open("w") as stdout, (self.directory / "stderr").open("w") as stderr:
                arguments = [str(argument) for argument in self._arguments]
                self.process = subprocess.Popen(arguments, stdout=stdout, stderr=stderr, **self._popen)
            self.pid = self.process.pid
        return self

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, f"the server exited with {self.process.returncode}:\n{self.stderr}"
            return re.search(r"^listening on (\S+)\n", self.stderr, re.MULTILINE)

        self.url = wait_until(ready)[1]
        return self

    def listener(self):
        return psutil.Process(self.pid)

    def stop(self):
        """Drains the server with SIGTERM and returns its exit code. Its records and stderr can still be read."""
        self.process.terminate()
        try:
            return self.process.wait(WAIT_SECONDS)
        finally:
            self.process.kill()

    @property
    def stdout(self):
        return (self.directory / "stdout").read_text()

    @property
    def stderr(self):
        return (self.directory / "stderr").read_text()

    @property
    def metrics(self):
        """An Endpoint for /metrics, given `[metrics] port = 0`."""
        return Endpoint(re.search(r"^metrics at (\S+)", self.stderr, re.MULTILINE)[1])

    def records(self, event=None, **fields):
        """The audit records written so far that have these fields. They are written a moment after the response."""
        return [record for record in read_records(self.audit_path, event) if fields.items() <= record.items()]

    def wait_for(self, event=None, *, count=1, **fields):
        """Those records, once there are `count` of them."""
        found, read_at = [], None

        def enough():
            nonlocal found, read_at
            # Parsing a long trail over and over would take a core from the server.
            if read_at != (size := self.audit_path.stat().st_size):
                found, read_at = self.records(event, **fields), size
            return len(found) >= count

        wait_until(enough)
        return found
