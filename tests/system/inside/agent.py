"""The guest's end of the command channel: runs commands and writes files for the host, as root, one at a time.

A message, in either direction, is one line of JSON followed by `size` bytes.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

PORT = Path("/dev/virtio-ports/commands")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8", "DEBIAN_FRONTEND": "noninteractive"}


def run(request, stdin):
    # Files, not pipes: a command may leave a process behind that holds them open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            status = subprocess.run(
                request["argv"], input=stdin, stdout=out, stderr=err, env=ENVIRONMENT, timeout=request["timeout"]
            ).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            status = 127
            err.write(str(error).encode())
            err.flush()
        out.seek(0)
        err.seek(0)
        return {"status": status, "stderr": err.read().decode(errors="replace")}, out.read()


def write(request, content):
    path = Path(request["path"])
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(request["mode"])
    except OSError as error:
        return {"status": 1, "stderr": str(error)}, b""
    return {"status": 0, "stderr": ""}, b""


def main():
    while not PORT.exists():
        time.sleep(0.2)
    port = PORT.open("r+b", buffering=0)
    reader, writer = (open(port.fileno(), mode, closefd=False) for mode in ("rb", "wb"))  # noqa: SIM115

    def send(header, payload):
        writer.write(json.dumps({**header, "size": len(payload)}).encode() + b"\n" + payload)
        writer.flush()

    send({"id": "booted"}, b"")
    while True:
        line = reader.readline()
        if not line.endswith(b"\n"):  # No host is connected.
            time.sleep(0.2)
            continue
        request = json.loads(line)
        payload = reader.read(request["size"])
        if len(payload) == request["size"]:
            header, output = (run if "argv" in request else write)(request, payload)
            send({**header, "id": request["id"]}, output)


if __name__ == "__main__":
    main()
