"""No bytes from a child raise anything but the two errors that the reader promises."""

import asyncio
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.sandbox import protocol
from fastlymcpd.tools.result import encode
from tests.support.sandbox import SETUP

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)
VALID = [
    {"kind": "call", "id": 1, "class": "A", "method": "b"},
    {"kind": "console", "level": "log", "text": "x"},
    {"kind": "result", "bytes": 1, "hints": [], "truncated": False, "preview": 1},
    {"kind": "error", "cause": "thrown", "message": "x", "status": 1, "rateLimit": {}, "line": None},
]


@st.composite
def frames(draw):
    head = dict(draw(st.sampled_from(VALID)))
    head |= draw(st.dictionaries(st.sampled_from(list(head)), values, max_size=1))
    encoded, body = json.dumps(head).encode(), draw(st.just(b"") | st.binary(max_size=8))
    whole = struct.pack(">II", len(encoded), len(body)) + encoded + body
    return whole[: draw(st.none() | st.integers(0, len(whole)))]


async def read_all(data):
    stream = asyncio.StreamReader()
    stream.feed_data(data)
    stream.feed_eof()
    heads = []
    try:
        while True:
            heads.append((await protocol.read_frame(stream, SETUP))[0])
    except (EOFError, protocol.ProtocolError):
        return heads


@given(st.lists(frames() | st.binary(max_size=20), max_size=3))
async def test_what_is_accepted_can_be_passed_on_as_json(pieces):
    for head in await read_all(b"".join(pieces)):
        protocol.check_json(encode(head.model_dump()))


@pytest.mark.parametrize("value", ["%s", '{"a": [%s]}'])
@pytest.mark.parametrize(
    "head",
    ['{"kind":"result","bytes":1,"preview":%s}', '{"kind":"error","cause":"thrown","message":"","rateLimit":%s}'],
)
async def test_a_number_that_json_cannot_write_is_refused_at_any_depth(head, value):
    for number, accepted in (("1e308", 1), ("1e999", 0), ("NaN", 0), ("-Infinity", 0)):
        encoded = (head % (value % number)).encode()
        assert len(await read_all(struct.pack(">II", len(encoded), 0) + encoded)) == accepted
