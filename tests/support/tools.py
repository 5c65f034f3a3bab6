"""The real tools, in the test's own process, against a stand-in:

async with open_tools(fastly, token, sandbox={"timeout_seconds": 2}) as tools:
    reply = await tools.execute("return 1")  # the tool's JSON, parsed
"""

import json
import os
import uuid
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from unittest.mock import patch

from fastlymcpd.app.options import REMOTE
from fastlymcpd.app.wiring import Parts, assemble
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.tools.definitions import TOOLS
from fastlymcpd.tools.finder import Finder
from tests.support.calls import make_caller


@dataclass
class Tools:
    parts: Parts
    caller: dict  # the arguments of make_caller
    events: list  # audit events since the start

    async def call(self, name, text, progress=None, **caller):
        """The ToolResult. Keywords replace fields of the Caller."""
        argument = next(tool.arguments[0].name for tool in TOOLS if tool.name == name)
        caller = make_caller(str(uuid.uuid4()), **self.caller | caller)
        return await self.parts.toolbox.call(name, {argument: text}, caller, progress)

    async def use(self, name, caller=None, **arguments):
        """Any tool's JSON, parsed. `caller` replaces arguments of make_caller."""
        caller = make_caller(str(uuid.uuid4()), **self.caller | (caller or {}))
        return json.loads((await self.parts.toolbox.call(name, arguments, caller)).text)

    async def execute(self, code, **caller):
        return json.loads((await self.call("execute", code, **caller)).text)


@asynccontextmanager
async def open_tools(fastly, token=None, mode=REMOTE, credentials=None, **sections):
    """`sections` are tables of the config file."""
    defaults = {
        "api": {"url": fastly.url, "realtime_url": fastly.url},
        "sandbox": {"ready_children": 0},
        "audit": {"file": os.devnull},
    }
    tables = sections | {name: table | sections.get(name, {}) for name, table in defaults.items()}
    assembly = assemble(Settings.model_validate(tables), credentials or Credentials(), mode)
    async with AsyncExitStack() as stack:
        # The search index is over half of the cost of a start. Left alone, it is built at the first search.
        with patch.object(Finder, "prepare"):
            parts = await stack.enter_async_context(assembly)
        events = []
        parts.audit.observe(events.append)
        yield Tools(parts, {"token": token, "token_id": "token", "customer_id": "customer"}, events)
