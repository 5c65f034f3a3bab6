"""`load.py PORT TOKEN CODE REPORT`: executes the code from four clients until SIGTERM, and never tries a request twice.

Two clients keep their connections and two make one for each request. REPORT always holds the counts so far.
"""

import http.client
import json
import select
import signal
import sys
import threading
from pathlib import Path

port, token, code, report = sys.argv[1:]
BODY = json.dumps(
    {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "execute", "arguments": {"code": code}}}
)
HEADERS = {"Content-Type": "application/json", "Accept": "application/json", "Fastly-Key": token}
stopping = threading.Event()
lock = threading.Lock()
counts = {"answered": 0, "failed": 0, "failures": []}


def call(connection):
    # As any client does, notice that an idle connection was closed before using it again.
    if connection.sock and select.select([connection.sock], [], [], 0)[0]:
        connection.close()
    connection.request("POST", "/mcp", BODY, HEADERS)
    response = connection.getresponse()
    body = response.read()
    if response.status != 200 or json.loads(body)["result"].get("isError"):
        raise ValueError(f"{response.status} {body[:300]}")


def count(failure):
    with lock:
        counts["failed" if failure else "answered"] += 1
        if failure and len(counts["failures"]) < 10:
            counts["failures"].append(repr(failure))
        Path(report + ".new").write_text(json.dumps(counts))
        Path(report + ".new").replace(report)


def client(keep_alive):
    connection = http.client.HTTPConnection("127.0.0.1", int(port), timeout=300)
    while not stopping.is_set():
        try:
            call(connection)
        except (OSError, ValueError, KeyError, http.client.HTTPException) as failure:
            count(failure)
            connection.close()
            stopping.wait(0.5)
        else:
            count(None)
        if not keep_alive:
            connection.close()
        # Leaves some emulated CPU for whatever the test is doing.
        stopping.wait(0.3)


signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
for number in range(4):
    threading.Thread(target=client, args=(number % 2,)).start()
signal.sigwait({signal.SIGTERM})
stopping.set()
