"""How the stand-in Fastly misbehaves."""

import random

from tests.soak.snippets import PLANNED_KEY
from tests.support.fastly import Reply, Reset, Stall, Truncate, rate_limited, redirect

WRITE_TIMEOUT_SECONDS = 2
REDIRECTED = "/redirected"
CALM_ANSWERS = 18  # in each deck, beside one of each fault

# Each takes the usual answer.
FAULTS = {
    "short stall": lambda usual: Stall(0.3, then=usual),
    "long stall": lambda usual: Stall(WRITE_TIMEOUT_SECONDS + 2, then=usual),
    "reset": lambda _: Reset(),
    "truncation": Truncate,
    "redirect": lambda _: redirect(REDIRECTED),
    "429": lambda _: rate_limited(),
    "500": lambda _: Reply(500, {"msg": "Internal server error"}),
    "502": lambda _: Reply(502, "<html><body>Bad Gateway</body></html>", {"Content-Type": "text/html"}),
    "503": lambda _: Reply(503),
}
NOT_TAKEN = ("redirect", "503")  # With the other faults, Fastly carries out a planned write all the same.


def deal(cards, seed):
    """Endless shuffles of one deck: a seeded order, in which no card can stay away for long."""
    chance = random.Random(seed)
    while True:
        yield from chance.sample(cards, len(cards))


class Weather:
    """A script for every request. It answers `execute`'s writes itself, since their marks name nothing that exists."""

    def __init__(self, evidence, seed):
        self.stormy = False
        self._evidence = evidence
        self._canaries = {caller.token: caller.canary for caller in evidence.callers}
        cards = [*FAULTS, *[None] * CALM_ANSWERS]
        self._decks = {
            "read": deal(cards, f"{seed} read"),
            "write": deal(cards, f"{seed} write"),
            "planned write": deal(cards, f"{seed} planned write"),
            "token check": deal(cards + [None] * 60, f"{seed} token check"),
        }

    async def act(self, exchange):
        request = exchange.request
        if request.verb != "GET" and PLANNED_KEY.search(request.path):
            return await self._planned_write(exchange).act(exchange)
        if request.verb == "GET":
            what, usual = "token check" if request.path == "/tokens/self" else "read", exchange.apply()
        else:
            what, usual = "write", Reply(200, {"owner": self._canaries.get(request.token), "path": request.path})
        if not (fault := self.stormy and next(self._decks[what])):
            return await usual.act(exchange)
        self._evidence.count(f"{fault} of a {what}")
        return await FAULTS[fault](usual).act(exchange)

    def _planned_write(self, exchange):
        if not (fault := self.stormy and next(self._decks["planned write"])):
            return exchange.apply()
        self._evidence.count(f"{fault} of a planned write")
        if fault == "429":
            return rate_limited(retry_after=1)  # an apply would wait out the usual hour
        return FAULTS[fault](None if fault in NOT_TAKEN else exchange.apply())
