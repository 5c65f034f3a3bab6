import pytest

from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.request.raw import build_raw_call
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Origin
from tests.support.calls import build_raw_request, build_request
from tests.support.options import CALLABLE, required_options

FORM = "application/x-www-form-urlencoded"


def build(method="GET", path="/new/v1/things", params=None, body=None):
    return build_raw_request(method, path, params, body)


def test_an_endpoint_that_no_client_has():
    params = {"limit": 10, "all": True, "tag": ["a b", "c"], "filter": {"name": {"eq": "&"}}, "none": None}
    request = build(None, "/new/v1/things/é x/", params)
    assert (request.verb, request.origin, request.body) == ("GET", Origin.API, None)
    assert request.target == (
        "/new/v1/things/%C3%A9%20x/?limit=10&all=true&tag=a%20b&tag=c&filter%5Bname%5D%5Beq%5D=%26"
    )


def test_an_added_methods_path_may_end_in_a_slash_and_still_counts_as_that_method():
    call = build_raw_call(load_catalog(), "DELETE", "/ngwaf/v1/workspaces/w1/", None, None)
    assert (call.request.target, call.name) == ("/ngwaf/v1/workspaces/w1/", "NgwafWorkspacesApi.deleteWorkspace")
    assert build("GET", "/ngwaf/v1/workspaces/", {"limit": 1}).target == "/ngwaf/v1/workspaces/?limit=1"
    with pytest.raises(CallError, match="but for its slashes"):
        build("GET", "/ngwaf/v1/workspaces//")


def test_every_operations_own_path_goes_unchanged_to_its_origin():
    for each in CALLABLE:
        path = build_request(each, required_options(each)).target.partition("?")[0]
        request = build(each.verb.lower(), path)
        assert (request.verb, request.origin, request.target) == (each.verb, each.origin, path)


def test_a_new_realtime_endpoint_goes_to_the_realtime_origin():
    assert build(path="/v1/channel/S/ts/h/by/pop").origin is Origin.REALTIME


def test_fastly_is_sent_the_spelling_that_policy_judged():
    assert build("POST", "/%73ervice/S/purge%5Fall").target == "/service/S/purge_all"


@pytest.mark.parametrize(
    ("method", "path", "body", "content_type", "sent"),
    [
        ("POST", "/new/v1/things", {"a": [None, True]}, "application/json", b'{"a":[null,true]}'),
        ("POST", "/new/v1/things", [1], "application/json", b"[1]"),
        ("PUT", "/new/v1/things", '{"a":1}\n{"a":2}', "application/json", b'{"a":1}\n{"a":2}'),
        ("PUT", "/new/v1/things", b"\xff", "application/octet-stream", b"\xff"),
        ("POST", "/tls/private_keys", {"data": {}}, "application/vnd.api+json", b'{"data":{}}'),
        ("PUT", "/resources/stores/kv/s/keys/k", "é", "application/octet-stream", b"\xc3\xa9"),
        ("POST", "/service", "name=a", FORM, b"name=a"),
        ("POST", "/service", "name=a&_method=", FORM, b"name=a&_method="),
        ("POST", "/service/S/version/1/backend", {"use_ssl": True, "new": False}, FORM, b"use_ssl=1&new=0"),
        ("PUT", "/rate-limiters/r", {"http_methods": ["GET"]}, FORM, b"http_methods%5B%5D=GET"),
        ("PUT", "/rate-limiters/r", {"http_methods[]": ["GET"]}, FORM, b"http_methods%5B%5D=GET"),
    ],
)
def test_a_body_is_written_as_its_endpoint_takes_it(method, path, body, content_type, sent):
    request = build(method, path, body=body)
    assert (request.headers["Content-Type"], request.body) == (content_type, sent)


@pytest.mark.parametrize(
    "path",
    [
        *(None, 7, ["/service"], "", "service", "https://example.com/service", "//example.com/a", "@example.com/"),
        *("/\\example.com", "/a?b=1", "/a#b", "/a\r\nX: y", "/a\0", "/a\t", "/a\ud83d", "/a%ff", "/" + "a" * 40_000),
        *("/a/../service", "/a/.", "/a/%2e%2e/b", "/a/%2E./b", "/a%2f..%2fb", "/a%5c..", "/a/%252e%252e", "/a/..;/b"),
        *("/a/%25252525252e", "/dns//zones", "/service/S/purge_all/", "/service//S/purge_all", "/service/S/publish"),
    ],
    ids=lambda path: ascii(path)[:30],
)
def test_anything_but_a_plain_path_is_refused(path):
    with pytest.raises(CallError, match=r"path|URL"):
        build("POST", path)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"method": "CONNECT"}, "`method` must be"),
        ({"method": "GET / HTTP/1.1\r\n"}, "`method` must be"),
        ({"method": ["GET"]}, "`method` must be"),
        ({"params": "a=1"}, "`params` must be"),
        ({"params": {"a": [[1]]}}, "`a` must be"),
        ({"params": {"a" * 201: 1}}, "over 200 bytes"),
        ({"params": {"a": [1] * 2001}}, "over 2000 fields"),
        ({"body": {"a": 1}}, "no body"),
        ({"method": "POST", "body": 1}, "`body` must be"),
        ({"method": "POST", "path": "/service", "body": [1]}, "`body` must be"),
        ({"method": "PUT", "path": "/service/S/version/1/package", "body": b"x"}, "is unavailable here"),
        ({"method": "POST", "params": {"_method": "DELETE"}}, "_method"),
        ({"method": "POST", "path": "/service", "body": {"_method": "DELETE"}}, "_method"),
        ({"method": "POST", "path": "/service", "body": b"a=1&%5Fmethod=DELETE"}, "_method"),
    ],
)
def test_other_refusals(arguments, words):
    with pytest.raises(CallError, match=words):
        build(**arguments)
