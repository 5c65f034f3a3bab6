import json

import pytest

from fastlymcpd.catalog import describe
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.tools.inspect import InspectTool

CATALOG = load_catalog()
TOOL = InspectTool(CATALOG)
UPSTREAM_KEYS = {"ok", "apiClass", "method", "httpMethod", "httpPath", "description", "returnType", "params", "example"}


def inspect(name, refusal=lambda operation: None):
    return TOOL.run(name, refusal)


def named(params, *route):
    found = next(param for param in params if param["name"] == route[0])
    return named(found["fields"], *route[1:]) if route[1:] else found


def test_every_method_is_described_in_a_few_kilobytes():
    for operation in CATALOG.operations:
        if not operation.unavailable:
            result = inspect(operation.name)
            assert result.keys() >= UPSTREAM_KEYS
            assert (result["method"], result["writes"]) == (operation.method, operation.writes)
            assert [param["name"] for param in result["params"]] == [param.name for param in operation.params]
            assert ("paging" in result) == bool(operation.paging)
            assert len(json.dumps(result)) < 16_000


@pytest.mark.parametrize(
    "name",
    [" LISTACLS ", "AclApi.listAcls", "aclApi.listAcls()", "list_acls", "GET /service/abc/version/1/acl"],
)
def test_name_forms(name):
    assert inspect(name) == inspect("listAcls")


def test_body_fields_nest_with_allowed_values_and_without_read_only_ones():
    body = inspect("createTlsSub")["params"]
    authority = named(body, "tls_subscription", "data", "attributes", "certificate_authority")
    assert "lets-encrypt" in authority["allowedValues"]
    assert named(body, "tls_subscription", "data", "relationships", "tls_domains", "data", "id")["type"] == "String"
    address = named(inspect("addBillingAddr")["params"], "billing_address_request", "data", "attributes")
    assert {"city", "customer_id"} & {field["name"] for field in address["fields"]} == {"city"}


def test_true_defaults_are_shown_and_false_ones_are_not():
    assert named(inspect("listServices")["params"], "per_page")["default"] == "20"
    environment = named(inspect("purgeAll")["params"], "fastly_purge_environment")
    assert "default" not in environment
    assert "defaults to" not in environment["description"]


def test_response_fields_are_outlined_and_a_wide_type_is_inspected_by_name():
    [service] = inspect("listServices")["responseFields"]
    assert (service["type"], service["versions"][0]["active"]) == ("vcl|wasm", "Boolean")
    wide = inspect("getHistStatsService")["responseFields"]["data"]
    assert inspect(wide)["fields"]["hit_ratio"] == "Number"
    assert inspect("AclEntry")["fields"]["ip"].startswith("String. ")


def test_a_long_list_of_options_is_brief_and_one_option_is_whole():
    result = inspect("createBackend")
    assert len(json.dumps(result, separators=(",", ":"))) < 6_000
    service_id = {"name": "service_id", "type": "String", "required": True, "description": ""}
    assert named(result["params"], "service_id") == service_id
    brief = named(result["params"], "connect_timeout")["description"]
    [whole] = inspect("backendApi.createBackend.connect_timeout")["params"]
    assert "milliseconds" in brief
    assert whole["description"].startswith(brief + " If exceeded")
    assert "createBackend.OPTION" in result["note"]
    assert inspect("createBackend.xyzzy")["ok"] is False


def test_every_option_and_body_field_has_the_four_released_keys():
    pending = [param for name in ("createBackend", "createTlsSub", "listServices") for param in inspect(name)["params"]]
    assert {param["required"] for param in pending} == {True, False}
    for param in pending:
        assert param.keys() >= {"name", "type", "required", "description"}
        pending += param.get("fields", [])


def test_a_brief_description_keeps_its_rules_and_the_text_of_its_links():
    text = "The [region](https://example.com/a). It is nice. Required if `x` is set."
    assert describe.in_brief(text) == "The region. Required if `x` is set."


def test_a_write_does_not_repeat_its_options_as_response_fields():
    written, read = (inspect(name)["responseFields"].keys() for name in ("createBackend", "getBackend"))
    assert "created_at" in written
    assert "address" in read - written


def test_paging():
    paging = inspect("listServices")["paging"]
    assert "fastly.paginate(serviceApi.listServices, {})" in paging.pop("example")
    assert paging == {"style": "page", "pageOption": "page", "sizeOption": "per_page", "firstPage": 1}


def test_options_that_depend_on_each_other():
    [constraint] = inspect("getServiceStats")["constraints"]
    assert (constraint["kind"], constraint["groups"]) == ("oneOf", [["start_time", "end_time"], ["month", "year"]])
    assert constraint["sourceText"].startswith("Use either")
    assert "constraints" not in inspect("updateTlsCert")
    logs = inspect("timeseriesGet")["cases"][0]
    assert (logs["when"], logs["required"], logs["refused"]) == ({"source": "logs"}, ["service_id"], ["cursor"])


def test_an_ambiguous_name_lists_the_candidates():
    result = inspect("listEvents")
    assert (result["ok"], result["candidates"]) == (False, ["EventsApi.listEvents", "NgwafEventsApi.listEvents"])
    assert inspect("ngwafEventsApi.listEvents")["apiClass"] == "NgwafEventsApi"


@pytest.mark.parametrize(
    ("name", "nearest"),
    [
        ("listBakends", "BackendApi.listBackends"),
        ("purgeUrl", "PurgeApi.purgeSingleUrl"),
        ("removeBackend", "BackendApi.deleteBackend"),
        ("SingleUrl", "PurgeApi.purgeSingleUrl"),
        ("serviceApi.listBackends", "BackendApi.listBackends"),
        ("backendApi.list", "BackendApi.listBackends"),
        ("versionApi.activateVersion", "VersionApi.activateServiceVersion"),
        ("bakendApi", "BackendApi"),
    ],
)
def test_a_wrong_name_lists_the_nearest(name, nearest):
    result = inspect(name)
    assert result["ok"] is False
    assert result["candidates"][0] == nearest
    assert nearest in result["error"]
    assert len(result["candidates"]) <= 5


def test_a_name_like_no_other_points_to_search():
    assert inspect("xyzzy") == {"ok": False, "error": 'No method is named "xyzzy". Use search to find one.'}


def test_a_class_lists_its_methods_and_marks_them():
    result = inspect("purgeApi", lambda operation: "denied" if operation.method == "purgeAll" else None)
    refusals = {method["method"]: method.get("refused") for method in result["methods"]}
    assert refusals == {"bulkPurgeTag": None, "purgeAll": "denied", "purgeSingleUrl": None, "purgeTag": None}


@pytest.mark.parametrize("name", ["putPackage", "PackageApi.putPackageWithHttpInfo"])
def test_the_upload_points_to_the_cli(name):
    result = inspect(name)
    assert result["ok"] is False
    assert "Fastly CLI" in result["error"]


def test_twins_and_helpers():
    twin = inspect("listServicesWithHttpInfo")
    assert "{data, response" in twin.pop("note")
    assert twin == inspect("listServices")
    assert [param["name"] for param in inspect("fastly.request")["params"]] == ["method", "path", "params", "body"]
    assert inspect("paginate") == inspect("fastly.paginate")
