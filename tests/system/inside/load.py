"""`load.py PORT TOKEN REPORT`: calls from four clients until SIGTERM, and never tries a request twice.

Two execute and two ping; of each pair, one keeps its connection. REPORT always holds the counts so far.
"""

import http.client
import itertools
import json
import select
import signal
import sys
import threading
from pathlib import Path

port, token, report = sys.argv[1:]
# The wait keeps executions in flight without taking all of an emulated CPU to start children.
CODE = "await new Promise((resolve) => setTimeout(resolve, 10000)); return (await serviceApi.listServices()).length"
REQUESTS = {
    "executed": {"method": "tools/call", "params": {"name": "execute", "arguments": {"code": CODE}}},
    "pinged": {"method": "ping"},
}
HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "Fastly-Key": token}
stopping = threading.Event()
lock = threading.Lock()
counts = {"executed": 0, "pinged": 0, "failed": 0, "failures": []}


def call(connection, kind):
    # As any client does, notice that an idle connection was closed before using it again.
    if connection.sock and select.select([connection.sock], [], [], 0)[0]:
        connection.close()
    connection.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", "id": 1} | REQUESTS[kind]), HEADERS)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200 or json.loads(body)["result"].get("isError"):
        raise ValueError(f"{response.status} {body[:300]}")


def count(kind, failure=None):
    with lock:
        counts[kind] += 1
        if failure and len(counts["failures"]) < 10:
            counts["failures"].append(repr(failure))
        Path(report + ".new").write_text(json.dumps(counts))
        Path(report + ".new").replace(report)


def client(kind, keep_alive):
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=300)
    while not stopping.is_set():
        try:
            call(connection, kind)
        except (OSError, ValueError, KeyError, http.client.HTTPException) as failure:
            count("failed", failure)
            connection.close()
        else:
            count(kind)
        if not keep_alive:
            connection.close()
        stopping.wait(0.5)


signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
for arguments in itertools.product(REQUESTS, (True, False)):
    threading.Thread(target=client, args=arguments).start()
signal.sigwait({signal.SIGTERM})
stopping.set()
