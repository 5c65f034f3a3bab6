"""Token validation and budgets against the stand-in, on a clock that the test moves."""

import asyncio
import gc
from collections import Counter
from contextlib import AsyncExitStack

import pytest
from multidict import CIMultiDict, CIMultiDictProxy

from fastlymcpd.auth.address import ClientAddress
from fastlymcpd.auth.buckets import Buckets, take
from fastlymcpd.auth.callers import RemoteCallers
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.auth.refusal import Refusal
from fastlymcpd.auth.token_cache import Identities
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.listener.http.errors import refusal_response
from tests.support.calls import make_caller
from tests.support.fastly import ALWAYS, Reply, Reset, Stall, random_text, rate_limited, redirect

OFFICE, ELSEWHERE = ClientAddress("192.0.2.1", "192.0.2.1"), ClientAddress("192.0.2.2", "192.0.2.2")
SELF = ("GET", "/tokens/self")


class Clock:
    now = 4_000_000_000.0  # later than today, so that the stand-in takes a token which expires by this clock

    def __call__(self):
        return self.now


class Door:
    def __init__(self, client, clock, **identity):
        settings = Settings.model_validate({"identity": identity})
        self.identities = Identities(settings.identity, client, clock, clock)
        self._callers = RemoteCallers(settings, self.identities, clock, from_bearer=True)

    async def visit(self, token, source=OFFICE):
        headers = CIMultiDictProxy(CIMultiDict({"Fastly-Key": getattr(token, "secret", token)}))
        self._callers.charge(headers, source)
        async with self._callers.authenticate("request", headers, source) as visit:
            return visit

    async def knock(self, token, source=OFFICE):
        """How the cache was used, or why the token was refused."""
        try:
            return (await self.visit(token, source)).cache_use
        except Refusal as refusal:
            self.refusal = refusal
            return refusal.category

    async def knock_all(self, tokens):
        return Counter(await asyncio.gather(*map(self.knock, tokens)))


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
async def client(fastly):
    async with FastlyClient(ApiSettings(url=fastly.url, realtime_url=fastly.url)) as client:
        yield client


@pytest.fixture
async def make_door(client, clock):
    def make(**identity):
        door = Door(client, clock, **{"lookup_seconds": 60} | identity)
        stack.push_async_callback(door.identities.close)
        return door

    async with AsyncExitStack() as stack:
        yield make


@pytest.fixture
def door(make_door):
    return make_door()


async def test_a_revoked_token_is_out_within_60_seconds_however_often_it_is_used(fastly, door, clock):
    token = fastly.add_token()
    assert await door.knock(token) == "miss"
    token.revoke()
    for _ in range(59):
        clock.now += 1
        assert await door.knock(token) == "hit"
    clock.now += 1
    assert await door.knock(token) == "key_rejected"


async def test_a_slow_answer_does_not_stretch_the_60_seconds(fastly, door, clock):
    token, stall = fastly.add_token(), fastly.script(Stall(applied=True), *SELF)
    first = asyncio.create_task(door.knock(token))
    await fastly.until(*SELF)
    token.revoke()
    clock.now += 4
    stall.release()
    assert await first == "miss"
    clock.now += 56
    assert await door.knock(token) == "key_rejected"


async def test_a_token_is_out_when_it_expires(fastly, door, clock):
    token = fastly.add_token(expires_at=clock.now + 10)
    assert await door.knock(token) == "miss"
    clock.now += 10
    assert await door.knock(token) == "key_expired"


async def test_no_token_is_kept(fastly, door):
    good, bad = fastly.add_token().secret, random_text(32)
    assert await door.knock_all([good, bad]) == {"miss": 1, "key_rejected": 1}
    await asyncio.sleep(0)
    held, queue = {}, [value for name, value in vars(door.identities).items() if name != "_client"]
    while queue:
        if id(value := queue.pop()) not in held and not callable(value):
            held[id(value)] = value
            queue += gc.get_referents(value)
    texts = [value.decode("latin-1") if isinstance(value, bytes) else value for value in held.values()]
    assert fastly.customer.id in texts
    assert not any(good in text or bad in text for text in texts if isinstance(text, str))


async def test_one_lookup_serves_all_who_wait_even_if_the_first_leaves(fastly, door):
    token, stall = fastly.add_token(), fastly.script(Stall(), *SELF)
    first = asyncio.create_task(door.knock(token))
    others = [asyncio.create_task(door.knock(token)) for _ in range(20)]
    await fastly.until(*SELF)
    first.cancel()
    stall.release()
    assert await asyncio.gather(*others) == ["coalesced"] * 20
    assert len(fastly.requests) == 1


async def test_the_ids_of_each_kind_of_token(fastly, door, make_door):
    async def ids(token):
        caller = (await door.visit(token)).caller.principal
        return caller.token_id == token.id, caller.user_id, caller.customer_id

    person, robot = fastly.add_token(), fastly.add_token(automation=True, shows_customer=False)
    assert await ids(person) == (True, person.user_id, fastly.customer.id)
    assert fastly.received("GET", "/current_customer") == []
    assert await ids(robot) == (True, None, fastly.customer.id)
    nameless = fastly.add_token(automation=True, shows_customer=False)
    fastly.script(Reply(403), "GET", "/current_customer", times=ALWAYS)
    assert await ids(nameless) == (True, None, None)
    assert await make_door(allowed_customers=[fastly.customer.id]).knock(nameless) == "customer_not_allowed"


@pytest.mark.parametrize(
    "answer",
    [
        Reset(),
        redirect("/tokens/self"),
        Reply(200, "<html>"),
        Reply(200, []),
        Reply(200, b"[" * 50_000),
        Reply(200, {"id": "a\nb"}),
        Reply(200, {"id": 7}),
        Reply(200, {"id": "a", "expires_at": "soon"}),
        Reply(200, {"id": "a", "expires_at": 0}),
        Reply(200, {"id": "a", "padding": "x" * 1_100_000}),
    ],
)
async def test_an_unusable_answer_lets_nobody_in_and_is_not_remembered(fastly, door, answer):
    token = fastly.add_token()
    fastly.script(answer, *SELF)
    assert await door.knock(token) == "validation_unavailable"
    assert await door.knock(token) == "miss"


@pytest.mark.parametrize(("times", "outcome"), [(1, "miss"), (2, "validation_unavailable")])
async def test_one_5xx_is_retried(fastly, door, times, outcome):
    fastly.script(Reply(502), *SELF, times=times)
    assert await door.knock(fastly.add_token()) == outcome
    assert len(fastly.requests) == 2


@pytest.mark.parametrize("fields", [{"expires_at": ""}, {"services": [f"{n:022}" for n in range(3000)]}], ids=range(2))
async def test_an_empty_expiry_and_a_long_list_of_services_are_fine(fastly, door, fields):
    fastly.script(Reply(200, {"id": "t", "customer_id": "c", **fields}), *SELF)
    assert await door.knock(fastly.add_token()) == "miss"


@pytest.mark.parametrize("status", [403, 404])
async def test_current_user_stands_in_for_tokens_self(fastly, door, status):
    token = fastly.add_token()
    fastly.script(Reply(status, {"msg": "No"}), *SELF)
    known = (await door.visit(token)).caller.principal
    assert (known.token_id, known.user_id, known.customer_id) == (None, token.user_id, fastly.customer.id)


@pytest.mark.parametrize(
    ("answer", "outcome", "next_time"),
    [
        (Reply(403, {"msg": "No"}), "key_rejected", "key_rejected"),
        (Reply(403, "<html>Blocked</html>"), "validation_unavailable", "miss"),
        (Reply(404), "validation_unavailable", "miss"),
    ],
)
async def test_only_the_api_itself_can_reject_a_token(fastly, door, answer, outcome, next_time):
    token = fastly.add_token()
    fastly.script(answer, times=2)
    assert [await door.knock(token) for _ in range(2)] == [outcome, next_time]


async def test_a_silent_fastly_is_given_up_on(fastly, make_door):
    fastly.script(Stall(), *SELF)
    assert await make_door(lookup_seconds=0.05).knock(fastly.add_token()) == "validation_unavailable"


@pytest.mark.parametrize(
    ("sent", "passed_on"), [(7, 7), (9999, 300), ("Fri, 01 Jan 2100 00:00:00 GMT", 300), ("soon", 60), (None, 60)]
)
async def test_fastlys_rate_limit_is_passed_on(fastly, door, sent, passed_on):
    token = fastly.add_token()
    fastly.script(rate_limited(sent), *SELF)
    assert [await door.knock(token) for _ in range(2)] == ["validation_rate_limited"] * 2
    assert refusal_response(door.refusal).headers["Retry-After"] == str(passed_on)
    assert len(fastly.requests) == 1


async def test_lookups_are_bounded(fastly, make_door):
    door, stall = make_door(max_lookups=2, max_waiting_lookups=3), fastly.script(Stall(), *SELF, times=ALWAYS)
    waiting = asyncio.gather(*(door.knock(fastly.add_token()) for _ in range(5)))
    await fastly.until(*SELF, count=2)
    assert await door.knock(fastly.add_token()) == "validation_queue_full"
    assert len(fastly.requests) == 2
    stall.release()
    assert await waiting == ["miss"] * 5


async def test_the_defaults_carry_an_office_while_one_loops_on_a_bad_token_and_one_floods(fastly, door, clock):
    engineers, flooder, bad = [fastly.add_token() for _ in range(200)], fastly.add_token(), random_text(32)
    served, abuse = Counter(), Counter()
    for second in range(0, 80, 10):
        for _ in range(2100):
            abuse.update([await door.knock(bad), await door.knock(flooder)])
        served += await door.knock_all(engineers[: 130 + second] * 2)  # newcomers keep arriving
        clock.now += 10
    assert served.keys() == {"miss", "coalesced", "hit"}
    assert abuse["request_budget_exhausted"] > 0
    assert len(fastly.received(token=bad)) == 8


async def test_guessing_tokens_is_stopped_and_costs_known_neighbours_nothing(fastly, door, clock):
    regular, newcomer = fastly.add_token(), fastly.add_token()
    assert await door.knock(regular) == "miss"
    clock.now += 61
    guesses = Counter([await door.knock(f"guess-{n}") for n in range(5100)])
    assert guesses == {"key_rejected": 60, "validation_budget_exhausted": 4940, "request_budget_exhausted": 100}
    assert len(fastly.requests) == 61
    assert await door.knock(regular) == "miss"
    assert await door.knock(newcomer) == "request_budget_exhausted"
    assert await door.knock(newcomer, ELSEWHERE) == "miss"
    clock.now += door.refusal.retry_after_seconds
    assert await door.knock(fastly.add_token()) == "miss"


async def test_guesses_that_are_sent_together_are_stopped_too(fastly, make_door):
    door = make_door(max_lookups=1, address_failures_per_minute=5)
    assert await door.knock_all([f"guess-{n}" for n in range(40)]) == {
        "key_rejected": 5,
        "validation_budget_exhausted": 35,
    }


@pytest.mark.parametrize(("setting", "elsewhere"), [("address", "miss"), ("total", "validation_budget_exhausted")])
async def test_new_tokens_are_budgeted(fastly, make_door, setting, elsewhere):
    door = make_door(**{f"{setting}_lookups_per_minute": 3})
    assert await door.knock_all([fastly.add_token() for _ in range(4)]) == {"miss": 3, "validation_budget_exhausted": 1}
    assert door.refusal.retry_after_seconds == 20
    assert await door.knock(fastly.add_token(), ELSEWHERE) == elsewhere


def test_a_full_table_of_buckets_forgets_the_quiet_and_not_the_flooder(clock):
    buckets = Buckets(burst=1, per_second=1, clock=clock, max_keys=3)
    assert take((buckets, "flooder")) == 0
    for key in range(10):
        assert (take((buckets, key)), take((buckets, "flooder"))) == (0, 1)
    assert (buckets.wait_seconds(0), buckets.wait_seconds(9)) == (0, 1)


async def test_the_servers_own_token_is_looked_up_once(fastly, client, clock):
    token = fastly.add_token()
    own, caller = OwnToken(client, token.secret, clock, patience_seconds=60), make_caller("request", token.secret)
    assert fastly.requests == []
    assert {named.principal.token_id for named in await asyncio.gather(own.identify(caller), own.identify(caller))} == {
        token.id
    }
    clock.now += 1000
    assert (await own.identify(caller)).principal.customer_id == fastly.customer.id
    assert len(fastly.requests) == 1
    assert await OwnToken(client, None).identify(caller) == caller


async def test_a_failed_lookup_of_the_own_token_is_retried_rarely_and_unwaited(fastly, client, clock):
    token = fastly.add_token()
    own, caller = OwnToken(client, token.secret, clock, patience_seconds=60), make_caller("request", token.secret)
    fastly.script(Reply(503), *SELF, times=2)
    assert [await own.identify(caller) for _ in range(3)] == [caller] * 3
    assert len(fastly.requests) == 2
    stall = fastly.script(Stall(), *SELF)
    clock.now += 60
    assert await own.identify(caller) == caller
    await fastly.until(*SELF, count=3)
    stall.release()
    while (await own.identify(caller)).principal.token_id is None:
        await asyncio.sleep(0.005)
    assert len(fastly.requests) == 3


async def test_a_silent_fastly_does_not_hold_up_the_own_tokens_call(fastly, client):
    fastly.script(Stall(), *SELF)
    own, caller = OwnToken(client, "any", patience_seconds=0.01), make_caller("request", "any")
    assert await own.identify(caller) == caller
    await own.close()
