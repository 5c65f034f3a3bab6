"""What test_gvisor.py runs inside gVisor. It prints one JSON object."""

import asyncio
import json
import shutil
from pathlib import Path

from fastlymcpd.linux import proc
from fastlymcpd.sandbox.node import find_node
from tests.support.fastly import StandIn
from tests.support.jail import jailed
from tests.support.server import Server

FULL_POWERS = Path(__file__).parents[1] / "sandbox/programs/full_powers.cjs"


def supervise(fastly):
    fastly.add_service("shop")
    service = Server(fastly, command=("supervise",), config='sandbox.ready_children = 0\nsupervisor.user = "nobody"')
    service.directory.chmod(0o755)
    service.audit_path.touch(0o600)
    shutil.chown(service.audit_path, "nobody")
    with service:
        reply = service.execute(fastly.add_token(), "return (await serviceApi.listServices())[0].name")
        return {
            "result": reply.data.get("result"),
            "layers": service.wait_for("startup")[0]["layers"],
            "status": proc.status(service.pid),
            "exit": service.stop(),
        }


async def write_a_file():
    """How a child ends without the filter, and with it."""
    node, endings = await find_node("node"), []
    for changes in ({"seccomp": None}, {}):
        async with jailed(node, FULL_POWERS, "write", "/dev/null", rlimits=[], **changes) as child:
            said = (await child.stdout.read()).decode().strip()
            endings.append("violation" if (await child.wait()).violation else said)
    return endings


if __name__ == "__main__":
    with StandIn() as stand_in:
        print(json.dumps(supervise(stand_in) | {"write": asyncio.run(write_a_file())}))
