import re
import tomllib
from urllib.parse import urlsplit

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.describe import request_fields
from fastlymcpd.catalog.usage import DATA, Usage
from fastlymcpd.catalog.words import assign, split
from fastlymcpd.tools.inspect import InspectTool
from tests.support.fastly import ALWAYS, Reply
from tests.support.tools import open_tools

CATALOG = load_catalog()
USAGE = Usage(CATALOG)
CALLABLE = [operation for operation in CATALOG.operations if not operation.unavailable]
BATCH = 100
SCALARS = {"String": str, "Date": str, "Number": int, "Boolean": bool}


def inspect(name):
    return InspectTool(CATALOG).run(name, lambda operation: None)


async def assert_each_sends_its_request(fastly, operations, snippets):
    async with open_tools(fastly, fastly.add_token().secret, changes={"record": False}) as tools:
        for start in range(0, len(snippets), BATCH):
            calls = "".join(f"await (async () => {{ {snippet} }})();\n" for snippet in snippets[start : start + BATCH])
            reply = await tools.execute(calls + "return 'done';")
            assert reply.get("result") == "done", reply
    for operation, request in zip(operations, fastly.requests, strict=True):
        pattern = ".+".join(map(re.escape, re.split(r"\{.*?\}", operation.path)))
        assert request.verb == operation.verb, operation.name
        assert re.fullmatch(pattern, urlsplit(request.target).path), operation.name


@pytest.mark.slow
async def test_every_usage_snippet_runs(fastly):
    fastly.script(Reply(200, {}), times=ALWAYS)
    await assert_each_sends_its_request(fastly, CALLABLE, [USAGE.snippet(operation) for operation in CALLABLE])


@pytest.mark.slow
async def test_every_paging_example_runs(fastly):
    fastly.script(Reply(200, {"data": []}), times=ALWAYS)
    paged = [operation for operation in CALLABLE if operation.paging]
    tool = InspectTool(CATALOG)
    examples = [tool.run(operation.name, lambda _: None)["paging"]["example"] for operation in paged]
    await assert_each_sends_its_request(fastly, paged, examples)


async def test_the_helpers_examples_run(fastly):
    service = fastly.add_service("shop")
    async with open_tools(fastly, fastly.add_token().secret) as tools:
        assert (await tools.execute(inspect("fastly.request")["example"]))["result"]["id"] == fastly.customer.id
        assert [each["id"] for each in (await tools.execute(inspect("fastly.paginate")["example"]))["result"]] == [
            service.id
        ]


def assert_fits(value, field):
    element = field.type.strip("[]")
    assert isinstance(value, list) == field.type.startswith("["), field
    for item in value if isinstance(value, list) else [value]:
        if fields := request_fields(CATALOG, element):
            assert_all_fit(item, fields)
        elif field.allowed_values:
            assert item in field.allowed_values, field
        else:
            assert type(item) is SCALARS.get(element, dict), field


def assert_all_fit(values, fields):
    by_name = {field.name: field for field in fields}
    assert {field.name for field in fields if field.required} <= values.keys() <= by_name.keys()
    for name, value in values.items():
        assert value != {}, name
        assert_fits(value, by_name[name])


def test_every_placeholder_has_its_type_and_an_allowed_value():
    for operation in CALLABLE:
        assert_all_fit(USAGE.options(operation), operation.params)


@pytest.mark.parametrize("method", ["createSnippet", "updateSnippetDynamic", "updateCustomVcl", "createCondition"])
def test_vcl_is_shown_in_a_raw_template(method):
    [operation] = [operation for operation in CALLABLE if operation.method == method]
    assert "String.raw`" in USAGE.snippet(operation)


def test_every_name_in_the_data_shows_in_some_snippet():
    data = tomllib.loads(DATA.read_text(encoding="utf-8"))
    wanted = {pattern: split(names) for pattern, names in data["essentials"].items()}
    methods = [operation for operation in CATALOG.methods if not operation.unavailable]
    for table in wanted, data["values"], {"*": data["placeholders"]}:
        for pattern, names in table.items():
            fits = assign({pattern: [True]}, (operation.method for operation in methods))
            text = " ".join(USAGE.snippet(operation) for operation in methods if fits[operation.method])
            assert [name for name in names if f" {name}: " not in text] == [], pattern


@pytest.mark.parametrize(
    ("method", "snippet"),
    [
        ("listServices", "return await serviceApi.listServices();"),
        ("createService", "return await serviceApi.createService({ name: '...', type: 'vcl' });"),
        ("listAcls", "return await aclApi.listAcls({ service_id: '...', version_id: 1 });"),
        (
            "bulkPurgeTag",
            "return await purgeApi.bulkPurgeTag({ service_id: '...', purge_response: { surrogate_keys: ['...'] } });",
        ),
    ],
)
def test_form(method, snippet):
    assert inspect(method)["example"] == snippet
