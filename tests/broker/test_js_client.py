"""Fastly's JavaScript client and the broker make the same calls, and what arrives is compared."""

import asyncio
import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import parse_qsl

import pytest

from fastlymcpd.broker.broker import Broker
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.broker.policy import Policy
from fastlymcpd.config.api import ApiSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.incident.controls import Controls
from fastlymcpd.sandbox.deadline import Deadline
from tests.support.audit import AuditTrail
from tests.support.calls import ample_resources, make_caller
from tests.support.fastly import ALWAYS, Reply, StandIn, random_text
from tests.support.options import CALLABLE, CATALOG, all_options, operation, required_options, sample_value

DRIVER = Path(__file__).with_name("js_client.cjs")
TOKEN = random_text(32)
LIMITER_LISTS = ("http_methods", "client_key")
TRANSPORT_HEADERS = {"host", "user-agent", "accept-encoding", "connection", "content-length"}

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(
        not (Path(__file__).parents[2] / "node_modules" / "fastly").is_dir(), reason="needs `npm install`"
    ),
]


@dataclass(frozen=True)
class Sent:
    origin: str
    verb: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    form: dict[str, list[str]]
    body: bytes


def fields(encoded):
    pairs = parse_qsl(encoded, keep_blank_values=True)
    return {name: [value for other, value in pairs if other == name] for name, _ in pairs}


def as_sent(origin, request):
    names = {name.lower() for name in request.headers} - TRANSPORT_HEADERS
    headers = {name: ", ".join(request.headers.getall(name)) for name in names}
    is_form = headers.get("content-type") == "application/x-www-form-urlencoded"
    form, body = (fields(request.body.decode()), b"") if is_form else ({}, request.body)
    return Sent(origin, request.verb, request.path, fields(request.target.partition("?")[2]), headers, form, body)


def record(make_calls, calls, directory):
    """What arrives when a client makes these calls, one after another."""
    with StandIn() as api, StandIn() as realtime:
        for recorder in (api, realtime):
            recorder.script(Reply(204), times=ALWAYS)
        make_calls(calls, api.url, realtime.url, directory)
        arrived = [("api", each) for each in api.requests] + [("realtime", each) for each in realtime.requests]
    assert len(arrived) == len(calls)
    return [as_sent(*each) for each in sorted(arrived, key=lambda each: each[1].arrived_at)]


def node(*arguments):
    return subprocess.run([shutil.which("node"), DRIVER, *arguments], stdout=subprocess.PIPE, check=True, env={}).stdout


def through_javascript(calls, api_url, realtime_url, directory):
    origins = {"https://api.fastly.com": api_url, "https://rt.fastly.com": realtime_url}
    plan = directory / "plan.json"
    plan.write_text(json.dumps({"origins": origins, "token": TOKEN, "calls": calls}))
    node(plan)


def through_broker(calls, api_url, realtime_url, directory):
    settings = Settings(api=ApiSettings(url=api_url, realtime_url=realtime_url, max_calls=len(calls)))

    async def make_calls(audit):
        async with FastlyClient(settings.api) as client:
            broker = Broker(
                settings, CATALOG, Policy(settings.policy, CATALOG), client, audit, ample_resources(), Controls(None)
            )
            session = broker.session(broker.link(make_caller("r", TOKEN), Deadline(250)), fields=None)
            for name, options in calls:
                await session.call(*name.split("."), json.dumps(options).encode())
            await session.close()

    with AuditTrail(directory) as trail:
        asyncio.run(make_calls(trail.log))


@dataclass(frozen=True)
class Difference:
    reason: str
    methods: tuple[str, ...]  # none: any method
    ours: Callable[[Sent], Sent]  # from what the JavaScript client sent

    def applied(self, name, sent):
        return self.ours(sent) if not self.methods or name.split(".")[1] in self.methods else sent


def changing(part, change):
    return lambda sent: replace(sent, **{part: dict(change(*field) for field in getattr(sent, part).items())})


def adding(part, field):
    return lambda sent: replace(sent, **{part: getattr(sent, part) | field})


DIFFERENCES = [
    Difference(
        "The API has stored a form's `true` as 0, so flags go as 1 and 0",
        (),
        changing("form", lambda name, values: (name, ["1"] if values == ["true"] else values)),
    ),
    Difference(
        "The API documents a rate limiter's lists as repeated fields",
        ("createRateLimiter", "updateRateLimiter"),
        changing("form", lambda name, v: (f"{name}[]", v[0].split(",")) if name in LIMITER_LISTS else (name, v)),
    ),
    Difference(
        "A health check's headers can hold commas, so they go as one quoted list",
        ("createHealthcheck", "updateHealthcheck"),
        changing("form", lambda name, v: (name, ['["{}","{}"]'.format(*v[0].split(","))] if name == "headers" else v)),
    ),
    Difference(
        "The JavaScript client expects Basic authentication here; the broker has only the token",
        ("updateUserPassword",),
        adding("headers", {"fastly-key": TOKEN}),
    ),
    Difference(
        "The method has gained an optional body since that client was generated",
        ("enableProductDdosProtection",),
        adding("headers", {"content-type": "application/json"}),
    ),
    Difference(
        "A new version takes a comment, for which the JavaScript client has no option",
        ("createServiceVersion",),
        adding("headers", {"content-type": "application/x-www-form-urlencoded"}),
    ),
    Difference(
        "The body is JSON:API, and go-fastly labels it so",
        ("updateServiceAuthorization",),
        adding("headers", {"content-type": "application/vnd.api+json"}),
    ),
    Difference(
        "go-fastly asks for the bulk extension in the reply too",
        ("bulkRevokeTokens",),
        adding("headers", {"accept": "application/vnd.api+json; ext=bulk"}),
    ),
    Difference(
        "go-fastly asks for JSON, though only an error has a body",
        ("computeAclUpdateAcls", "deleteSecretStore", "deleteSecret"),
        adding("headers", {"accept": "application/json"}),
    ),
    Difference(
        "The API takes a filter as bracketed fields, not as JSON",
        ("getLogRecords", "logAggregationsGet", "timeseriesGet"),
        changing("query", lambda name, v: ("filter[status]", ["429"]) if v == ['{"status":429}'] else (name, v)),
    ),
    Difference(
        "A time series from logs needs a service, for which the JavaScript client has no option",
        ("timeseriesGet",),
        adding("query", {"service_id": [required_options(operation("timeseriesGet"))["service_id"]]}),
    ),
]

# Values that the JavaScript client gets wrong: method, options, the part of the request, its version, ours.
MISHANDLED = [
    ("purgeTag", {"service_id": "S", "surrogate_key": "a#b"}, "path", "/service/S/purge/a", "/service/S/purge/a%23b"),
    ("purgeTag", {"service_id": "S", "surrogate_key": "a?b"}, "path", "/service/S/purge/a", "/service/S/purge/a%3Fb"),
    ("purgeSingleUrl", {"cached_url": "https://h/a"}, "path", "/purge/https://h/a", "/purge/h/a"),
    ("purgeSingleUrl", {"cached_url": "h/a", "fastly_soft_purge": 0}, "fastly-soft-purge", "0", None),
    ("bulkPurgeTag", {"service_id": "S", "surrogate_key": ["a", "b"]}, "surrogate-key", "a, b", "a b"),
    (
        "updateSnippet",
        {"service_id": "S", "version_id": 1, "name": "n", "content": "c"},
        "form",
        {},
        {"content": ["c"]},
    ),
]


def calls_of(name, option_names):
    ours = operation(name)
    params = {alias: param for param in ours.params for alias in (param.name, *param.aliases)}
    for which in ("required", "all"):
        names = [*option_names[which], *required_options(ours)]
        yield name, {option: sample_value(params[option]) for option in names}


@pytest.fixture(scope="module")
def js_methods():
    return json.loads(node())


@pytest.fixture(scope="module")
def compared(js_methods, tmp_path_factory):
    """(name, what the JavaScript client sent, what the broker sent), twice for each method that both have."""
    calls = [
        call for each in CALLABLE if each.name in js_methods for call in calls_of(each.name, js_methods[each.name])
    ]
    theirs, ours = (
        record(way, calls, tmp_path_factory.mktemp("calls")) for way in (through_javascript, through_broker)
    )
    return [(name, *sent) for (name, _), *sent in zip(calls, theirs, ours, strict=True)]


def test_the_catalog_has_every_method_but_those_that_fastly_removed(js_methods):
    lacking = js_methods.keys() - {each.name for each in CATALOG.operations}
    assert {name.split(".")[0] for name in lacking} == {"IamRolesApi"}
    assert (len(js_methods), len(lacking)) == (562, 8)


@pytest.mark.slow
def test_both_send_the_same_but_for_the_intended_differences(compared):
    assert len(compared) == 2 * 553
    disagreements = []
    for name, expected, ours in compared:
        for difference in DIFFERENCES:
            expected = difference.applied(name, expected)
        if ours != expected:
            disagreements.append(f"{name}\n  expected {expected}\n  sent     {ours}")
    assert not disagreements, "\n".join(disagreements)


@pytest.mark.slow
def test_each_intended_difference_is_still_real(compared):
    for difference in DIFFERENCES:
        changed = {name.split(".")[1] for name, theirs, _ in compared if difference.applied(name, theirs) != theirs}
        assert changed and changed >= set(difference.methods), difference.reason


def test_values_that_the_javascript_client_mishandles(tmp_path):
    calls = [(operation(method).name, options) for method, options, *_ in MISHANDLED]
    theirs, ours = (record(way, calls, tmp_path) for way in (through_javascript, through_broker))
    for (_, _, part, *expected), *sent in zip(MISHANDLED, theirs, ours, strict=True):
        assert [getattr(each, part, each.headers.get(part)) for each in sent] == expected


@pytest.mark.slow
def test_every_operation_but_the_upload_is_sent_with_all_its_options(tmp_path):
    assert [each.method for each in CATALOG.operations if each not in CALLABLE] == ["putPackage"]
    arrived = record(through_broker, [(each.name, all_options(each)) for each in CALLABLE], tmp_path)
    for each, sent in zip(CALLABLE, arrived, strict=True):
        matched, in_path = CATALOG.match(sent.verb, sent.path)[0]
        assert (matched, sent.origin, sent.headers["fastly-key"]) == (each, each.origin, TOKEN)
        names = {name.partition("[")[0] for name in (*sent.query, *sent.form, *sent.headers, *in_path)}
        for param in each.params:
            if param.name in all_options(each):
                assert sent.body if param.location == "body" else param.wire_name.partition("[")[0] in names, each.name
