import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.tools.inspect import InspectTool
from fastlymcpd.tools.search import SearchTool
from tests.support.tools import open_tools

CATALOG = load_catalog()
MAX_BYTES = 16_000


def allow_all(operation):
    return None


@pytest.fixture(scope="module")
def tool():
    return SearchTool(CATALOG)


@pytest.fixture(scope="module", params=[SearchTool, InspectTool])
def either_tool(request):
    return request.param(CATALOG)


def test_a_match_has_upstreams_keys(tool):
    result = tool.run("getHistStatsService", allow_all)
    assert result.keys() == {"ok", "matches", "total", "hint"}
    match = result["matches"][0]
    assert "for a given service" in match["scope"]["evidence"]
    assert match == {
        "apiClass": "HistoricalApi",
        "method": "getHistStatsService",
        "httpMethod": "GET",
        "httpPath": "/stats/service/{service_id}",
        "summary": CATALOG.get("HistoricalApi", "getHistStatsService").description,
        "requiredParams": ["service_id"],
        "pathParams": ["service_id"],
        "hasServiceIdParam": True,
        "usage": "return await historicalApi.getHistStatsService({ service_id: '...' });",
        "scope": {"tag": "single-service", "evidence": match["scope"]["evidence"]},
    }


@pytest.mark.parametrize(("method", "tag"), [("getHistStats", "all-services"), ("getUsage", "aggregated")])
def test_scope(tool, method, tag):
    assert tool.run(method, allow_all)["matches"][0]["scope"]["tag"] == tag


def test_the_hint_counts_and_few_matches_bring_suggestions(tool):
    many, some, none = (tool.run(query, allow_all) for query in ("Service", "Healthcheck", "Xyzzy"))
    assert len(many["matches"]) == 10 < many["total"]
    assert f'10 of {many["total"]} for "Service"' in many["hint"]
    assert f'Found {len(some["matches"])} for "Healthcheck"' in some["hint"]
    assert "suggestions" not in some
    assert (none["ok"], none["matches"], none["total"]) == (True, [], 0)
    assert '"Xyzzy"' in none["hint"]
    assert "backend" in none["suggestions"]


def test_a_goal_brings_its_recipe_and_a_name_does_not(tool):
    def no_conditions(operation):
        return "policy.deny" if operation.method == "createCondition" else None

    recipe = tool.run("we have to keep visitors from two countries out, can we block them?", no_conditions)["recipe"]
    assert [step.partition("(")[0] for step in recipe["steps"]] == [
        "await conditionApi.createCondition",
        "await responseObjectApi.createResponseObject",
    ]
    assert "client.geo.country_code" in recipe["steps"][0]
    assert "cloneServiceVersion" in recipe["note"]
    assert recipe["refused"] == {"createCondition": "policy.deny"}
    for query in ("createCondition", "list backends", "delete the redirect"):
        assert "recipe" not in tool.run(query, allow_all)


def test_the_upload_is_explained_and_not_offered(tool):
    result = tool.run("upload a wasm package", allow_all)
    assert "putPackage" not in [match["method"] for match in result["matches"]]
    assert "Fastly CLI" in result["hint"]


def test_a_question_about_paging_points_to_the_helper(tool):
    assert "fastly.paginate" in tool.run("pagination", allow_all)["hint"]


def test_a_family_is_shown_by_a_member_that_the_caller_may_use(tool):
    def only_splunk(operation):
        return None if "Splunk" in operation.method else "policy.allow"

    match = tool.run("add a logging endpoint", only_splunk)["matches"][0]
    assert (match["method"], "refused" in match) == ("createLogSplunk", False)
    assert "createLogAwsS3" in match["similar"]


async def test_both_tools_mark_what_policy_refuses_each_caller(fastly):
    async with open_tools(fastly, fastly.add_token().secret, policy={"deny": ["BackendApi.delete*"]}) as tools:

        async def refused(**caller):
            matches = json.loads((await tools.call("search", "BackendApi", **caller)).text)["matches"][:5]
            return {match["method"]: match["refused"] for match in matches if "refused" in match}

        assert (await refused(read_only=True)).keys() == {"createBackend", "updateBackend", "deleteBackend"}
        denied = await refused()
        assert denied.keys() == {"deleteBackend"}
        assert "BackendApi.delete*" in denied["deleteBackend"]
        assert json.loads((await tools.call("inspect", "deleteBackend")).text)["refused"] == denied["deleteBackend"]


def test_results_are_short_and_summaries_cut(tool):
    for query in [*(operation.method for operation in CATALOG.operations), "logging", "product", "delete"]:
        result = tool.run(query, allow_all)
        assert len(json.dumps(result)) < MAX_BYTES
        assert all(0 < len(match["summary"]) <= 160 for match in result["matches"])


@pytest.mark.parametrize("text", ["", " \n\t", "purge " * 1_000_000], ids=["empty", "blank", "megabytes"])
def test_blank_and_huge_arguments_are_errors(either_tool, text):
    result = either_tool.run(text, allow_all)
    assert result.keys() == {"ok", "error"}
    assert result["ok"] is False
    assert len(result["error"]) < 200


@pytest.mark.parametrize(
    "query",
    ['purge" OR "', "NEAR(purge, 2)", "name:purge* ^", "-{purge} AND NOT", "purge\0", "purge \ud800", "purge's"],
)
def test_odd_characters_are_only_punctuation(tool, query):
    result = tool.run(query, allow_all)
    assert "PurgeApi" in [match["apiClass"] for match in result["matches"][:5]]
    json.dumps(result, ensure_ascii=False).encode()


PIECES = [
    "/",
    "GET ",
    "service",
    "%ff",
    ".",
    "(",
    "Api",
    "turn ",
    " off",
    "who ",
    "WithHttpInfo",
    "'",
    "[",
    "\ud800",
    "İ",
]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gets_an_answer(either_tool, text):
    result = either_tool.run(text, allow_all)
    assert result["ok"] or result["error"]
    assert len(json.dumps(result, ensure_ascii=False).encode()) < MAX_BYTES


@pytest.mark.parametrize("padding", [0, 150, 190, 1900])
def test_the_argument_is_echoed_whole_or_not_at_all(either_tool, padding):
    secret = "Zq9" + "Xy7_" * 6
    result = json.dumps(either_tool.run(f"{'x' * padding} {secret}", allow_all))
    assert (secret in result) == (padding <= 150)
    assert "zq9" not in result.replace(secret, "").lower()
