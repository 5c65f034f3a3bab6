import pytest

from fastlymcpd.catalog.catalog import GENERATED, read_catalog
from fastlymcpd.catalog.corrections import OverlayError

NEW = """
[[operation]]
api_class = "ZoneApi"
method = "getZone"
path = "/zones/{zone_id}"
summary = "Get a zone"
description = "Get a zone."
params = [{ name = "zone_id" }, { name = "kind" }]
"""
CASE = '[[operation.cases]]\noption = "kind"\nvalue = "a"\nset = {}\n'
LIST = 'methods = ["ServiceApi.listServices"]\n'


def overlaid(tmp_path, text):
    (tmp_path / "overlay.toml").write_text(text)
    return read_catalog(GENERATED, tmp_path)


def test_an_added_operation_is_a_strict_read(tmp_path):
    [(added, values)] = overlaid(tmp_path, NEW + CASE + "without = []").match("GET", "/zones/z")
    assert (added.name, added.writes, values) == ("ZoneApi.getZone", False, {"zone_id": "z"})
    assert [(each.location, each.required, each.strict) for each in added.params] == [
        ("path", True, True),
        ("query", False, True),
    ]


def test_a_body_is_required_json_whose_model_may_be_like_another(tmp_path):
    models = """
    [model]
    Zone = [{ name = "id" }, { name = "name" }, { name = "ttl", type = "Number", required = true }]
    NewZone = { like = "Zone", without = ["id"], required = ["name"] }
    """
    catalog = overlaid(tmp_path, NEW + 'verb = "PUT"\nbody = { name = "zone", type = "NewZone" }' + models)
    added = catalog.get("ZoneApi", "getZone")
    body = added.params[-1]
    assert (added.writes, added.content_type, body.location, body.required) == (True, "application/json", "body", True)
    assert [(each.name, each.type, each.required) for each in catalog.fields(body.type)] == [
        ("name", "String", True),
        ("ttl", "Number", False),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '[[method]]\nmethods = ["ServiceApi.listNothing"]\nset = { writes = true }',
        '[[method]]\nwith_options = ["nothing"]\nset = { writes = true }',
        f'[[method]]\n{LIST}form_of = "ServiceApi.createNothing"',
        f'[[method]]\n{LIST}form_of = "ServiceApi.getService"',
        f'[[method]]\n{LIST}add = [{{ name = "page" }}]',
        f"[[method]]\n{LIST}sett = {{ writes = true }}",
        f"[[methods]]\n{LIST}",
        '[[option]]\nwhere = { name = "nothing" }\nset = { default = "" }',
        '[[option]]\nmethods = ["ServiceApi.listServices", "PopApi.listPops"]\nwhere = { name = "page" }\nset = {}',
        '[[field]]\nmodels = ["Nothing"]\nwhere = { name = "port" }\nset = {}',
        '[[field]]\nmodels = ["Backend"]\nwhere = { name = "nothing" }\nset = {}',
        f'[[method]]\n{LIST}add_query = [{{ name = "page" }}]',
        '[model]\nBackend = [{ name = "port" }]',
        '[model]\nNew = { like = "Nothing" }',
        '[model]\nNew = { like = "Backend", without = ["nothing"] }',
        '[model]\nNew = { like = "Backend", requires = ["port"] }',
        NEW + "replaces = true",
        NEW.replace("ZoneApi", "ServiceApi").replace("getZone", "getService"),
        NEW + CASE + 'without = ["nothing"]',
    ],
)
def test_an_entry_that_does_not_fit_the_client_is_an_error(tmp_path, text):
    with pytest.raises(OverlayError):
        overlaid(tmp_path, text).fields("Backend")


@pytest.mark.parametrize("setting", ["wrties = true", 'paging = "scroll"'])
def test_a_misspelt_setting_is_an_error(tmp_path, setting):
    with pytest.raises((TypeError, ValueError), match=r"wrties|scroll"):
        overlaid(tmp_path, f"[[method]]\n{LIST}set = {{ {setting} }}")
