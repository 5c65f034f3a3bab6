"""Nulls in updates, by method and by raw request."""

import json
from urllib.parse import parse_qs

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from tests.support.broker import placeholders
from tests.support.fastly import ALWAYS, Reply

VERSION = {"service_id": "s", "version_id": 1}
UPDATES = {
    "logging/syslog": ("LoggingSyslogApi.updateLogSyslog", "logging_syslog_name"),
    "backend": ("BackendApi.updateBackend", "backend_name"),
    "healthcheck": ("HealthcheckApi.updateHealthcheck", "healthcheck_name"),
}


@pytest.fixture(params=["method", "raw", "raw JSON text"])
def update(request, fastly):
    """Sends fields to a resource through `call`, which is a run's `call` or `failure`."""
    fastly.script(Reply(200, {"token": "a made-up credential"}), times=ALWAYS)

    def send(call, resource, **fields):
        if request.param == "method":
            name, option = UPDATES[resource]
            return call(name, **VERSION, **{option: "x"}, **fields)
        body = fields if request.param == "raw" else json.dumps(fields)
        return call("fastly.request", method="PUT", path=f"/service/s/version/1/{resource}/x", body=body)

    return send


async def test_a_null_placement_makes_the_body_json(fastly, run, update):
    await update(run.call, "logging/syslog", placement=None, response_condition=None, port=514, use_tls=True)
    [request] = fastly.requests
    assert request.headers["Content-Type"] == "application/json"
    assert json.loads(request.body) == {"placement": None, "response_condition": "", "port": 514, "use_tls": "1"}
    assert run.session.hints == []


async def test_every_logging_update_resets_its_placement(fastly, run):
    fastly.script(Reply(200, {}), times=ALWAYS)
    updates = [each for each in load_catalog().operations if each.verb == "PUT" and "/logging/" in each.path]
    for operation in updates:
        await run.call(operation.name, **placeholders(operation), placement=None)
    assert [json.loads(request.body) for request in fastly.requests] == [{"placement": None}] * 28


async def test_a_field_that_an_empty_value_clears(fastly, run, update):
    await update(run.call, "backend", port=80, override_host=None)
    assert (fastly.requests[0].body, run.session.hints) == (b"port=80&override_host=", [])


async def test_any_other_null_is_left_out_with_a_hint(fastly, run, update):
    await update(run.call, "backend", port=80, comment=None, weight=None)
    assert fastly.requests[0].body == b"port=80"
    [hint] = run.session.hints
    assert 'pass "" to clear `comment`' in hint
    assert "the value that `weight` should have" in hint


async def test_an_update_with_nothing_left_is_refused(fastly, run, update):
    assert 'pass "" to clear `comment`' in (await update(run.failure, "backend", comment=None)).hint
    assert not fastly.requests


async def test_a_null_in_a_create_is_just_absent(fastly, run):
    fastly.script(Reply(200, {}))
    await run.call("LoggingSyslogApi.createLogSyslog", **VERSION, name="x", placement=None)
    assert (fastly.requests[0].body, run.session.hints) == (b"name=x", [])


async def test_a_sealed_credential_is_opened_in_the_json_form(fastly, run, update):
    sealed = (await run.call("LoggingSyslogApi.getLogSyslog", **VERSION, logging_syslog_name="x"))["token"]
    assert sealed != "a made-up credential"
    await update(run.call, "logging/syslog", placement=None, token=sealed)
    assert json.loads(fastly.requests[-1].body) == {"placement": None, "token": "a made-up credential"}


@pytest.mark.parametrize(("service", "requests"), [("s", 1), ("other", 0)])
async def test_policy_reads_the_json_form(fastly, brokers, service, requests):
    fastly.script(Reply(200, {}))
    run = await brokers.run(policy={"services": ["s"]})
    body = {"placement": None, "service_id": service}
    send = run.call if requests else run.failure
    await send("fastly.request", method="PUT", path="/service/s/version/1/logging/syslog/x", body=body)
    assert len(fastly.requests) == requests


@pytest.mark.parametrize("headers", [["a: b"], '["a: b"]', "a: b"])
async def test_health_check_headers_are_encoded_once(fastly, run, update, headers):
    await update(run.call, "healthcheck", headers=headers)
    assert parse_qs(fastly.requests[0].body.decode()) == {"headers": ['["a: b"]']}


async def test_an_update_with_no_field_gets_a_hint(run, update):
    await update(run.call, "backend")
    assert ["no field to change" in hint for hint in run.session.hints] == [True]
