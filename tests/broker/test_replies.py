"""What a snippet gets from a call that succeeds."""

import base64
import json

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from tests.support.broker import placeholders
from tests.support.fastly import ALWAYS, Reply, StandIn

JSON = {"Content-Type": "application/json"}
LOOSE = b'{"version":"1", "prefer_ipv6":null,"force_ssl":"0","port":"443","new":[1.0,12345678901234567890,"\\u00e9"]}'


@pytest.mark.parametrize("headers", [JSON, {}], ids=["labelled", "unlabelled"])
async def test_every_method_passes_loose_and_unknown_fields_through_byte_for_byte(fastly, run, headers):
    fastly.script(Reply(200, LOOSE, headers), times=ALWAYS)
    operations = [operation for operation in load_catalog().operations if not operation.unavailable]
    not_json = set()
    for operation in operations:
        answer = await run.answer(operation.name, **placeholders(operation))
        is_stream = operation.method == "getLogEndpointErrors" and not headers
        assert answer.data == (b"[%s]" % LOOSE if is_stream else LOOSE), operation.name
        if answer.type != "json":
            not_json.add(operation.method)
    assert len(operations) > 690
    declared_text = set() if headers else {"getCustomVclRaw", "getCustomVclBoilerplate", "publish"}
    assert not_json == {"kvStoreGetItem"} | declared_text


async def test_bulk_purge_gives_the_map_of_keys_although_no_content_type_came(run, service):
    keys = {"surrogate_keys": ["a", "b"]}
    answer = await run.answer("PurgeApi.bulkPurgeTagWithHttpInfo", service_id=service.id, purge_response=keys)
    assert "content-type" not in answer.response["headers"]
    assert (answer.type, list(json.loads(answer.data))) == ("json", ["a", "b"])


async def test_a_version_as_text_and_a_null_boolean_are_passed_on(run, draft):
    snippet = await run.call("SnippetApi.createSnippet", **draft, name="s", type="recv", content="#")
    assert snippet["version"] == "1"
    assert (await run.call("BackendApi.getBackend", **draft, backend_name="origin"))["prefer_ipv6"] is None


async def test_a_large_reply_is_not_parsed(fastly, run, monkeypatch):
    body = json.dumps([{"id": index, "comment": "c" * 1000} for index in range(3000)]).encode()
    fastly.script(Reply(200, body, JSON))
    parsed, loads = [], json.loads
    monkeypatch.setattr(json, "loads", lambda text, **options: parsed.append(len(text)) or loads(text, **options))
    assert (await run.answer("ServiceApi.listServices")).data == body
    assert max(parsed) < 100


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(204), None),
        (Reply(200, b"", JSON), None),
        (Reply(200, b" \n"), None),
        (Reply(207, b"[1]", {"Content-Type": "Application/vnd.api+JSON; ext=bulk"}), [1]),
        (Reply(200, "[1]", {"Content-Type": "text/plain"}), "[1]"),
        (Reply(200, "<html>é", {"Content-Type": "text/html"}), "<html>é"),
        (Reply(200, "{broken"), "{broken"),
        (Reply(200, "NaN"), "NaN"),
        (Reply(200, "[" * 5000), "[" * 5000),
        (Reply(200, b"\xff\\u0041"), b"\xff\\u0041"),
        (Reply(200, '{"a":1}\r\n\n{"a":2}\n', {"Content-Type": "application/x-ndjson"}), [{"a": 1}, {"a": 2}]),
        (Reply(200, '{"a":1}\n{"a"', {"Content-Type": "application/x-ndjson"}), '{"a":1}\n{"a"'),
        (Reply(200, '{"a":1}\n{"a":2}\n'), [{"a": 1}, {"a": 2}]),
        (Reply(200, {"a": 1}, gzip=True), {"a": 1}),
    ],
    ids=range(14),
)
async def test_kinds_of_body(fastly, run, reply, expected):
    fastly.script(reply)
    assert await run.call("fastly.request", path="/anything") == expected


@pytest.mark.parametrize("value", ["", " ", "123", '{"password":"\\u0041"}', "\ufeffé", b"\xff\x00\xfe"])
async def test_a_kv_value_crosses_both_ways_and_is_never_parsed(fastly, run, value):
    item = {"store_id": fastly.customer.add_kv_store().id, "key": "k"}
    body = {"$bytes": base64.b64encode(value).decode()} if isinstance(value, bytes) else value
    assert await run.call("KvStoreItemApi.kvStoreUpsertItem", **item, body=body) is None
    assert await run.call("KvStoreItemApi.kvStoreGetItem", **item) == value
    assert await run.call("fastly.request", path=f"/resources/stores/kv/{item['store_id']}/keys/k") == value


async def test_a_kv_value_labelled_as_json_is_still_text(fastly, run):
    fastly.script(Reply(200, b"[1]", JSON))
    assert await run.call("KvStoreItemApi.kvStoreGetItem", store_id="s", key="k") == "[1]"


@pytest.mark.parametrize(
    ("name", "options"), [("ServiceApi.listServices", {}), ("fastly.request", {"path": "/service"})]
)
async def test_a_twin_has_the_status_and_the_headers_and_nothing_of_the_request(fastly, run, name, options):
    fastly.script(Reply(200, [], {"X-Served-By": "edge", "Set-Cookie": "session=1"}))
    answer = await run.answer(f"{name}WithHttpInfo", **options)
    assert set(answer.response) == {"status", "headers"}
    assert (answer.response["status"], answer.response["headers"]["x-served-by"]) == (200, "edge")
    assert "set-cookie" not in answer.response["headers"]
    assert (await run.answer(name, **options)).response is None


async def test_realtime_calls_reach_the_realtime_origin(fastly, brokers):
    with StandIn() as realtime:
        realtime.script(Reply(200, {"Data": []}), times=ALWAYS)
        run = await brokers.run(api={"realtime_url": realtime.url})
        await run.call("RealtimeApi.getStatsLastSecond", service_id="s", timestamp_in_seconds=0)
        await run.call("fastly.request", path="/v1/channel/s/ts/0")
        await run.call("fastly.request", path="/service")
    assert [request.path for request in realtime.requests] == ["/v1/channel/s/ts/0"] * 2
    assert [request.path for request in fastly.requests] == ["/service"]
