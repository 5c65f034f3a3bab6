"""The search for secrets in JSON that holds none, with the prefilter and without."""

import asyncio
import json
from statistics import median

from fastlymcpd.shield.meter import Meter
from fastlymcpd.shield.scanner import find_secrets
from fastlymcpd.shield.shield import Shield
from tests.bench.replies import VersionList
from tests.bench.rig import CannotMeasure
from tests.bench.table import Figure, faster
from tests.bench.timing import samples

ROUNDS = 15


def scanning(rig):
    text = VersionList("scanned", 1_000_000).body()

    async def protect():
        # Returns nothing: Runner.run takes the repr of its task, and that of a 1 MB result costs more than the scan.
        if (await Shield.for_token(rig.token).protect(text)).json_text != text:
            raise CannotMeasure("the shield found a secret where there is none")

    def scan_each_string():
        meter = Meter()
        if any(find_secrets(string, meter) for string in _strings(json.loads(text))):
            raise CannotMeasure("the scanner found a secret where there is none")

    with asyncio.Runner() as loop:
        ours = median(samples(lambda: loop.run(protect()), rig.scaled(ROUNDS)))
    reference = Figure(median(samples(scan_each_string, rig.scaled(ROUNDS))), "ms", "string by string")
    yield faster("Scanning 1 MB of secret-free JSON", Figure(ours, "ms"), reference, (">=", 5))


def _strings(records):
    for record in records:
        yield from record
        yield from (value for value in record.values() if isinstance(value, str))
