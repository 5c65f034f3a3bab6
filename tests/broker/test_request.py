"""What is sent for good options."""

import json
import random
import struct
import subprocess
from urllib.parse import parse_qsl

import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.encoding import scalar_text
from fastlymcpd.catalog.model import Encoding, Location
from tests.support.calls import build_request
from tests.support.options import operation, params_in, required_options

RANGE = {"service_id": "S", "start": "a", "end": "b"}
SERIES = {"from": "a", "to": "b", "granularity": "day", "series": "avg[x], p95[y],"}


def build(method, **options):
    return build_request(operation(method), required_options(operation(method)) | options)


def form(method, **options):
    return parse_qsl(build(method, **options).body.decode(), keep_blank_values=True)


def query(method, options):
    return parse_qsl(build_request(operation(method), options).target.partition("?")[2])


@pytest.mark.parametrize(
    ("url", "sent"),
    [
        ("www.example.com/a/b", "www.example.com/a/b"),
        ("https://www.example.com/a//b/", "www.example.com/a//b/"),
        ("HTTP://www.example.com:8080/", "www.example.com:8080/"),
        ("h/a?b=1&c=%2F+d&next=/../e?f", "h/a?b=1&c=%2F+d&next=/../e?f"),
        ("h/a?", "h/a?"),
        ("h/a%20b/%c3%a9", "h/a%20b/%c3%a9"),
        ("h/a b/é/100%?q=é x", "h/a%20b/%C3%A9/100%25?q=%C3%A9%20x"),
        ("h/a#top", "h/a"),
        ("h/proxy/https://other/.well-known/a..b", "h/proxy/https://other/.well-known/a..b"),
        ("h/a HTTP/1.1\r\nX: y?\r\nZ: w", "h/a%20HTTP/1.1%0D%0AX:%20y?%0D%0AZ:%20w"),
    ],
)
def test_a_purged_url_keeps_its_slashes_escapes_and_query(url, sent):
    assert build("purgeSingleUrl", cached_url=url).target == f"/purge/{sent}"


@pytest.mark.parametrize(
    ("key", "sent"),
    [("/k", "/k"), ("a//b", "a//b"), ("a/", "a/"), ("a#b", "a%23b"), ("a?b", "a%3Fb"), ("%41+é", "%2541%2B%C3%A9")],
)
def test_that_very_surrogate_key_is_purged(key, sent):
    assert build("purgeTag", service_id="S", surrogate_key=key).target == f"/service/S/purge/{sent}"


def test_every_other_path_value_stays_one_segment():
    value = "/source1?a#b\\ %41\r\n"
    plain = [(each, param) for each, param in params_in(Location.PATH) if param.encoding is Encoding.PLAIN]
    assert len(plain) > 1000
    for each, param in plain:
        others = {other.name: "x" for other in each.params if other.location is Location.PATH}
        segments = build(each.name, **others | {param.name: value}).target.partition("?")[0].split("/")
        template = each.path.split("/")
        assert len(segments) == len(template), each.name
        assert segments[template.index(f"{{{param.wire_name}}}")] == "%2Fsource1%3Fa%23b%5C%20%2541%0D%0A"


def test_every_form_flag_is_one_or_zero():
    flags = [
        (each, param)
        for each, param in params_in(Location.FORM)
        if param.type in ("Boolean", "Number")
        or set(param.allowed_values) == {"0", "1"}
        or "= false" in param.description
    ]
    assert {"ignore_if_set", "use_ssl", "use_tls", "force_ssl", "dynamic"} <= {param.name for _, param in flags}
    for each, param in flags:
        for value, sent in ((True, "1"), (False, "0"), ("true", "1"), ("false", "0"), (1, "1"), ("0", "0")):
            assert form(each.name, **{param.name: value}) == [(param.wire_name, sent)], each.name


def test_text_fields_and_queries_keep_true_and_false():
    assert form("createDictionaryItem", item_value=True) == [("item_value", "true")]
    assert build("kvStoreUpsertItem", add=False).target.endswith("?add=false")


def test_null_is_left_out_an_empty_string_is_sent_and_no_default_is():
    assert form("updateLogSyslog", hostname=None, token="") == [("token", "")]
    assert build("createLogSyslog").body is None
    assert "fastly-purge-environment" not in build("purgeAll").headers


def test_an_object_in_a_text_field_is_json():
    assert form("createLogHttps", format={"a": [1, "é"]}) == [("format", '{"a":[1,"é"]}')]


@pytest.mark.parametrize(
    ("method", "option", "wire_name"),
    [
        ("updateSnippet", "content", "content"),
        ("updateSnippet", "name2", "name"),
        ("updateDirector", "quorum", "quorum"),
        ("updateLogKafka", "brokers", "brokers"),
        ("updateLogKinesis", "topic", "topic"),
        ("createRequestSettings", "default_host", "default_host"),
        ("createToken", "services", "services[]"),
    ],
)
def test_methods_that_the_client_left_without_fields_have_them(method, option, wire_name):
    assert form(method, **{option: "x"}) == [(wire_name, "x")]


@pytest.mark.parametrize("method", ["createRateLimiter", "updateRateLimiter"])
def test_rate_limiter_fields(method):
    response = {"status": 429, "content": "Slow down", "content_type": None}
    assert form(method, http_methods=["GET", "PUT"], client_key="req.http.A", response=response) == [
        ("http_methods[]", "GET"),
        ("http_methods[]", "PUT"),
        ("client_key[]", "req.http.A"),
        ("response[status]", "429"),
        ("response[content]", "Slow down"),
    ]


@pytest.mark.parametrize("method", ["createHealthcheck", "updateHealthcheck"])
def test_health_check_headers_are_one_quoted_list(method):
    assert form(method, headers=["Accept: a, b", "X: 1"]) == [("headers", '["Accept: a, b","X: 1"]')]
    assert form(method, headers="Accept: a, b") == [("headers", '["Accept: a, b"]')]
    assert form(method, headers=[]) == [("headers", "[]")]


@pytest.mark.parametrize("method", ["purgeTag", "purgeSingleUrl", "bulkPurgeTag"])
def test_a_purge_is_soft_only_when_asked(method):
    for value in (0, False, "0", "false", None):
        assert "fastly-soft-purge" not in build(method, fastly_soft_purge=value).headers
    for value in (1, True, "1", "true"):
        assert build(method, fastly_soft_purge=value).headers["fastly-soft-purge"] == "1"


@pytest.mark.parametrize("keys", [["a,1", "b"], "a,1 b"])
def test_surrogate_keys_in_a_header_are_separated_by_spaces(keys):
    assert build("bulkPurgeTag", surrogate_key=keys).headers["surrogate-key"] == "a,1 b"


@pytest.mark.parametrize(("value", "sent"), [("é", b"\xc3\xa9"), (b"\x00\xff", b"\x00\xff"), ("", b"")])
def test_a_kv_value_is_text_or_bytes(value, sent):
    request = build("kvStoreUpsertItem", body=value)
    assert (request.body, request.headers["Content-Type"]) == (sent, "application/octet-stream")


@pytest.mark.parametrize("name", ["kv_store_request_create", "kv_store_request_create_or_update"])
@pytest.mark.parametrize("body", [{"name": "é", "x": None}, '{"name":"é","x":null}'])
def test_a_json_body_goes_as_given_under_either_name(name, body):
    assert build("kvStoreCreate", **{name: body}).body == '{"name":"é","x":null}'.encode()


def test_numbers_are_written_as_node_writes_them():
    rng = random.Random(1)
    numbers = [
        0.0,
        -0.0,
        1.0,
        -1.5,
        0.1 + 0.2,
        5e-324,
        *(digits * 10.0**power for digits in (1, -1.25) for power in range(-9, 24)),
    ]
    numbers += [struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0] for _ in range(500)]
    printed = subprocess.run(
        ["node", "-p", f"{json.dumps(numbers)}.join()"], capture_output=True, text=True, check=True
    )
    assert [scalar_text("n", number) for number in numbers] == printed.stdout.strip().split(",")


def test_filters():
    conditions = {"a": True, "b": ["x", 2], "c": {"gte": 500, "ends-with": ".js", "in": [1, 2]}}
    assert query("getLogRecords", RANGE | {"filter": conditions})[3:] == [
        ("filter[a]", "true"),
        ("filter[b][in]", "x,2"),
        ("filter[c][gte]", "500"),
        ("filter[c][ends-with]", ".js"),
        ("filter[c][in]", "1,2"),
    ]


@pytest.mark.parametrize(
    "conditions",
    [
        *({}, "a=1", [], {"a": {}}, {"a": []}, {"a": None}, {"a": [None]}, {"a": [[1]]}, {"a": ["x,y"]}),
        *(
            {"a": {"eq": {"b": 1}}},
            {"a": {"eq": None}},
            {"a": {"gt": [1]}},
            {"a": {"like": 1}},
            {"a][b": 1},
            {"a\n": 1},
        ),
    ],
    ids=repr,
)
def test_bad_filters_are_refused(conditions):
    with pytest.raises(CallError, match="filter"):
        query("getLogRecords", RANGE | {"filter": conditions})


def test_series_repeat_for_logs_and_are_joined_for_sustainability():
    repeated = [("series", "avg[x]"), ("series", "p95[y]")]
    aggregations = query("logAggregationsGet", RANGE | {"series": SERIES["series"]})
    assert aggregations == [("source", "logs"), *RANGE.items(), *repeated]
    assert query("timeseriesGet", SERIES | {"source": "logs", "service_id": "S", "cursor": None})[4:6] == repeated
    assert query("timeseriesGet", SERIES | {"source": "sustainability"})[4:] == [("series", "avg[x],p95[y]")]


def test_a_waf_read():
    options = {"workspace_id": "w/1", "enabled": False, "limit": 5.0, "page": None}
    request = build_request(operation("listWorkspaceRules"), options)
    assert (request.verb, request.target) == ("GET", "/ngwaf/v1/workspaces/w%2F1/rules?enabled=false&limit=5")


def test_brackets_in_a_query_are_escaped():
    target = build("listTlsCerts", filter_tls_domains_id="a b").target
    assert target == "/tls/certificates?filter%5Btls_domains.id%5D=a%20b"
