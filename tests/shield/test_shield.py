import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.shield import fields, shield
from fastlymcpd.shield.fields import FieldCipher
from fastlymcpd.shield.jobs import MAX_CALLERS_AT_ONCE, TURN_SECONDS
from fastlymcpd.shield.outbound import Protected
from fastlymcpd.shield.shapes import ShapeCipher
from fastlymcpd.shield.shield import Shield
from tests.support.token_shapes import awkward_texts, make_token
from tests.support.waiting import wait_until

KEY = bytes(range(16))
DOCUMENT = json.dumps(make_token()).encode()
FRAGMENTS = st.sampled_from(["{", "{ENCRYPTED", ":", "siv:", '"', "}", FieldCipher.for_token("mine").seal("hunter2")])


@given(st.lists(awkward_texts | FRAGMENTS, max_size=6).map("".join))
async def test_what_is_shown_comes_back_as_it_was(text):
    protected = await Shield.for_token("mine").protect(json.dumps(text).encode())
    shown = json.loads(protected.json_text)
    if protected.withheld:
        assert "{ENCRYPTED:" in text
    else:
        assert await Shield.for_token("mine").open(shown, "code") == text


@pytest.mark.parametrize("size", [1, 10_000])
async def test_a_call_without_secrets_derives_no_key(size, monkeypatch):
    monkeypatch.setattr(shield, "shape_key", lambda _: pytest.fail("the shape key was derived"))
    monkeypatch.setattr(fields, "field_key", lambda _: pytest.fail("the field key was derived"))
    document = json.dumps(["www.example.com/a/long/path"] * size).encode()
    mine = Shield.for_token("mine")
    assert await mine.open("return 1", "code") == "return 1"
    assert await mine.protect(document) == Protected(document, 0)


async def test_the_key_comes_before_the_token_for_shapes_and_after_it_for_fields():
    async def outputs(one):
        return (await one.protect(DOCUMENT)).json_text, one.fields.seal("hunter2")

    by_token, by_key = await outputs(Shield.for_token("mine")), await outputs(Shield.for_key(KEY))
    assert await outputs(Shield.for_caller("mine", None, None)) == by_token
    assert await outputs(Shield.for_caller(None, KEY, None)) == by_key
    assert await outputs(Shield.for_caller("mine", KEY, None)) == (by_key[0], by_token[1])
    tweaked = await outputs(Shield.for_caller("mine", None, "prod"))
    by_neither = await outputs(Shield.for_caller(None, None, None))
    assert await outputs(Shield.for_caller(None, None, None)) == by_neither
    assert len({DOCUMENT, by_token[0], by_key[0], tweaked[0], by_neither[0]}) == 5


def test_a_key_of_the_wrong_size_is_refused():
    with pytest.raises(ValueError, match="16 bytes"):
        Shield.for_key(bytes(32))


@pytest.mark.parametrize(
    "callers", [["theirs"] * (MAX_CALLERS_AT_ONCE + 1), ["a", "b", "c", "d"]], ids=["one caller", "several"]
)
async def test_long_jobs_hold_up_neither_the_loop_nor_another_caller_and_stop_when_cancelled(monkeypatch, callers):
    slow = {make_token("npm_", seed) for seed in range(1000)}
    wrapped = []

    def wrap(_, secret):
        if secret in slow:
            wrapped.append(secret)
            time.sleep(TURN_SECONDS)
        return "wrapper"

    monkeypatch.setattr(ShapeCipher, "wrap", wrap)
    costly = json.dumps(list(slow)).encode()
    jobs = [asyncio.create_task(Shield.for_token(caller).protect(costly)) for caller in callers]
    await asyncio.to_thread(wait_until, lambda: wrapped)
    assert (await Shield.for_token("mine").protect(DOCUMENT)).json_text == b'"wrapper"'
    assert not any(job.done() for job in jobs)

    for job in jobs:
        job.cancel()
    await asyncio.wait(jobs)
    at_cancel = len(wrapped)
    for _ in range(20):  # Each would give a turn to any job that still ran.
        await Shield.for_token(callers[0]).protect(DOCUMENT)
    assert len(wrapped) <= at_cancel + len(set(callers))
