"""The stand-in keeps records as Fastly does, in the ways that plans and undo depend on."""

import copy
import json
import re
import time
from urllib.parse import urlencode

import pytest
from multidict import CIMultiDict

from fastlymcpd.catalog.catalog import load_catalog
from tests.support.fastly import Request, StandIn, live_snapshot, snapshot
from tests.support.fastly.dispatch import dispatch
from tests.support.test_fastly import send


class Account:
    """Calls the stand-in's endpoints with no socket between. Keyword arguments are a form."""

    def __init__(self):
        self.fastly = StandIn()
        self.customer, self.token = self.fastly.customer, self.fastly.add_token()
        self.service = self.fastly.add_service("shop", active=False)
        self.root = f"/service/{self.service.id}"
        self.draft = f"{self.root}/version/1"

    def __call__(self, verb, target, body=None, headers=(), /, **form):
        sent = {"Fastly-Key": self.token.secret, "Host": "stand-in", **dict(headers)}
        if not isinstance(body, bytes):
            body = (urlencode(form) if body is None else json.dumps(body)).encode()
        return dispatch(Request(verb, target, CIMultiDict(sent), body, 0), {self.token.secret: self.token})


@pytest.fixture
def api():
    return Account()


@pytest.mark.slow
def test_every_operation_of_the_catalog_has_an_endpoint():
    for operation in load_catalog().operations:
        api = Account()
        path = re.sub(r"\{[^}]*\}", "1", operation.path.replace("{service_id}", api.service.id))
        reply = api(operation.verb, path)
        assert reply.encode()[0].get("Content-Type") != "text/html", operation.name
        snapshot(api.customer)


@pytest.mark.parametrize(
    ("path", "verb", "created"),
    [
        ("{draft}/gzip", "PUT", 200),
        ("{draft}/logging/kafka", "PUT", 200),
        ("/resources/stores/config", "PUT", 200),
        ("/ngwaf/v1/workspaces", "PATCH", 201),
        ("/observability/dashboards", "PATCH", 201),
        ("/user-groups", "PATCH", 201),
    ],
)
def test_a_record_is_made_listed_renamed_and_deleted(api, path, verb, created):
    path, before = path.format(draft=api.draft), snapshot(api.customer)
    made = api("POST", path, {"name": "old"})
    assert made.status == created
    assert api(verb, f"{path}/{made.body.get('id', 'old')}", {"name": "new"}).status == 200
    listed = api("GET", path).body
    assert [record["name"] for record in (listed if isinstance(listed, list) else listed["data"])] == ["new"]
    assert snapshot(api.customer) != before
    one = f"{path}/{made.body.get('id', 'new')}"
    assert [api(verb, one).status < 300 for verb in ("GET", "DELETE")] == [True, True]
    assert [api(verb, one).status for verb in ("GET", "DELETE")] == [404, 404]
    assert snapshot(api.customer) == before


def test_children_need_their_parent_and_go_with_it(api):
    assert api("POST", "/ngwaf/v1/workspaces/absent/lists", {"name": "l"}).status == 404
    workspace = f"/ngwaf/v1/workspaces/{api.customer.add('/ngwaf/v1/workspaces', name='w')['id']}"
    assert api("POST", f"{workspace}/lists", {"name": "l"}).status == 201
    api("DELETE", workspace)
    assert "records" not in snapshot(api.customer)


def test_a_clone_is_a_copy_and_a_locked_version_refuses_every_edit(api):
    limiter = api("POST", f"{api.draft}/rate-limiters", name="r", rps_limit=10).body["id"]
    api("PUT", f"{api.draft}/settings", **{"general.default_ttl": 5})
    api("PUT", f"{api.draft}/activate")
    edits = [("PUT", f"{api.draft}/settings"), ("DELETE", f"/rate-limiters/{limiter}"), ("POST", f"{api.draft}/http3")]
    assert [api(*edit).status for edit in edits] == [422] * 3
    live, clone = live_snapshot(api.customer), f"{api.root}/version/{api('PUT', f'{api.draft}/clone').body['number']}"
    assert api("GET", f"{clone}/settings").body["general.default_ttl"] == 5
    [copied] = api("GET", f"{clone}/rate-limiters").body
    assert api("PUT", f"/rate-limiters/{copied['id']}", rps_limit=20).body["rps_limit"] == 20
    assert live_snapshot(api.customer) == live
    api("PUT", f"{clone}/activate")
    assert live_snapshot(api.customer) != live


def test_staging_leaves_production_alone_and_the_version_open(api):
    api.service.activate(1)
    staged = f"{api.root}/version/{api.service.clone(1).number}"
    assert [place["name"] for place in api("PUT", f"{staged}/activate/staging").body["environments"]] == ["staging"]
    assert (api.service.active.number, api("POST", f"{staged}/gzip", name="g").status) == (1, 200)
    assert [api("PUT", f"{staged}/deactivate/staging").status for _ in range(2)] == [200, 400]


def test_validation_fails_for_the_chosen_service_only(api):
    other = api.fastly.add_service(active=False)
    api.service.validation_errors = ["Syntax error"]
    assert api("GET", f"{api.draft}/validate").body["errors"] == ["Syntax error"]
    assert [api("PUT", f"/service/{s.id}/version/1/activate").status for s in (api.service, other)] == [422, 200]


def test_diffs_show_what_changed(api):
    draft = api.service.clone(1)
    password = draft.add_logging("sftp")["password"]
    draft.add("snippet", name="s", type="recv", content="set req.http.A = 1;")
    assert re.search(rf"^\+ +password: {password}$", api("GET", f"{api.root}/diff/from/1/to/2").body["diff"], re.M)
    assert "\n+set req.http.A = 1;\n" in api("GET", f"{api.root}/vcl/diff/from/1/to/2").body["diff"]
    assert not re.search(r"^[+-]", api("GET", f"{api.root}/diff/from/2/to/-1").body["diff"], re.M)


def test_a_dynamic_snippet_changes_without_a_version(api):
    made = api("POST", f"{api.draft}/snippet", name="s", type="recv", dynamic=1, content="# one").body
    api.service.activate(1)
    live, path = live_snapshot(api.customer), f"{api.root}/snippet/{made['id']}"
    assert (made["content"], api("GET", path).body["content"]) == (None, "# one")
    api("PUT", path, content="# two")
    assert "# two" in api("GET", f"{api.draft}/generated_vcl").body["content"]
    assert live_snapshot(api.customer) != live


def test_logging_fields_are_text_reset_by_null_and_exclude_each_other(api):
    path = f"{api.draft}/logging/s3"
    made = api("POST", path, name="l", period=60, gzip_level=8, placement="none", access_key="a").body
    assert (made["period"], made["gzip_level"], made["compression_codec"]) == ("60", "8", None)
    changed = api("PUT", f"{path}/l", {"placement": None, "compression_codec": "zstd"}).body
    assert (changed["placement"], changed["gzip_level"], changed["period"]) == (None, "0", "60")
    role = "arn:aws:iam::1:role/r"
    refused = [{"compression_codec": "zstd", "gzip_level": 1}, {"iam_role": role}]
    assert [api("PUT", f"{path}/l", fields).status for fields in refused] == [400, 400]
    assert api("PUT", f"{path}/l", {"iam_role": role, "access_key": ""}).status == 200


def test_write_only_values_never_come_back(api):
    key = api("POST", "/tls/private_keys", {"data": {"attributes": {"name": "k", "key": "hidden"}}}).body["data"]
    assert "hidden" not in json.dumps([key, api("GET", "/tls/private_keys").body])
    path = "/resources/object-storage/access-keys"
    made = api("POST", path, {"description": "d"}).body
    assert made.keys() - api("GET", f"{path}/{made['access_key']}").body.keys() == {"secret_key"}
    private = api.service.version(1).add("dictionary", name="d", write_only=True)["id"]
    assert api("GET", f"{api.root}/dictionary/{private}/items").status == 403


def test_a_batch_is_all_or_nothing(api):
    version = api.service.version(1)
    items = f"{api.root}/dictionary/{version.add('dictionary', name='d')['id']}/items"
    entries = f"{api.root}/acl/{version.add('acl', name='a')['id']}/entries"
    item, entry = {"op": "create", "item_key": "k", "item_value": "v"}, {"op": "create", "ip": "192.0.2.1"}
    for path, name, good in ((items, "items", item), (entries, "entries", entry)):
        assert api("PATCH", path, {name: [good, {"op": "update", "item_key": "absent"}]}).status == 404
        assert api("GET", path).body == []
        api("PATCH", path, {name: [good]})
        assert len(api("GET", path).body) == 1


def test_kv_generations_guard_writes(api):
    key = f"/resources/stores/kv/{api.customer.add_kv_store().id}/keys/k"
    api("PUT", key, b"a", {"Metadata": "m"})
    first = api("GET", key).headers
    guard = {"If-Generation-Match": first["Generation"]}
    assert [api("PUT", f"{key}?append=true", b"b", guard).status for _ in range(2)] == [200, 412]
    assert (first["Metadata"], api("GET", key).body, api("DELETE", key, b"", guard).status) == ("m", b"ab", 412)
    assert [api("DELETE", target).status for target in (key, key, f"{key}?force=true")] == [204, 404, 204]


def test_a_product_is_switched_and_configured(api):
    path, before = f"/enabled-products/v1/ddos_protection/services/{api.service.id}", snapshot(api.customer)
    assert [api(verb, path).status for verb in ("GET", "PUT", "GET")] == [400, 200, 200]
    assert api("PATCH", f"{path}/configuration", {"mode": "block"}).body["configuration"] == {"mode": "block"}
    assert snapshot(api.customer) != before
    api("DELETE", path)
    assert snapshot(api.customer) == before


def test_snapshots_ignore_ids_and_reads_but_not_values():
    def build(value):
        api = Account()
        store = api("POST", "/resources/stores/config", name="c").body["id"]
        api("PUT", f"/resources/stores/config/{store}/item/id", item_value=value)
        api("POST", f"{api.draft}/resource", name="link", resource_id=store)
        return api

    first = build("1")
    first("GET", f"{first.draft}/settings")
    assert snapshot(first.customer) == snapshot(copy.deepcopy(first.customer)) == snapshot(build("1").customer)
    assert snapshot(first.customer) != snapshot(build("2").customer)


async def test_latency_delays_the_answer(fastly, token):
    fastly.latency = lambda request: 0.05 if request.path == "/service" else 0
    started = time.monotonic()
    assert (await send(fastly.url, token, "GET", "/service")).status == 200
    assert fastly.requests[0].answered_at >= started + 0.05
