"""The requests of the methods and options that go-fastly has and Fastly's Python client lacks."""

import json
from urllib.parse import parse_qsl

import pytest

from fastlymcpd.catalog.model import Location
from tests.support.calls import build_raw_request, build_request
from tests.support.fastly import Reply
from tests.support.options import operation, required_options
from tests.support.tools import open_tools

WORKSPACE = "/ngwaf/v1/workspaces/1"
# A collection's path, the name of its items in methods, and the verb of an update.
COLLECTIONS = [
    ("/ngwaf/v1/workspaces", "Workspace", "PATCH"),
    ("/ngwaf/v1/rules", "AccountRule", "PATCH"),
    ("/ngwaf/v1/lists", "AccountList", "PATCH"),
    ("/ngwaf/v1/signals", "AccountSignal", "PATCH"),
    (f"{WORKSPACE}/rules", "WorkspaceRule", "PATCH"),
    (f"{WORKSPACE}/lists", "WorkspaceList", "PATCH"),
    (f"{WORKSPACE}/signals", "WorkspaceSignal", "PATCH"),
    (f"{WORKSPACE}/alerts", "WorkspaceAlert", "PATCH"),
    (f"{WORKSPACE}/redactions", "Redaction", "PATCH"),
    (f"{WORKSPACE}/thresholds", "Threshold", "PATCH"),
    ("/alerts/definitions", "AlertDefinition", "PUT"),
    ("/notifications/integrations", "Integration", "PATCH"),
    ("/notifications/v1/event-mappings", "EventMapping", "PUT"),
    ("/dns/v1/zones", "DnsZone", "PATCH"),
    ("/dns/v1/tsig-keys", "TsigKey", "PATCH"),
]
WITH_A_BODY = {
    **{f"create{name}": f"POST {path}" for path, name, _ in COLLECTIONS},
    **{f"update{name}": f"{verb} {path}/1" for path, name, verb in COLLECTIONS},
    "updateVirtualPatch": f"PATCH {WORKSPACE}/virtual-patches/1",
    "expireEvent": f"PATCH {WORKSPACE}/events/1",
    "testAlertDefinition": "POST /alerts/definitions/test",
    "createMailinglistConfirmation": "POST /notifications/mailinglist-confirmations",
    "apiSecurityUpdateDiscoveredOperation": "PATCH /api-security/v1/services/1/discovered-operations/1",
    "apiSecurityBulkUpdateDiscoveredOperations": "PATCH /api-security/v1/services/1/discovered-operations-bulk",
}
WITH_NO_BODY = {
    **{f"list{name}s": f"GET {path}" for path, name, _ in COLLECTIONS},
    **{f"get{name}": f"GET {path}/1" for path, name, _ in COLLECTIONS},
    **{f"delete{name}": f"DELETE {path}/1" for path, name, _ in COLLECTIONS},
    "listVirtualPatches": f"GET {WORKSPACE}/virtual-patches",
    "getVirtualPatch": f"GET {WORKSPACE}/virtual-patches/1",
    "getWorkspaceAlertSigningKey": f"GET {WORKSPACE}/alerts/1/signing-key",
    "rotateWorkspaceAlertSigningKey": f"POST {WORKSPACE}/alerts/1/signing-key",
    "getAccountTimeseries": "GET /ngwaf/v1/timeseries?from=1&metrics=1",
    "listAlertHistory": "GET /alerts/history",
    "getIntegrationTypes": "GET /notifications/integration-types",
    "getWebhookSigningKey": "GET /notifications/integrations/1/signingKey",
    "rotateWebhookSigningKey": "POST /notifications/integrations/1/rotateSigningKey",
    "listEventMappingEventTypes": "GET /notifications/v1/event-mappings/event-types",
    "listEventMappingScopeTypes": "GET /notifications/v1/event-mappings/scope-types",
    "createManagedLogging": "POST /service/1/log_stream/managed/instance_output",
    "deleteManagedLogging": "DELETE /service/1/log_stream/managed/instance_output",
    "getStatsLastSecondLimitEntries": "GET /v1/channel/1/ts/1/limit/1",
    "getLegacyBill": "GET /billing/year/1/month/1",
}
BODY = {"description": None, "entries": ["a"], "field_of_next_year": {"on": True}}
BY_CURSOR = [
    "listAlertDefinitions",
    "listAlertHistory",
    "listIntegrations",
    "listEventMappings",
    "listDnsZones",
    "listTsigKeys",
    "listDashboards",
    "arcListProviderConnections",
    "arcGetUsageMetrics",
]


def request_of(method):
    params = [param for param in operation(method).params if param.required]
    return build_request(operation(method), {p.name: BODY if p.location is Location.BODY else "1" for p in params})


def test_each_method_sends_its_request():
    sent = {method: request_of(method) for method in WITH_A_BODY | WITH_NO_BODY}
    assert {method: f"{each.verb} {each.target}" for method, each in sent.items()} == WITH_A_BODY | WITH_NO_BODY
    bodies = {
        method: (each.headers["Content-Type"], json.loads(each.body)) for method, each in sent.items() if each.body
    }
    assert bodies == dict.fromkeys(WITH_A_BODY, ("application/json", BODY))


def test_a_raw_request_to_the_same_route_sends_what_it_is_given():
    for route in WITH_A_BODY.values():
        for body in BODY, json.dumps(BODY):
            request = build_raw_request(*route.split(), {"limit": "all", "new": [1, 2]}, body)
            assert f"{request.verb} {request.target}" == f"{route}?limit=all&new=1&new=2"
            assert (request.headers["Content-Type"], json.loads(request.body)) == ("application/json", BODY)


@pytest.mark.parametrize("body", [{"comment": "c"}, '{"comment":"c"}'])
def test_a_raw_request_still_gives_a_new_version_its_comment(body):
    request = build_raw_request("POST", "/service/S/version", None, body)
    assert (request.headers["Content-Type"], request.body) == ("application/x-www-form-urlencoded", b"comment=c")


@pytest.mark.parametrize(
    ("method", "options", "query"),
    [
        ("arcListProviderConnections", {"cursor": "c", "limit": 2}, "cursor=c&limit=2"),
        ("arcExportUsageMetrics", {"limit": 2}, "limit=2"),
        ("arcGetUsageMetrics", {"limit": 2}, "limit=2"),
        ("arcListVirtualKeys", {"provider": "p", "model": "m"}, "provider=p&model=m"),
        ("apiSecurityListDiscoveredOperations", {"status": "SAVED"}, "status=SAVED"),
        ("listAutomationTokens", {"sort": "name", "direction": "descend"}, "sort=name&direction=descend"),
        ("DomainApi.listDomains", {"include": "staging_ips"}, "include=staging_ips"),
        ("getUsage", {"by": "day", "region": "asia"}, "by=day&region=asia"),
        ("getUsageService", {"by": "day", "region": "asia"}, "by=day&region=asia"),
        ("listDashboards", {"cursor": "c", "limit": 2, "sort": "name"}, "cursor=c&limit=2&sort=name"),
        ("getServiceDetail", {"filter_versions_staged": True}, "filter[versions.staged]=true"),
        ("getServiceDetail", {"filter_versions_latest_draft": True}, "filter[versions.latest_draft]=true"),
        ("listTlsBulkCerts", {"filter_tls_domains_id_match": "a.test"}, "filter[tls_domains.id][match]=a.test"),
        ("deleteTlsSub", {"force": True}, "force=true"),
        ("listAlertHistory", {"status": "", "cursor": ""}, "status=&cursor="),
    ],
)
def test_an_added_query_option(method, options, query):
    request = build_request(operation(method), required_options(operation(method)) | options)
    assert parse_qsl(request.query, keep_blank_values=True) == parse_qsl(query, keep_blank_values=True)


@pytest.mark.parametrize(
    ("methods", "fields"),
    [
        (["createBackend", "updateBackend"], {"error_threshold": "3"}),
        (["createLogGrafanacloudlogs", "updateLogGrafanacloudlogs"], {"message_type": "blank"}),
        (["createLogHttps", "updateLogHttps"], {"compression_codec": "zstd", "gzip_level": "0"}),
        (["createLogKinesis", "updateLogKinesis"], {"log_processing_region": "eu", "response_condition": "c"}),
        (["updateLogSumologic"], {"address": "a.test"}),
        (["createServiceVersion"], {"comment": "c"}),
    ],
)
def test_an_added_form_field(methods, fields):
    for each in map(operation, methods):
        request = build_request(each, required_options(each) | fields)
        assert dict(parse_qsl(request.body.decode())) == fields


async def test_the_added_lists_are_read_to_their_end(fastly):
    by_cursor = ("cursor=next", [{"next_cursor": "next", "limit": 2}, {"next_cursor": "", "limit": 2}])
    by_number = ("page=2", [{"limit": 2, "total": 3}] * 2)
    styles = dict.fromkeys(BY_CURSOR, by_cursor) | dict.fromkeys(["listWorkspaces", "listVirtualPatches"], by_number)
    async with open_tools(fastly, fastly.add_token().secret) as tools:
        calls = []
        for method, (_, metas) in styles.items():
            for ids, meta in zip(("ab", "c"), metas, strict=True):
                fastly.script(Reply(200, {"data": [{"id": each} for each in ids], "meta": meta}))
            options = json.dumps(required_options(operation(method)))
            calls.append(f"await ids(fastly.paginate({operation(method).snippet_name}, {options}))")
        ids = "async function ids(items) { let all = ''; for await (const { id } of items) all += id; return all; }"
        result = await tools.execute(f"{ids} return [{', '.join(calls)}];")
    assert result.get("result") == ["abc"] * len(styles), result
    for (second_page, _), request in zip(styles.values(), fastly.requests[1::2], strict=True):
        assert second_page in request.target
