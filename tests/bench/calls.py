"""What the broker adds to API calls. Our side is a whole `execute`; the reference is the calls alone, warmed up."""

import asyncio
import json
from pathlib import Path
from statistics import median

import aiohttp

from tests.bench.baseline import run_node
from tests.bench.replies import LARGE
from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, multiple
from tests.bench.timing import in_turns, seconds, settle

CALLS = 200
ROUNDS = 21
FETCHES = 4  # in each Node; all but the last warm it up
FETCH_AND_COUNT = Path(__file__).with_name("fetch-and-count.mjs")


def sequential(rig):
    service_id = rig.fastly.customers[0]["services"][0]
    code = f"""
        let found = 0;
        for (let i = 0; i < {CALLS}; i++) {{
          if ((await serviceApi.getService({{service_id: '{service_id}'}})).id === '{service_id}') found++;
        }}
        return found;
    """

    async def open_session():
        return aiohttp.ClientSession(rig.fastly.url, headers={"Fastly-Key": rig.token}, raise_for_status=True)

    async def call_directly():
        for _ in range(CALLS):
            async with session.get(f"/service/{service_id}") as response:
                await response.json()

    with asyncio.Runner() as loop:
        session = loop.run(open_session())
        ours, theirs = _compare(rig, code, CALLS, lambda: seconds(lambda: loop.run(call_directly())))
        loop.run(session.close())
    yield multiple(f"{CALLS} sequential API calls", Figure(ours, "ms"), Figure(theirs, "ms", "bare aiohttp"), None)


def large_reply(rig):
    def fetch():
        fetched = json.loads(run_node(rig.node, FETCH_AND_COUNT, rig.fastly.url + LARGE.path, str(FETCHES)))
        if fetched["count"] != LARGE.count:
            raise CannotMeasure(f"a bare fetch counted {fetched['count']} versions, not {LARGE.count}")
        return fetched["seconds"][-1]

    ours, theirs = _compare(rig, LARGE.counting_code, LARGE.count, fetch)
    reference = Figure(theirs, "ms", "bare fetch and parse")
    yield multiple("A 3 MB reply reduced to a count", Figure(ours, "ms"), reference, ("<=", 3))


def _compare(rig, code, expected, reference):
    """The median seconds of an execution and of the reference, after a turn that warms up."""

    def execute():
        taken = seconds(lambda: client.execute(code, expected))
        settle(server)
        return taken

    with rig.server() as server, rig.client(server) as client:
        return [median(taken[1:]) for taken in in_turns([execute, reference], rig.scaled(ROUNDS) + 1)]
