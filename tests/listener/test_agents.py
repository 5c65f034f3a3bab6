"""Agent libraries, with scripted models, take a change from `search` to `apply`."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.fastly import StandIn
from tests.support.namespaces import private_network
from tests.support.nodes import CACHE

pytestmark = pytest.mark.extended

AGENTS = Path(__file__).with_name("agents")
VENV = CACHE / "agents"


@pytest.fixture(scope="module")
def api():
    """The libraries can report to their makers, so all of this module has only loopback."""
    if not (VENV / ".installed").exists():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the agent libraries are not in .cache; `make test-extended` installs them")
    with private_network(), StandIn() as stand_in:
        yield stand_in


@pytest.mark.parametrize("program", ["with_openai_agents.py", "with_pydantic_ai.py"])
def test_an_agent_finds_plans_and_applies_a_change(server, api, token, program):
    service = api.add_service("shop", token.customer, versions=2)
    env = {"MCP_URL": server.url, "FASTLY_API_TOKEN": token.secret}
    answer = json.loads(subprocess.check_output([VENV / "bin" / "python", AGENTS / program], env=env))
    assert answer["status"] == "applied"
    assert (service.active.number, service.active.resources["backend"]["images"]["address"]) == (
        3,
        "images.example.com",
    )
    calls = server.wait_for("mcp_request", method="tools/call", tokenId=token.id, count=5)
    assert [call["tool"] for call in calls] == ["search", "inspect", "execute_read_only", "plan", "apply"]
