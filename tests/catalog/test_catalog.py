import json
import re
import shutil
import tomllib
from collections import Counter

import pytest

from fastlymcpd.catalog.catalog import GENERATED, OVERLAY, read_catalog
from fastlymcpd.catalog.model import Location, Origin, Paging
from fastlymcpd.catalog.suggest import nearest
from fastlymcpd.config.base import ConfigError
from tests.support.options import CATALOG, operation

CLIENT = json.loads((GENERATED / "operations.json").read_bytes())
MODELS = json.loads((GENERATED / "models.json").read_bytes())
CLIENT_NAMES = {f"{entry['api_class']}.{entry['method']}" for entry in CLIENT}
PARAMS = [param for each in CATALOG.operations for param in each.params]


def field(model, name):
    return next(each for each in CATALOG.fields(model) if each.name == name)


def option(method, name):
    return next(each for each in operation(method).params if each.name == name)


def test_the_whole_client_is_generated():
    assert Counter(entry["verb"] for entry in CLIENT) == {
        "GET": 326,
        "DELETE": 119,
        "POST": 117,
        "PUT": 85,
        "PATCH": 44,
    }
    locations = Counter(param["location"] for entry in CLIENT for param in entry["params"])
    assert locations == {"form": 1116, "path": 1041, "query": 378, "body": 109, "header": 12}
    assert len({entry["api_class"] for entry in CLIENT}) == 148
    assert "Permission is hereby granted" in (GENERATED / "LICENSE").read_text()


def test_the_catalog_is_the_client_and_what_go_fastly_adds():
    names = [each.name for each in CATALOG.operations]
    assert len(names) == len(set(names)) == 691 + 103
    assert set(names) > CLIENT_NAMES
    assert {each.api_class for each in CATALOG.operations if each.method == "listEvents"} == {
        "EventsApi",
        "NgwafEventsApi",
    }
    assert CATALOG.get("ServiceApi", "listServices").path == "/service"
    assert CATALOG.get("ServiceApi", "listBackends") is None
    assert sum(each.origin is Origin.REALTIME for each in CATALOG.operations) == 10


def test_every_operation_is_well_formed():
    for each in CATALOG.operations:
        names = [param.name for param in each.params]
        assert len(names) == len(set(names)), each.name
        in_path = [param for param in each.params if param.location is Location.PATH]
        assert {param.wire_name for param in in_path} == set(re.findall(r"\{(.*?)\}", each.path)), each.name
        assert all(param.required for param in in_path), each.name
        assert each.summary, each.name
        sends_a_body = any(param.location in (Location.FORM, Location.BODY) for param in each.params)
        assert sends_a_body == bool(each.content_type), each.name


def test_every_type_is_a_scalar_or_a_model():
    added = [name for path in OVERLAY.glob("*.toml") for name in tomllib.loads(path.read_text()).get("model", ())]
    fields = [each for model in (*MODELS, *added) for each in CATALOG.fields(model)]
    types = {each.type for each in (*PARAMS, *fields)} | {each.return_type for each in CATALOG.operations}
    names = {re.sub(r"\{String: |[][}]", "", name) for name in types}
    assert {name for name in names - MODELS.keys() if not CATALOG.fields(name)} == {
        *("String", "Number", "Boolean", "Object", "Date", "File", "null")
    }


def test_descriptions_are_free_of_the_generators_remarks():
    texts = [each.description for each in (*CATALOG.operations, *PARAMS)]
    texts += [each.description for model in MODELS for each in CATALOG.fields(model)]
    litter = re.compile(
        r"noqa|\[optional\]|if omitted the server|must be one of \[|async_req|</?code>|&quot;|\\\"|[^.]\.\.$"
    )
    assert [text for text in texts if litter.search(text)] == []
    assert sum(map(bool, texts)) > 8000


def test_options_keep_their_enums_and_defaults():
    assert option("createLogSyslog", "use_tls").allowed_values == ("0", "1")
    assert option("createLogSyslog", "port").default == "514"
    assert option("listTlsCerts", "filter_in_use").wire_name == "filter[in_use]"


def test_no_default_is_just_the_only_allowed_value():
    assert sum(len(p.get("allowed_values", ())) == 1 and "default" in p for e in CLIENT for p in e["params"]) == 5
    assert [param.name for param in PARAMS if len(param.allowed_values) == 1 and param.default] == []


def test_options_have_the_javascript_clients_names():
    assert {param.name for param in PARAMS if param.name.startswith("_")} == {"_package"}
    assert option("getHistStats", "from").wire_name == "from"


def test_models_have_their_parents_fields_under_wire_names():
    assert field("BackendResponse", "port").description
    assert field("BackendResponse", "created_at").read_only
    assert field("Realtime", "Data").type == "[RealtimeEntry]"
    assert field("TlsPrivateKeyData", "type").allowed_values == ("tls_private_key",)
    assert field("WafSimulateRequest", "request").required
    assert CATALOG.fields("String") == ()


@pytest.mark.parametrize(
    "method", ["apiSecurityListDiscoveredOperations", "apiSecurityListOperations", "apiSecurityListOperationTags"]
)
def test_models_that_the_client_cannot_load_are_complete(method):
    item = field(operation(method).return_type, "data").type.strip("[]")
    assert field(item, "id")


def test_no_enum_says_false_for_off():
    assert [model for model in MODELS for each in CATALOG.fields(model) if "false" in each.allowed_values] == []
    assert field("DdosProtectionRequestEnableMode", "mode").allowed_values[0] == "off"


def test_every_relationship_is_wrapped_in_data():
    fields = [each for model in MODELS if "Relationship" in model for each in CATALOG.fields(model)]
    assert {each.name for each in fields if each.type.startswith("RelationshipMember")} == {"data"}


def test_only_gets_and_three_posts_are_reads():
    odd = {each.method for each in CATALOG.operations if each.writes == (each.verb == "GET")}
    assert odd == {"lintVclDefault", "lintVclForService", "ngwafSimulateWafRequest"}


def test_paging_styles():
    paged = [each for each in CATALOG.operations if each.paging]
    assert Counter((each.paging, each.first_page) for each in paged if each.name in CLIENT_NAMES) == {
        (Paging.PAGE, 1): 11,
        (Paging.JSON_API, 1): 11,
        (Paging.CURSOR, None): 31 + 4,  # and four whose cursor the client lacks
        (Paging.PAGE_LIMIT, 0): 10,
        (Paging.NEXT_CURSOR, None): 1,
        (Paging.TIME_WINDOW, None): 1,
    }
    assert Counter((each.paging, each.first_page) for each in paged if each.name not in CLIENT_NAMES) == {
        (Paging.PAGE_LIMIT, 1): 6,
        (Paging.CURSOR, None): 6,
    }


def test_a_method_pages_if_and_only_if_it_has_an_option_for_it():
    for each in CATALOG.operations:
        query = {param.name for param in each.params if param.location is Location.QUERY}
        assert {each.page_option, each.page_size_option} <= query | {""}, each.name
        assert bool(each.paging) == bool(each.page_option), each.name
        assert each.paging or not query & {"page", "page_number", "cursor", "next_cursor"}, each.name


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda path: (path / "operations.json").write_text("[{")])
def test_a_missing_or_broken_catalog_says_how_to_get_one(tmp_path, damage):
    generated = shutil.copytree(GENERATED, tmp_path / "generated")
    damage(generated)
    with pytest.raises(ConfigError, match="reinstall fastlymcpd"):
        read_catalog(generated, OVERLAY)


def test_models_are_not_read_until_they_are_wanted(tmp_path):
    shutil.copy(GENERATED / "operations.json", tmp_path)
    catalog = read_catalog(tmp_path, OVERLAY)
    assert catalog.get("ServiceApi", "listServices")
    with pytest.raises(ConfigError, match=r"models\.json"):
        catalog.fields("Backend")


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("listSevrices", "listServices"),
        ("LIST_SERVICES", "listServices"),
        ("zzz", None),
        ("", None),
        ("x" * 10**6, None),
    ],
    ids=range(5),
)
def test_nearest(word, expected):
    assert nearest(word, ["listServers", "listServices", "getService"]) == expected
