import json
import re

from fastlymcpd.tools.definitions import INSTRUCTIONS
from tests.support.server import MODERN, Server, rpc
from tests.support.tools import open_tools


def test_the_tool_list_and_the_instructions_are_small(fastly):
    with Server(fastly) as server:
        listed = server.post(fastly.add_token(), rpc("tools/list", revision=MODERN))
    assert len(listed.json["result"]["tools"]) == 8
    assert len(listed.body) + len(json.dumps(INSTRUCTIONS)) < 8000
    assert all(
        len(text) < 2048 for text in (INSTRUCTIONS, *(each["description"] for each in listed.json["result"]["tools"]))
    )


async def test_the_recipe_in_the_instructions_works(fastly):
    service = fastly.add_service("shop", versions=2)
    recipe = re.search(r"^const .*^return .*?$", INSTRUCTIONS, re.MULTILINE | re.DOTALL)[0]
    async with open_tools(fastly, fastly.add_token().secret) as tools:
        reply = await tools.execute(f"const service_id = '{service.id}';\n{recipe}")
    assert reply["result"]["number"] == service.active.number == 3
    assert service.active.resources["backend"]["images"]["address"] == "images.example.com"
