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
from tests.bench.timing import samples, settle

CALLS = 200
ROUNDS = 15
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
    ours = _execute(rig, code, CALLS)

    async def open_session():
        return aiohttp.ClientSession(rig.fastly.url, headers={"Fastly-Key": rig.token}, raise_for_status=True)

    async def call_directly():
        for _ in range(CALLS):
            async with session.get(f"/service/{service_id}") as response:
                await response.json()

    with asyncio.Runner() as loop:
        session = loop.run(open_session())
        theirs = median(samples(lambda: loop.run(call_directly()), rig.scaled(ROUNDS)))
        loop.run(session.close())
    yield multiple(f"{CALLS} sequential API calls", ours, Figure(theirs, "ms", "bare aiohttp"), ("<=", 3))


def large_reply(rig):
    ours = _execute(rig, LARGE.counting_code, LARGE.count)
    fetched = json.loads(run_node(rig.node, FETCH_AND_COUNT, rig.fastly.url + LARGE.path, str(rig.scaled(ROUNDS) + 1)))
    if fetched["count"] != LARGE.count:
        raise CannotMeasure(f"a bare fetch counted {fetched['count']} versions, not {LARGE.count}")
    reference = Figure(median(fetched["seconds"][1:]), "ms", "bare fetch and parse")
    yield multiple("A 3 MB reply reduced to a count", ours, reference, ("<=", 3))


def _execute(rig, code, expected):
    with rig.server() as server, rig.client(server) as client:
        taken = samples(lambda: client.execute(code, expected), rig.scaled(ROUNDS), before=lambda: settle(server))
    return Figure(median(taken), "ms")
