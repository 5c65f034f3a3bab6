"""A KV batch goes as NDJSON, and no value is stored in an encoding that the snippet did not mean."""

import base64
import json

import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.fields import all_fields, has_unreadable_json
from fastlymcpd.broker.request.kv_batch import MAX_ITEMS
from tests.support.calls import build_raw_request, build_request
from tests.support.fastly import Reply
from tests.support.options import operation
from tests.support.tools import open_tools

PATH = "/resources/stores/kv/s/batch"
NDJSON = "application/x-ndjson"
LINE = '{"key":"a","value":"b25l"}'
LINES = f'{LINE}\n{{"key":"b","value":"dHdv"}}'


def batch(items):
    return build_request(operation("kvStoreUpsertBatch"), {"store_id": "s", "items": items})


async def test_a_snippets_items_arrive_as_lines_with_their_values_in_base64(fastly):
    reply = {"type": "", "title": "success", "errors": []}
    fastly.script(Reply(200, reply))
    async with open_tools(fastly, fastly.add_token().secret, changes={"record": False}) as tools:
        result = await tools.execute(
            r"""return await kvStoreItemApi.kvStoreUpsertBatch({ store_id: "s", items: [
                { key: "line\nbreak", text: "é😀\n" },
                { key: "b", base64: "/wA=", metadata: "m", time_to_live_sec: 60, background_fetch: undefined },
            ] });"""
        )
    [sent] = fastly.requests
    assert (result["result"], sent.verb, sent.target, sent.headers["Content-Type"]) == (reply, "PUT", PATH, NDJSON)
    assert [json.loads(line) for line in sent.body.split(b"\n")] == [
        {"key": "line\nbreak", "value": "w6nwn5iACg=="},
        {"key": "b", "value": "/wA=", "metadata": "m", "time_to_live_sec": 60},
    ]


@pytest.mark.parametrize("text", ["", "test", "dGVzdA==", '{"a": 1}'])
def test_text_is_stored_as_it_is_even_if_it_looks_encoded(text):
    assert base64.b64decode(json.loads(batch([{"key": "k", "text": text}]).body)["value"]).decode() == text


@pytest.mark.parametrize("text", [LINE, LINES, f"{LINES}\n", f"{LINE}\r\n  {LINE}\r\n"])
def test_ready_ndjson_is_sent_unchanged(text):
    assert batch(text).body == text.encode()


@pytest.mark.parametrize(
    ("items", "error"),
    [
        ([{"key": "k", "value": "test"}], r"`items\[0\]` has the unknown field `value`"),
        ([{"key": "k", "text": "a"}, {"key": "k", "text": "a", "ttl": 1}], r"`items\[1\]` has the unknown field `ttl`"),
        ([{"key": "k"}], "needs either"),
        ([{"key": "k", "text": "a", "base64": "YQ=="}], "needs either"),
        ([{"key": "k", "text": {"a": 1}}], "needs either"),
        ([{"key": "k", "base64": "not encoded"}], "needs either"),
        ([{"key": "k", "base64": "YQ"}], "needs either"),
        ([{"key": "k", "base64": "é"}], "needs either"),
        ([{"key": "k", "text": "\ud83d"}], "surrogate"),
        ([{"key": "", "text": "a"}], "`key` is a string"),
        ([LINE], "`key` is a string"),
        ({"k": "v"}, "must be an array"),
        ([], "at least one"),
        ([{}] * (MAX_ITEMS + 1), "over 10000 items"),
        (f"{LINE}\n" * (MAX_ITEMS + 1), "over 10000 items"),
        ("", "Line 1 .* not a JSON object"),
        (f"[{LINE}]", "Line 1 .* not a JSON object"),
        (f'{LINE}\n{{"key":"b","value":"plain text"}}', "Line 2 .* no `value` in Base64"),
        ('{"key":"b","text":"a"}', "Line 1 .* no `value` in Base64"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_what_could_be_stored_wrongly_is_refused(items, error):
    with pytest.raises(CallError, match=error):
        batch(items)


def test_the_largest_batch_is_sent_whole():
    body = batch([{"key": str(number), "text": ""} for number in range(MAX_ITEMS)]).body
    assert body.count(b"\n") + 1 == MAX_ITEMS
    assert batch(body.decode() + "\n").body == body + b"\n"


@pytest.mark.parametrize(
    ("body", "sent"),
    [(LINES, LINES), (LINES.encode(), LINES), (list(map(json.loads, LINES.split())), LINES), (json.loads(LINE), LINE)],
)
def test_a_raw_request_is_labelled_ndjson(body, sent):
    request = build_raw_request("PUT", PATH, None, body)
    assert (request.headers["Content-Type"], request.body) == (NDJSON, sent.encode())


def test_every_line_is_read_back_for_policy():
    request = batch(f"{LINES}\n")
    assert not has_unreadable_json(request)
    assert [value for name, value in all_fields(request) if name == "key"] == ["a", "b"]
