"""The compression advisor, through the real tools. Each test lists a service's responses. The stand-in reduces them to
the rates and means that Log Explorer gives, and the expected figures are sums of the responses themselves."""

import json
import random
import re
from collections import namedtuple
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import pytest_asyncio

from fastlymcpd.audit import events
from tests.support.fastly import ALWAYS, Reply, Stall, StandIn
from tests.support.tools import open_tools

Responses = namedtuple("Responses", "header url count size")

# 10,000,000 bytes in all: 20% HTML, 10% CSS, 30% JSON and 40% JPEG. The plain mean of the two HTML sizes is misleading.
SHOP = [
    Responses("text/html; charset=utf-8", "/", 90, 10_000),
    Responses("text/html", "/report.html", 10, 110_000),
    Responses("text/css", "/site.css?v=2", 200, 5_000),
    Responses("application/json", "/stock.json", 600, 5_000),
    Responses("image/jpeg", "/hero.jpg", 100, 40_000),
]
GB = 10**9
HOUR = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
LOGS = "/observability/*"


def ago(**span):
    return (HOUR - timedelta(**span)).isoformat()


def size_of(responses):
    return sum(each.count * each.size for each in responses)


class Account:
    """Answers for the statistics and logs of the services that it has added."""

    def __init__(self, fastly, tools):
        self.fastly, self.tools, self._responses, self._stats = fastly, tools, {}, {}
        self.faults = {}  # a reply for any request whose target has that text
        fastly.clear_scripts()
        fastly.requests.clear()
        for path in LOGS, "/stats/*":
            fastly.script(self, path=path, times=ALWAYS)

    def add(self, responses=SHOP, *rules, body_gb=100, products=("log_explorer_insights",), compute=False, **parts):
        service = self.fastly.add_service()
        service.type = "wasm" if compute else "vcl"
        service.products |= {name: {} for name in products}
        for number, rule in enumerate(rules):
            service.active.add("gzip", **{"name": f"rule{number}", "extensions": "xyz"} | rule)
        for kind, fields in parts.items():
            service.active.add(kind, name="own", **fields)
        self._responses[service.id] = responses
        body = f"{'compute' if compute else 'edge'}_resp_body_bytes"
        self._stats[service.id] = {"bandwidth": body_gb * GB * 5 // 4, body: body_gb * GB}
        return service

    async def act(self, exchange):
        request = exchange.request
        fault = next((reply for text, reply in self.faults.items() if text in request.target), None)
        return await (fault or Reply(200, {"status": "success", "data": self._rows(request)})).act(exchange)

    def _rows(self, request):
        query = request.query
        if request.path.startswith("/stats"):
            *_, service_id, _, field = request.path.split("/")
            total = self._stats[service_id].get(field, 0)
            return [{field: total // 4}, {field: total - total // 4}]
        responses = self._responses[query["service_id"]]
        if only := query.get("filter[response_content_type][in]"):
            responses = [each for each in responses if each.header in only.split(",")]

        def rows(dimension, label, measure, value):
            labels = dict.fromkeys(map(label, responses))
            groups = {name: [each for each in responses if label(each) == name] for name in labels}
            return [{"dimensions": {dimension: name}, "values": [{measure: value(groups[name])}]} for name in groups]

        def count(group):
            return sum(each.count for each in group)

        if query.get("visualization") == "top-content-type-by-requests":
            return rows("content_type", lambda each: each.header, "rate", lambda group: count(group) / count(responses))
        if query.get("visualization") == "top-url-by-bandwidth":
            whole = size_of(responses)
            return rows("url", lambda each: f"GET {each.url}", "bandwidth_percentage", lambda g: size_of(g) / whole)
        label = (lambda each: each.header) if "dimensions" in query else (lambda _: "")
        return rows(query.get("dimensions", ""), label, query["series"], lambda group: size_of(group) / count(group))

    async def ask(self, *services, tool="execute_read_only", arguments=None, **options):
        ids = [getattr(service, "id", service) for service in services]
        options = {"service_ids": ids, "from": ago(days=2), "to": ago(days=1)} | options
        code = f"return await compressionAdvisorApi.analyze({json.dumps(options)})"
        return await self.tools.use(tool, code=code, **arguments or {})

    async def analyze(self, *services, **options):
        reply = await self.ask(*services, **options)
        assert reply.keys() == {"result"}, reply
        return reply["result"]


@pytest_asyncio.fixture(scope="module")
async def shared():
    with StandIn() as fastly:
        async with open_tools(fastly, fastly.add_token().secret) as tools:
            yield fastly, tools


@pytest.fixture
def account(shared):
    return Account(*shared)


def by_service(findings, *services):
    found = {each["service"]["id"]: each for each in findings}
    return [found[service.id] for service in services]


def coverage(candidate):
    return {each["content_type"]: each.get("rule_coverage") for each in candidate["traffic"]["candidate_content_types"]}


def actions(candidate):
    first = candidate["recommendation"]
    return [each["action"] for each in [first, *first.get("additional_actions", [])]]


async def test_a_service_with_one_type_covered(account):
    service = account.add(SHOP, {"content_types": "text/css", "extensions": "css"})
    result = await account.analyze(service)
    [candidate] = result["candidates"]
    assert (result["complete"], "other_services" in result) == (True, False)
    sampled, estimate = "sampled_log_explorer", "calculated_estimate"
    assert candidate == {
        "priority": 1,
        "service": {
            "id": service.id,
            "name": service.name,
            "type": "vcl",
            "active_version": 1,
            "source": "service_configuration",
        },
        "configuration": {
            "status": "partially_covered",
            "status_source": "service_configuration",
            "gzip_rules": ["rule0"],
            "missing_content_types": ["application/json", "text/html"],
            "missing_content_types_source": sampled,
            "missing_extensions": ["json", "html"],
            "missing_extensions_source": sampled,
        },
        "traffic": {
            "total_bandwidth_bytes": 125 * GB,
            "total_bandwidth_source": "historical_stats",
            "delivered_body_bytes": 100 * GB,
            "delivered_body_source": "historical_stats",
            "compressible_share": 0.6,
            "compressible_share_source": sampled,
            "candidate_share": 0.5,
            "candidate_share_source": sampled,
            "candidate_bandwidth_bytes": 50 * GB,
            "candidate_bandwidth_source": estimate,
            "candidate_content_types": [
                {"content_type": "application/json", "share": 0.3, "rule_coverage": "none"},
                {"content_type": "text/html", "share": 0.2, "rule_coverage": "none"},
            ],
            "candidate_content_types_source": sampled,
            "url_ranking": {
                "ranked_share": 1,
                "covered_compressible_share": 0.1,
                "uncertain_compressible_share": 0,
                "uncovered_compressible_share": 0.41,  # "/" has no extension
                "source": sampled,
            },
        },
        "projection": {
            "assumed_reduction_ratio": 0.7,
            "assumed_reduction_ratio_source": "assumed_ratio",
            "projected_savings_bytes": 35 * GB,
            "projected_savings_source": estimate,
            "projected_savings_share_of_service": 0.28,
            "projected_savings_share_of_service_source": estimate,
        },
        "confidence": "medium",
        "caveats": ["The shares rest on a sample of the requests."],
        "recommendation": {
            "action": "update_gzip_config",
            "gzip_rule": "rule0",
            "content_types": ["application/json", "text/html"],
            "extensions": ["json", "html"],
        },
    }
    assert {sampled, estimate, "assumed_ratio", "historical_stats", "service_configuration"} < result["sources"].keys()


async def test_savings_match_a_count_of_the_bytes_for_random_traffic(account):
    chance = random.Random(1)
    texts = ["text/html", "text/css", "application/json", "image/svg+xml", "text/x-own", "application/own+json"]
    others = ["image/png", "text/event-stream", "application/octet-stream", "font/woff2"]
    expected = {}
    for _ in range(10):
        covered, body_gb = chance.sample(texts, chance.randrange(1, 4)), chance.randrange(1, 1000)
        responses = [
            Responses(kind + parameter, "/", chance.randrange(1, 500), chance.randrange(100, 100_000))
            for kind in texts + others
            for parameter in chance.sample(["", ";charset=utf-8", "; charset=UTF-8"], chance.randrange(1, 4))
        ]
        saved = 0.7 * size_of(each for each in responses if each.header.split(";")[0] in set(texts) - set(covered))
        service = account.add(responses, {"content_types": " ".join(covered)}, body_gb=body_gb)
        expected[service.id] = body_gb * GB * saved / size_of(responses)
    candidates = (await account.analyze(*expected))["candidates"]
    found = {each["service"]["id"]: each["projection"]["projected_savings_bytes"] for each in candidates}
    assert found == pytest.approx(expected, abs=1)
    assert list(found) == sorted(expected, key=expected.get, reverse=True)
    assert [each["priority"] for each in candidates] == list(range(1, 11))
    assert len(account.fastly.received(path="/enabled-products/*")) == 1


async def test_brotli_counts_what_gzip_leaves_unless_the_product_is_on(account):
    rule = {"content_types": "text/css text/html"}
    off, on = account.add(SHOP, rule), account.add(SHOP, rule, products=["log_explorer_insights", "brotli_compression"])
    found = (await account.analyze(on, off, compression="brotli"))["candidates"]
    # JSON's 30 GB become 7.5. Of the other 30 GB, a sixth is saved.
    assert [each["projection"]["projected_savings_bytes"] for each in found] == [27.5 * GB, 22.5 * GB]
    assert [actions(each) for each in found] == [
        ["update_gzip_config", "enable_brotli_product"],
        ["update_gzip_config"],
    ]
    assert coverage(found[0]) == {"application/json": "none", "text/html": "gzip_only", "text/css": "gzip_only"}

    account.fastly.script(Reply(403, {"msg": "no"}), path="*/brotli_compression/*")
    [unknown] = (await account.analyze(on, compression="brotli"))["candidates"]
    assert (actions(unknown)[-1], unknown["confidence"]) == ("verify_brotli_product", "low")


async def test_each_kind_of_coverage(account):
    page = [Responses("text/html", "/a.html", 3, 100), Responses("Text/HTML", "/b", 1, 700)]
    both, fetch = {"content_types": "text/html Text/HTML"}, "sub vcl_fetch {\n%s\n}"
    macro = {"content": fetch % "#FASTLY fetch"}
    cases = [
        (account.add(page), "none", ["create_gzip_config"], "medium"),
        (account.add(page, {"content_types": "text/html"}, vcl=macro), "some_spellings", ["update_gzip_config"], "low"),
        (account.add(page, both | {"cache_condition": "c"}), "conditional", ["review_gzip_cache_condition"], "low"),
        (account.add(page, {"content_types": "/text/(?>x/"}), "unknown", ["review_gzip_rules"], "low"),
        (account.add(page, both, vcl={"content": fetch % ""}), "none", ["restore_fastly_fetch_macro"], "medium"),
        (account.add(page, {"content_types": "a/b", "extensions": "html"}), "none", ["update_gzip_config"], "low"),
        (account.add(page, snippet={"content": "set beresp.gzip = true;"}), "none", ["create_gzip_config"], "low"),
        (account.add(page, snippet={"dynamic": "1"}), "none", ["create_gzip_config"], "low"),
        (account.add(page, compute=True), "none", ["set_x_compress_hint"], "low"),
    ]
    services = [service for service, *_ in cases]
    found = by_service((await account.analyze(*services))["candidates"], *services)
    assert [(coverage(each)["text/html"], actions(each), each["confidence"]) for each in found] == [
        tuple(expected) for _, *expected in cases
    ]
    assert {each["projection"]["projected_savings_bytes"] for each in found} == {70 * GB}
    assert found[1]["recommendation"]["content_types"] == ["Text/HTML"]
    assert found[2]["traffic"]["url_ranking"]["uncertain_compressible_share"] == 0.3
    assert found[6]["configuration"]["custom_compression"] == ["snippet:own"]
    assert [found[row]["configuration"]["status"] for row in (0, 4, 8)] == [
        "not_configured",
        "bypassed",
        "not_applicable",
    ]


async def test_each_other_service_has_its_reason_and_spoils_nothing(account):
    broken, gappy, good = account.add(), account.add(), account.add()
    account.faults[f"service_id={broken.id}"] = Reply(403, {"msg": "no logs"})
    account.faults[f"{gappy.id}/field/bandwidth"] = Reply(200, {"status": "success", "data": [{"bandwidth": 1}, {}]})
    unlogged = account.add(products=[])
    reasons = [
        ("nosuchservice", "failed"),
        (broken, "failed"),
        (gappy, "failed"),
        (account.fastly.add_service(active=False), "no_active_version"),
        (unlogged, "log_explorer_not_enabled"),
        (account.add([]), "no_sampled_traffic"),
        (account.add(SHOP[-1:]), "no_compressible_traffic"),
        (account.add(SHOP, {"content_types": "/text/.*/ application/json"}), "covered"),
        (account.add(body_gb=99), "below_minimum"),
    ]
    result = await account.analyze(*(service for service, _ in reasons), good, minimum_candidate_bandwidth_gb=60)
    others = result["other_services"]
    assert [each["reason"] for each in others] == [reason for _, reason in reasons]
    assert [each["service"]["id"] for each in result["candidates"]] == [good.id]
    assert [(each["errors"][0]["source"], each["errors"][0].get("status")) for each in others[:3]] == [
        ("service_configuration", 404),
        ("sampled_log_explorer", 403),
        ("historical_stats", None),
    ]
    assert others[4]["traffic"]["total_bandwidth_bytes"] == 125 * GB
    assert unlogged.id not in {request.query["service_id"] for request in account.fastly.received(path=LOGS)}


async def test_a_plain_mean_is_used_and_owned_up_to_if_the_true_one_cannot_be_read(account):
    account.faults["filter"] = Reply(400, {"msg": "no filter"})
    [candidate] = (await account.analyze(account.add()))["candidates"]
    # 100 responses at the mean of 10 and 110 kB would be 60% of the bytes.
    assert (candidate["traffic"]["candidate_content_types"][0]["share"], candidate["confidence"]) == (0.6, "low")


async def test_no_text_from_an_origin_or_a_visitor_is_in_the_result(account):
    headers = ["text/planted", "text/planted2", "application/planted+xml", "text/css; planted=1", "text/css;planted=2"]
    account.faults["filter"] = Reply(400, {"msg": "planted"})
    service = account.add([Responses(header, "/planted.planted?planted.js", 1, 100) for header in headers])
    result = await account.analyze(service)
    [candidate] = result["candidates"]
    assert "planted" not in json.dumps(result)
    assert coverage(candidate) == {"other text/* types": None, "text/css": "none", "other +xml types": None}
    assert actions(candidate) == ["create_gzip_config", "review_unlisted_content_types"]


async def test_statistics_use_whole_hours_and_logs_the_last_week(account):
    service = account.add()
    result = await account.analyze(service, **{"from": ago(days=30, minutes=30), "to": ago(days=1, minutes=30)})
    query = account.fastly.received(path="/stats/*")[0].query
    hours = [datetime.fromtimestamp(int(query[end]), UTC).isoformat() for end in ("from", "to")]
    assert (hours, query["by"]) == ([ago(days=30), ago(days=1, hours=1)], "hour")
    start = datetime.fromisoformat(account.fastly.received(path=LOGS)[0].query["start"])
    assert HOUR <= start + timedelta(days=7) <= datetime.now(UTC)
    assert result["candidates"][0]["confidence"] == "low"
    old = await account.analyze(service, **{"from": ago(days=30)[:10], "to": ago(days=8)[:10]})
    assert old["other_services"][0]["reason"] == "window_outside_log_retention"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"service_ids": "abc"}, "an array of 1 to 10"),
        ({"service_ids": list("abcdefghijk")}, "an array of 1 to 10"),
        ({"service_ids": ["a", "a"]}, "twice"),
        ({"service_ids": ["../a"]}, "letters and digits"),
        ({"from": ago(days=2)[:19]}, "with a zone"),
        ({"to": "2999-02-31"}, "`to` must be a date"),
        ({"from": ago(days=376)}, "375 days"),
        ({"to": ago(days=3)}, "before `to`"),
        ({"from": ago(minutes=100), "to": ago(minutes=10)}, "whole clock hour"),
        ({"minimum_candidate_bandwidth_gb": 0.5}, "whole number"),
        ({"compression": "zstd"}, "gzip or brotli"),
        ({"service_id": "a"}, "only these options"),
    ],
)
async def test_a_bad_option_is_refused_before_any_read(account, options, named):
    assert named in (await account.ask("abc", **options))["error"]
    assert account.fastly.requests == []


@pytest.mark.slow
async def test_a_read_that_hangs_does_not_cost_the_other_findings(account):
    stuck, good = account.add(), account.add()
    stall = account.faults[f"service_id={stuck.id}"] = Stall()
    result = await account.analyze(stuck, good, arguments={"timeout_seconds": 6})
    stall.release()
    [other] = result["other_services"]
    assert (result["complete"], other["reason"], len(result["candidates"])) == (False, "time_budget", 1)
    assert other["traffic"]["delivered_body_bytes"] == 100 * GB


async def test_its_reads_are_audited_and_obey_the_policy(account):
    service = account.add()
    policy = {"deny": ["HistoricalApi.*"]}
    async with open_tools(account.fastly, account.fastly.add_token().secret, policy=policy) as tools:
        account.tools = tools
        [other] = (await account.analyze(service))["other_services"]
        assert "policy.deny" in other["errors"][0]["error"]
        assert account.fastly.received(path="/stats/*") == []
        audited = [each for each in tools.events if isinstance(each, events.ApiCall)]
        assert sum(each.status == 200 for each in audited) == len(account.fastly.requests) == len(audited) - 2 > 0
        assert "getHistStatsServiceField" in (await tools.use("inspect", method="analyze"))["refused"]


async def test_search_and_inspect_lead_to_a_call_that_works(account):
    tools, service = account.tools, account.add()
    match = (await tools.use("search", query="how much could we save with compression?"))["matches"][0]
    assert (match["method"], {"httpPath", "refused", "writes"} & match.keys()) == ("analyze", set())
    code = match["usage"].replace("...", service.id).replace("YYYY-MM-DD", ago(days=3)[:10], 1)
    result = (await tools.execute(code.replace("YYYY-MM-DD", ago(days=1)[:10])))["result"]

    def lacks(shape, value):
        if isinstance(shape, list):
            return lacks(shape[0], value[0])
        if not isinstance(shape, dict):
            return set()
        return (shape.keys() - value.keys()).union(*(lacks(shape[key], value[key]) for key in shape if key in value))

    described = await tools.use("inspect", method="compressionAdvisorApi.analyze")
    assert lacks(described["responseFields"], result) == {"other_services", "additional_actions"}
    assert "compressionAdvisorApi.analyze?" in (await tools.execute("await compressionAdvisorApi.analyse()"))["hint"]


async def test_the_example_in_the_manual_works(account):
    service = account.add()
    manual = (Path(__file__).parents[2] / "docs" / "snippets.md").read_text()
    [code] = [block for block in re.findall(r"```js\n(.*?)```", manual, re.DOTALL) if "compressionAdvisorApi" in block]
    [(name, savings, _)] = (await account.tools.execute(code.replace("SERVICE_ID", service.id)))["result"]["best"]
    assert (name, savings) == (service.name, 42 * GB)
