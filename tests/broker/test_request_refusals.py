"""What is never sent, and what the snippet is told instead."""

import re
from functools import reduce

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from fastlymcpd.broker.errors import CallError
from fastlymcpd.catalog.model import Location
from tests.support.calls import build_raw_request, build_request
from tests.support.options import CALLABLE, CATALOG, operation, params_in, required_options

DOT_SEGMENTS = [
    ".",
    "..",
    "a/../b",
    "../a",
    "a/.",
    "%2e%2E",
    ".%2e/a",
    "a%2F..%2Fb",
    "a\\..\\b",
    "a%5c..",
    "%252e",
    "..;x",
]
DEEP = reduce(lambda inner, _: {"a": [inner]}, range(5000), {})
SECRET = "hunter2"


def refusal(method, options):
    with pytest.raises(CallError) as caught:
        build_request(operation(method), options)
    return f"{caught.value} {caught.value.hint}"


def refusal_of(method, **options):
    return refusal(method, required_options(operation(method)) | options)


@pytest.mark.parametrize(
    ("method", "option", "advice"),
    [
        ("getService", "serviceId", "mean `service_id`"),
        ("getService", "servce_id", "mean `service_id`"),
        ("getService", "id", "mean `service_id`"),
        ("listBackends", "version", "mean `version_id`"),
        ("getBackend", "name", "mean `backend_name`"),
        ("getDictionaryItem", "key", "mean `dictionary_item_key`"),
        ("listTlsCerts", "filter[in_use]", "mean `filter_in_use`"),
        ("listTlsCerts", "page[size]", "mean `page_size`"),
        ("purgeTag", "Fastly-Soft-Purge", "mean `fastly_soft_purge`"),
        ("updateServiceSettings", "general.default_ttl", "mean `general_default_ttl`"),
        ("getHistStats", "_from", "mean `from`"),
        ("kvStoreCreate", "name", "{ kv_store_request_create_or_update: { name: ... } }"),
        ("bulkPurgeTag", "surrogate_keys", "{ purge_response: { surrogate_keys: ... } }"),
        ("createTlsKey", "key", "{ tls_private_key: { data: { attributes: { key: ... } } } }"),
        ("createTlsKey", "body", "under the option `tls_private_key`"),
        ("createAUserGroup", "name", "under the option `request_body`"),
        ("createRateLimiter", "response[status]", "{ response: { status: ... } }"),
        ("updateBackend", "created_at", "a field of the reply"),
        ("listServices", "limit", "mean `per_page`"),
        ("listTlsCerts", "per_page", "mean `page_size`"),
        ("purgeSingleUrl", "soft", "mean `fastly_soft_purge`"),
        ("kvStoreUpsertItem", "value", "The body goes under the option `body`"),
        ("getCurrentUser", "verbose", "It takes no options."),
        ("listWorkspaceLists", "zzz", "Its options are: workspace_id."),
    ],
)
def test_an_unknown_option_is_answered_with_the_right_one(method, option, advice):
    message = refusal(method, {option: "x"})
    assert f"has no option `{option}`" in message
    assert advice in message


def test_form_fields_wrapped_in_an_object_are_pointed_out():
    assert "not nested" in refusal_of("createBackend", backend={"name": "b"})


def test_a_nested_filter_is_answered_with_its_flat_options():
    assert "Write `filter_service_id`, `filter_user_id` directly" in refusal(
        "EventsApi.listEvents", {"filter": {"service_id": "a", "userId": "b"}}
    )


def test_a_field_of_a_spread_reply_is_not_taken_for_an_option_that_is_there():
    assert "a field of the reply" in refusal_of("updateBackend", version=3)


def test_a_missing_version_says_where_to_find_the_active_one():
    assert ".active_version.number" in refusal_of("listBackends", version_id=None)


def test_every_required_option_is_required():
    for each, param in params_in(*Location):
        if param.required:
            assert f"missing the required option `{param.name}`" in refusal_of(each.name, **{param.name: None})


@pytest.mark.slow
def test_no_path_value_is_empty_or_a_dot_segment():
    for index, (each, param) in enumerate(params_in(Location.PATH)):
        for value in ("", "..", DOT_SEGMENTS[index % len(DOT_SEGMENTS)]):
            assert f"`{param.name}`" in refusal_of(each.name, **{param.name: value})


@pytest.mark.parametrize("dots", DOT_SEGMENTS)
def test_nor_are_there_dot_segments_inside_a_purged_key_or_url(dots):
    assert "segment" in refusal_of("purgeTag", surrogate_key=f"k/{dots}")
    for url in (f"h/{dots}", f"https://h/{dots}?q", f"h/{dots}#f"):
        assert "segment" in refusal_of("purgeSingleUrl", cached_url=url)


def test_the_refused_url_would_have_purged_everything_once_normalised():
    url = "h/../../service/S/purge_all"
    [(reached, _)] = CATALOG.match("POST", URL(f"http://localhost/purge/{url}").path)
    assert reached.method == "purgeAll"
    assert "segment" in refusal_of("purgeSingleUrl", cached_url=url)


@pytest.mark.slow
def test_no_value_turns_one_operation_into_another():
    refused = set()
    for each, param in params_in(Location.PATH):
        at = each.path.split("/").index(f"{{{param.wire_name}}}")
        rivals = [other.path.split("/") for other in CALLABLE if other.path.count("/") == each.path.count("/")]
        for word in {rival[at] for rival in rivals if rival[1] == each.path.split("/")[1]}:
            try:
                target = build_request(each, required_options(each) | {param.name: word}).target
            except CallError:
                refused.add((each.method, word))
            else:
                assert CATALOG.match(each.verb, target.partition("?")[0])[0][0] is each
    assert {("revokeToken", "self"), ("getService", "search"), ("getDomain", "check_all")} <= refused
    assert len({pair for pair in refused if pair[1]}) == 12
    assert "tokensApi.revokeTokenCurrent()" in refusal_of("revokeToken", token_id="self")


@pytest.mark.parametrize("control", ["\r\n", "\n", "\r", "\0", "\x7f"])
def test_no_header_can_be_injected(control):
    for each, param in params_in(Location.HEADER):
        assert SECRET not in refusal_of(each.name, **{param.name: f"{SECRET}{control}X: y"})


@pytest.mark.parametrize(
    ("method", "options", "words"),
    [
        ("getServiceVersion", {"version_id": {"number": 3}}, "`.number`"),
        ("getServiceVersion", {"version_id": True}, "string or a number"),
        ("getServiceVersion", {"version_id": float("nan")}, "finite"),
        ("getServiceVersion", {"version_id": 10**5000}, "`version_id`"),
        ("getService", {"service_id": "a" * 40_000}, "URL would be over"),
        ("searchService", {"name": "é" * 10_000}, "URL would be over"),
        ("kvStoreUpsertItem", {"metadata": "a" * 40_000}, "would be over"),
        ("createBackend", {"name": ["a", "b"]}, "one value"),
        ("createBackend", {"port": {"a": 1}}, "`port`"),
        ("createBackend", {"name": b"a"}, "Pass text"),
        ("createBackend", {"name": f"{SECRET}\ud83d"}, "surrogate"),
        ("createBackend", {"\ud83d": 1}, "no option"),
        ("createBackend", {SECRET * 1000: 1}, "no option (a name of 7000 characters)"),
        ("createBackend", {"comment": DEEP}, "nesting"),
        ("createTlsKey", {"tls_private_key": DEEP}, "nesting"),
        ("createTlsKey", {"tls_private_key": "[" * 100_000}, "must be an object"),
        ("createTlsKey", {"tls_private_key": {"a": float("inf")}}, "JSON"),
        ("createTlsKey", {"tls_private_key": {"\ud83d": 1}}, "surrogate"),
        ("createTlsKey", {"tls_private_key": SECRET}, "must be an object"),
        ("kvStoreUpsertItem", {"body": {"a": 1}}, "JSON.stringify"),
        ("kvStoreCreate", {"kv_store_request_create": {}, "kv_store_request_create_or_update": {}}, "same option"),
        ("createUser", {"roles": ["a"] * 30_000}, "Send less"),
        ("createUser", {"roles": ["a,b"]}, "comma"),
        ("createRateLimiter", {"response": {"a]": 1}}, "plain names"),
        ("bulkPurgeTag", {"surrogate_key": ["a b"]}, "space"),
        ("purgeTag", {"surrogate_key": ["a", "b"]}, "purgeApi.bulkPurgeTag"),
        ("purgeTag", {"surrogate_key": "a b"}, "purgeApi.bulkPurgeTag"),
        ("purgeSingleUrl", {"cached_url": ["h/a", "h/b"]}, "one call for each"),
        ("purgeTag", {"fastly_soft_purge": "no"}, "1, 0, true or false"),
        ("purgeAll", {"fastly_purge_environment": "stagign"}, "staging, or leave it out"),
        ("purgeAll", {"fastly_purge_environment": ""}, "staging, or leave it out"),
        ("purgeSingleUrl", {"cached_url": "/a/b"}, "host"),
        ("purgeSingleUrl", {"cached_url": "ftp://h/a"}, "host"),
        ("purgeSingleUrl", {"cached_url": "https://?a"}, "empty"),
        ("putPackage", {}, "is unavailable here"),
        ("listAccountRules", {"limit": "10"}, "whole number"),
        ("listAccountRules", {"limit": 1.5}, "whole number"),
        ("listAccountRules", {"limit": True}, "whole number"),
        ("listAccountRules", {"enabled": 1}, "true or false"),
        ("listAccountRules", {"types": ["a"]}, "a string"),
        ("getTopAttacks", {"from": ""}, "missing"),
        ("getLogInsights", {"visualization": "pie"}, "top-4xx-urls"),
        ("logAggregationsGet", {"series": " , "}, "at least one"),
        ("timeseriesGet", {"source": "stats"}, "logs, sustainability"),
        ("timeseriesGet", {"source": "logs", "service_id": None}, "missing the required option `service_id`"),
        ("timeseriesGet", {"source": "logs", "cursor": "c"}, "with source 'logs' has no option `cursor`"),
        ("timeseriesGet", {"source": "logs", "granularity": "month"}, "second, minute, hour, day."),
        ("timeseriesGet", {"source": "sustainability", "granularity": "day"}, "no option `service_id`"),
        ("timeseriesGet", {"source": "sustainability", "service_id": None, "granularity": "hour"}, "day, month."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_values(method, options, words):
    message = refusal_of(method, **options)
    assert words in message
    assert SECRET not in message
    assert len(message.encode()) < 1500


TEXT = st.lists(
    st.sampled_from([*"ab./\\%?#;& \r\n\0é\ud83d", "..", "%2e", "%2F", "self", "https://"]), max_size=5
).map("".join)
ANYTHING = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats() | st.binary(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT | st.just("in"), inner, max_size=2),
    max_leaves=4,
)
# One of each kind, so that the rare kinds are tried as often as the common ones.
KINDS = list({(p.location, p.encoding, p.type[0], p.strict): (each, p) for each, p in params_in(*Location)}.values())


def assert_safe_to_send(request):
    assert re.fullmatch(r"/[!-~]*", request.target)
    assert "#" not in request.target
    path = request.target.partition("?")[0]
    assert URL(f"http://localhost{path}").raw_path.count("/") == path.count("/")
    assert not re.search(r"[\0\r\n]", "".join(request.headers.values()))
    "".join(request.headers.values()).encode()
    return path


@settings(max_examples=1000)
@given(st.sampled_from(KINDS), TEXT | ANYTHING)
def test_any_value_gives_that_operations_request_or_a_call_error(kind, value):
    each, param = kind
    try:
        request = build_request(each, required_options(each) | {param.name: value})
    except CallError as error:
        f"{error}{error.hint}".encode()
    else:
        assert CATALOG.match(request.verb, assert_safe_to_send(request))[0][0] is each


@settings(max_examples=500)
@given(
    st.sampled_from(["/", "/service/", "/purge/", "/service/S/purge/", "/service/S/version/1/"]),
    TEXT | st.just("backend"),
    st.none() | st.dictionaries(TEXT, ANYTHING, max_size=2),
    ANYTHING,
)
def test_any_raw_request_is_safe_or_a_call_error(start, rest, params, body):
    try:
        request = build_raw_request("POST", start + rest, params, body)
    except CallError as error:
        f"{error}{error.hint}".encode()
    else:
        path = assert_safe_to_send(request)
        assert [each for each, _ in CATALOG.match("POST", path)] == [e for e, _ in CATALOG.match("POST", start + rest)]
