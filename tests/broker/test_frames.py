"""A `call` frame is untrusted: whatever is in it gives an answer or a CallError."""

import contextlib
import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.names import MAX_SUGGESTIONS
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.shield.scanner import holds_secret
from tests.support.broker import placeholders
from tests.support.fastly import ALWAYS, Reply
from tests.support.token_shapes import make_token

TEXT = st.text(st.characters(exclude_categories=()), max_size=8) | st.sampled_from(["..", "%", "$bytes", "{ENCRYPTED:"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


@st.composite
def frames(draw):
    """Mostly near misses of real calls, since noise alone would stop at the first check."""
    operation = draw(st.sampled_from(load_catalog().operations))
    names = st.sampled_from([param.name for param in operation.params] or [""]) | TEXT
    options = placeholders(operation) | draw(st.dictionaries(names, VALUES, max_size=2))
    raw = {"method": operation.verb, "path": operation.path}
    raw |= draw(st.dictionaries(st.sampled_from(["method", "path", "params", "body"]), VALUES, max_size=2))
    return draw(
        st.sampled_from(
            [
                (operation.api_class, operation.method, options),
                ("fastly", "page", {"class": operation.api_class, "method": operation.method, "options": options}),
                ("fastly", "request", raw),
                ("fastly", "page", draw(VALUES)),
                (draw(TEXT), draw(TEXT), draw(VALUES)),
            ]
        )
    )


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(frame=frames(), scoped=st.booleans())
async def test_any_frame_gives_an_answer_or_a_call_error(fastly, brokers, frame, scoped):
    api_class, method, options = frame
    fastly.script(Reply(200, []))
    run = await brokers.run(policy={"services": ["x"]} if scoped else {})
    with contextlib.suppress(CallError):
        await run.session.call(api_class, method, json.dumps(options).encode())
    assert run.session.calls_made == 1


@pytest.mark.parametrize(
    "options",
    [
        b"{",
        b"\xff",
        b"[]",
        b'"shop"',
        b'{"name": NaN}',
        b'{"name": 1e999}',
        b'{"name": ' + b"9" * 5000 + b"}",
        b'{"name": {"$bytes": 1}}',
        b'{"name": {"$bytes": "\xc3\xa9"}}',
        b"[" * 100_000,
    ],
    ids=range(10),
)
async def test_options_that_are_not_an_object_of_json_are_refused(fastly, run, options):
    with pytest.raises(CallError):
        await run.session.call("ServiceApi", "createService", options)
    assert not fastly.requests
    assert run.writes == [("ServiceApi.createService", "not_sent")]


async def test_no_depth_of_nesting_gets_past_the_checks_to_fail_later(fastly, run):
    fastly.script(Reply(200, {}), times=ALWAYS)
    outcomes = set()
    for depth in [*range(850, 1000, 3), 100_000]:
        nested = '{"token":' * depth + "1" + "}" * depth
        for body in (nested, json.dumps(nested)):
            options = f'{{"method":"POST","path":"/tls/private_keys","body":{body}}}'
            try:
                outcomes.add((await run.session.call("fastly", "request", options.encode())).type)
            except CallError:
                outcomes.add("refused")
    assert outcomes == {"json", "refused"}


@pytest.mark.parametrize(
    ("name", "message", "meant"),
    [
        ("ServiceApi.listService", "ServiceApi.listService is not a method.", "serviceApi.listServices?"),
        ("ServiceApi.list_services", "ServiceApi.list_services is not a method.", "serviceApi.listServices?"),
        ("ServiceApi.listServiceVersions", "is not a method.", "versionApi.listServiceVersions?"),
        ("ServiceApi.purgeAllWithHttpInfo", "is not a method.", "purgeApi.purgeAllWithHttpInfo?"),
        ("ServicesApi.listServices", "ServicesApi is not an API class.", "serviceApi.listServices?"),
        ("BakendApi.listBakends", "BakendApi is not an API class.", "backendApi.listBackends?"),
        ("PurgeApi.purgeUrl", "is not a method.", "purgeApi.purgeSingleUrl?"),
        ("BackendApi.removeBackend", "is not a method.", "backendApi.deleteBackend?"),
        ("BackendApi.getBackends", "is not a method.", "backendApi.listBackends?"),
        ("ServiceApi.list", "is not a method.", "serviceApi.listServices?"),
        ("ServiceApi.listVersions", "is not a method.", "versionApi.listServiceVersions?"),
        ("KvStoreApi.listStores", "is not a method.", "kvStoreApi.kvStoreList?"),
        ("EventsApi.listEvent", "is not a method.", " eventsApi.listEvents?"),
        ("PurgeApi.purgeCache", "is not a method.", "PurgeApi has: bulkPurgeTag, purgeAll, purgeSingleUrl, purgeTag."),
        ("VersionApi.deleteVersion", "is not a method.", "VersionApi has: "),
        ("NgwafWorkspacesApi.archiveWorkspace", "is not a method.", "NgwafWorkspacesApi has: "),
        ("ServiceApi.zzzz", "is not a method.", "search tool"),
        ("fastly.get", "fastly.get is not a method.", "fastly.request"),
    ],
)
async def test_a_wrong_name_gets_the_nearest_right_one(run, name, message, meant):
    error = await run.failure(name)
    assert message in str(error)
    assert meant in error.hint


async def test_a_flood_of_wrong_names_gets_only_so_many_suggestions(run):
    hints = [(await run.failure("ServiceApi.listService")).hint for _ in range(MAX_SUGGESTIONS + 5)]
    assert sum("Did you mean" in hint for hint in hints) == MAX_SUGGESTIONS


async def test_a_raw_request_takes_no_headers(fastly, run):
    assert "`headers`" in str(await run.failure("fastly.request", path="/service", headers={"Host": "x"}))
    assert not fastly.requests


async def test_a_form_of_countless_fields_is_refused(fastly, run):
    assert "fields" in str(await run.failure("fastly.request", method="POST", path="/service", body="a&" * 5000))
    assert not fastly.requests


async def test_an_upload_is_refused_however_it_is_asked_for(fastly, run, draft):
    path = f"/service/{draft['service_id']}/version/1/package"
    for name, options in [
        ("PackageApi.putPackage", draft),
        ("PackageApi.putPackageWithHttpInfo", draft),
        ("fastly.request", {"method": "PUT", "path": path}),
    ]:
        assert "is unavailable here" in str(await run.failure(name, **options))
    assert not fastly.requests


@pytest.mark.parametrize("before", ["", "\n", "\ud800", "é" * 40, "é" * 80, "é" * 110], ids=range(6))
async def test_a_token_used_as_a_name_is_shown_so_that_the_shield_finds_it_or_not_at_all(run, before):
    token = make_token("fastly")
    name = before + token
    for error in [
        await run.failure(f"{name}.listServices"),
        await run.failure(f"ServiceApi.{name}"),
        await run.failure(f"fastly.{name}"),
        await run.failure("ServiceApi.listServices", **{name: 1}),
        await run.failure("fastly.request", **{name: 1}),
    ]:
        assert holds_secret(str(error)) or token[:8] not in str(error)
