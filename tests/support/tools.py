"""The real tools, in the test's own process, against a stand-in:

async with open_tools(fastly, token, sandbox={"timeout_seconds": 2}) as tools:
    reply = await tools.execute("return 1")  # the tool's JSON, parsed
"""

import json
import os
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from fastlymcpd.app.wiring import Parts, assemble
from fastlymcpd.broker.caller import Caller
from fastlymcpd.cli.mode import Mode
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from fastlymcpd.tools.definitions import TOOLS


@dataclass
class Tools:
    parts: Parts
    caller: Caller
    events: list  # audit events since the start

    async def call(self, name, text, progress=None, **caller):
        """The ToolResult. Keywords replace fields of the Caller."""
        argument = next(tool.argument for tool in TOOLS if tool.name == name)
        caller = replace(self.caller, request_id=str(uuid.uuid4()), **caller)
        return await self.parts.toolbox.call(name, {argument: text}, caller, progress)

    async def execute(self, code, **caller):
        return json.loads((await self.call("execute", code, **caller)).text)


@asynccontextmanager
async def open_tools(fastly, token=None, mode=Mode.REMOTE, credentials=None, **sections):
    """`sections` are tables of the config file."""
    defaults = {
        "api": {"url": fastly.url, "realtime_url": fastly.url},
        "sandbox": {"ready_children": 0},
        "audit": {"file": os.devnull},
    }
    tables = sections | {name: table | sections.get(name, {}) for name, table in defaults.items()}
    async with assemble(Settings.model_validate(tables), credentials or Credentials(), mode) as parts:
        events = []
        parts.audit.observe(events.append)
        yield Tools(parts, Caller("", token, token_id="token", customer_id="customer"), events)
