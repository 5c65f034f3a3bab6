"""The `api_call` records."""

import contextlib
import threading
from urllib.parse import unquote

import pytest

from fastlymcpd.audit.lines import FileSink
from fastlymcpd.audit.log import AuditLog
from fastlymcpd.broker.errors import CallError
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Location
from tests.support.audit import read_records
from tests.support.broker import placeholders
from tests.support.fastly import ALWAYS, Reply
from tests.support.token_shapes import make_token

CLONE = "VersionApi.cloneServiceVersion"


class FaultySink:
    """A real file sink, behind a disk that is full or that hangs."""

    def __init__(self, path, fault):
        self._sink, self._fault = FileSink(path), fault
        self.mended = threading.Event()

    def write(self, record):
        if self._fault == "full" and not self.mended.is_set():
            raise OSError(28, "No space left on device")
        self.mended.wait()
        self._sink.write(record)

    def close(self):
        self._sink.close()


@pytest.fixture(params=["full", "stuck"])
def faulty_log(request, tmp_path):
    sink = FaultySink(tmp_path / "faulty.jsonl", request.param)
    with contextlib.closing(AuditLog(sink, timeout_seconds=0.7)) as log:
        yield log
        sink.mended.set()


async def test_a_read_has_one_record_however_often_it_is_tried(fastly, brokers, run, trail, draft):
    fastly.script(Reply(503))
    await run.call("BackendApi.getBackendWithHttpInfo", **draft, backend_name="origin")
    [record] = trail.records()
    assert record.pop("durationMs") >= 0
    assert all(record.pop(name) for name in ("time", "host", "instance", "seq"))
    assert record == {
        "event": "api_call",
        "requestId": "request-1",
        "callId": 1,
        "phase": "end",
        "tokenId": brokers.token.id,
        "userId": brokers.token.user_id,
        "customerId": fastly.customer.id,
        "operation": "BackendApi.getBackend",
        "verb": "GET",
        "write": False,
        "serviceId": draft["service_id"],
        "resources": {"service_id": draft["service_id"], "version_id": "1", "backend_name": "origin"},
        "decision": "allowed",
        "status": 200,
    }


async def test_a_write_is_in_the_file_by_the_time_it_arrives_and_again_when_it_ends(fastly, brokers, trail, draft):
    on_arrival = []

    class Look:
        async def act(self, exchange):
            on_arrival.extend(read_records(trail.path))
            return await exchange.apply().act(exchange)

    fastly.script(Look())
    run = await brokers.run(audit={"required": True})
    await run.call("fastly.request", method="PUT", path=f"/service/{draft['service_id']}/version/1/clone")
    begin, end = trail.records()
    assert on_arrival == [begin]
    assert (begin["phase"], begin["operation"], begin["write"], begin.get("status")) == ("begin", CLONE, True, None)
    assert (end["phase"], end["callId"], end["status"]) == ("end", begin["callId"], 200)


async def test_a_required_record_that_is_not_written_stops_the_write_but_no_read(fastly, brokers, faulty_log, draft):
    run = await brokers.run(log=faulty_log, audit={"required": True})
    assert "audit.required" in str(await run.failure(CLONE, **draft))
    assert run.writes == [(CLONE, "not_sent")]
    await run.call("ServiceApi.listServices")
    assert [request.verb for request in fastly.requests] == ["GET"]


async def test_otherwise_writes_go_on_without_their_records(brokers, faulty_log, draft):
    run = await brokers.run(log=faulty_log)
    for _ in range(3):
        await run.call(CLONE, **draft)
    assert run.writes == [(CLONE, 200)] * 3


async def test_of_all_options_only_the_ids_and_names_in_the_path_are_recorded(fastly, run, trail):
    fastly.script(Reply(200, {"result": "canary"}), times=ALWAYS)
    left_out = set()
    for operation in load_catalog().operations:
        options = placeholders(operation)
        for param in operation.params:
            in_path = param.location is Location.PATH
            if param.type == "String" and not param.allowed_values and not operation.cases:
                options[param.name] = "kept" if in_path and param.name.endswith(("id", "name")) else "canary"
                left_out |= {param.name} if in_path and options[param.name] == "canary" else set()
        with contextlib.suppress(CallError):
            await run.answer(operation.name, **options)
    assert len(fastly.requests) > 680
    assert {"key", "dictionary_item_key", "config_store_item_key", "surrogate_key", "cached_url"} <= left_out
    assert "canary" not in trail.text()
    assert '"backend_name":"kept"' in trail.text()


@pytest.mark.parametrize("path", ["/service/{}/canary", "/canary/v1/services/{}", "/%73ervice/{}/canary"])
async def test_a_raw_write_that_fits_no_method_is_recorded_under_its_service(fastly, run, trail, path):
    service = fastly.add_service()
    await run.failure(
        "fastly.request", method="PUT", path=path.format(service.id), params={"a": "value"}, body={"b": "value"}
    )
    assert [record["serviceId"] for record in trail.records("api_call")] == [service.id] * 2
    assert {(each["path"], each["options"]) for each in trail.records()} == {(unquote(path.format(service.id)), "a,b")}
    assert "value" not in trail.text()


async def test_a_callers_own_words_are_not_recorded(run, trail):
    await run.failure("CanaryApi.listServices")
    await run.failure("ServiceApi.canary")
    await run.failure("ServiceApi.getService", canary="canary")
    await run.failure("fastly.request", method="CANARY", path="/service")
    await run.failure("fastly.request", path="/service/canary/canary")
    assert "canary" not in trail.text().lower()
    assert [(record["operation"], record["decision"], record["status"]) for record in trail.records()] == [
        ("unknown", "refused", "not_sent"),
        ("unknown", "refused", "not_sent"),
        ("ServiceApi.getService", "refused", "not_sent"),
        ("fastly.request", "refused", "not_sent"),
        ("fastly.request", "allowed", 404),
    ]


async def test_a_token_in_the_path_is_not_recorded(brokers, run, trail):
    for value in (
        make_token("fastly"),
        f"a {make_token('fastly')}",
        f"x{brokers.token.secret}x",
        "{ENCRYPTED:siv:abc}",
    ):
        await run.failure("ServiceApi.getService", service_id=value)
    assert [(record["serviceId"], *record["resources"].values()) for record in trail.records()] == [
        ("[withheld]", "[withheld]")
    ] * 4
