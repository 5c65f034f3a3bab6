"""Runs snippets in a real sandbox, with a function of the test's in the broker's place."""

import json
from contextlib import closing
from dataclasses import dataclass, field

from fastlymcpd.config.sandbox import SandboxSettings
from fastlymcpd.sandbox.console import ConsoleLog
from fastlymcpd.sandbox.deadline import Deadline
from fastlymcpd.sandbox.outcome import Returned, Threw
from fastlymcpd.sandbox.protocol import Reply
from fastlymcpd.sandbox.sandbox import Sandbox
from fastlymcpd.tools.shaping import child_setup
from tests.support.calls import ample_resources

CLASSES = ("ServiceApi", "VersionApi", "PurgeApi", "KvStoreItemApi")
SETUP = child_setup(CLASSES, 100_000, None, 8_000_000)


def open_sandbox(node="node", setup=SETUP, **settings):
    return Sandbox(SandboxSettings(node=node, **{"ready_children": 0} | settings), setup)


async def echo(api_class, method, options):
    return Reply("json", json.dumps({"class": api_class, "method": method, "options": json.loads(options)}).encode())


@dataclass
class Ran:
    ending: object
    console: ConsoleLog
    pid: int
    calls: list = field(default_factory=list)  # (class, method, options)

    @property
    def value(self):
        assert isinstance(self.ending, Returned), self.ending
        return json.loads(self.ending.json)

    @property
    def error(self):
        assert isinstance(self.ending, Threw), self.ending
        return self.ending.head

    @property
    def hint(self):
        return " ".join(self.ending.head.hints)

    @property
    def lines(self):
        return [line.text for line in self.console.lines]


async def run(sandbox, code, answer=echo, seconds=None):
    calls = []

    async def recording(api_class, method, options):
        calls.append((api_class, method, json.loads(options)))
        return await answer(api_class, method, options)

    child = await sandbox.pool.take()
    console = ConsoleLog(100_000)
    deadline = Deadline(seconds or sandbox.settings.timeout_seconds)
    with closing(ample_resources()) as resources:
        ending = await sandbox.run(child, code, recording, console, deadline, resources.share("", ""))
    return Ran(ending, console, child.pid, calls)
