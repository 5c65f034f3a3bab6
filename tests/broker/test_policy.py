"""Each rule, and each way round it that a snippet might try. What is refused never reaches the stand-in."""

import re
import tomllib
from dataclasses import replace

import pytest
from pydantic import ValidationError

from fastlymcpd.broker.policy import Policy
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.policy import PolicySettings
from tests.support.broker import placeholders
from tests.support.calls import build_request, make_caller
from tests.support.fastly import ALWAYS, Reply

OURS = {"services": ["ours", "also"]}
VERSION = {"service_id": "ours", "version_id": 1}
CONDITION = "/service/ours/version/1/condition"
ITEMS = "/service/ours/dictionary/d/items"
NO_PURGES = {"deny": ["PurgeApi.*"]}


def policy(**settings):
    return Policy(PolicySettings.model_validate(settings), load_catalog())


def raw(verb, path, **rest):
    return "fastly.request", {"method": verb, "path": path, **rest}


def page(api_class, method, **options):
    return "fastly.page", {"class": api_class, "method": method, "options": options}


@pytest.fixture(autouse=True)
def anything_succeeds(fastly):
    fastly.script(Reply(200, []), times=ALWAYS)


@pytest.mark.parametrize(
    ("settings", "setting", "call"),
    [
        ({"read_only": True}, "read_only", ("VersionApi.cloneServiceVersion", VERSION)),
        ({"read_only": True}, "read_only", ("PurgeApi.purgeAllWithHttpInfo", {"service_id": "ours"})),
        ({"read_only": True}, "read_only", raw("delete", "/tokens/self")),
        ({"read_only": True}, "read_only", raw("POST", "/unknown")),
        (NO_PURGES, "deny", ("PurgeApi.purgeAll", {"service_id": "ours"})),
        (NO_PURGES, "deny", ("PurgeApi.purgeAllWithHttpInfo", {"service_id": "ours"})),
        (NO_PURGES, "deny", raw("POST", "/service/ours/purge_all")),
        (NO_PURGES, "deny", raw("POST", "/service/ours/purge%5Fall")),
        (NO_PURGES, "deny", raw("POST", "/service/ours/purge_all.json")),
        (NO_PURGES, "deny", raw("POST", "/SERVICE/ours/purge_all")),
        (NO_PURGES, "deny", raw("GET", "/unknown")),
        (NO_PURGES, "deny", ("fastly.requestWithHttpInfo", {"method": "POST", "path": "/purge/example.com/a"})),
        ({"deny": ["*.list*"]}, "deny", page("ServiceApi", "listServices")),
        ({"deny": ["*.list*"]}, "deny", page("ServiceApi", "listServicesWithHttpInfo")),
        ({"deny": ["*.list*"]}, "deny", raw("HEAD", "/service")),
        ({"allow": ["ServiceApi.*"], "deny": ["*.delete*"]}, "deny", ("ServiceApi.deleteService", {"service_id": "s"})),
        ({"allow": ["ServiceApi.*"]}, "allow", ("BackendApi.listBackends", VERSION)),
        ({"allow": ["*"]}, "allow", raw("GET", "/unknown")),
        (OURS, "services", ("ServiceApi.getService", {"service_id": "theirs"})),
        (OURS, "services", ("ServiceApi.getService", {"service_id": "ours,theirs"})),
        (OURS, "services", ("ServiceApi.getService", {"service_id": "OURS"})),
        (OURS, "services", ("RealtimeApi.getStatsLast120Seconds", {"service_id": "theirs"})),
        (OURS, "services", page("BackendApi", "listBackends", service_id="theirs", version_id=1)),
        (OURS, "services", ("ConditionApi.createCondition", VERSION | {"service_id2": "theirs"})),
        (OURS, "services", ("HistoricalApi.getHistStats", {"services": "ours, theirs"})),
        (OURS, "services", raw("GET", "/stats", params={"services": ["theirs", "ours"]})),
        (OURS, "services", ("EventsApi.listEvents", {"filter_service_id": "theirs"})),
        (OURS, "services", ("ServiceApi.createService", {"name": "new"})),
        (OURS, "services", ("PurgeApi.purgeSingleUrl", {"cached_url": "example.com/a"})),
        (OURS, "services", ("ApexRedirectApi.updateApexRedirect", {"apex_redirect_id": "any", "service_id": "ours"})),
        (OURS, "services", raw("POST", "/automation-tokens", body={"services": ["ours"]})),
        (OURS, "services", raw("POST", "/service", params={"service_id": "ours"})),
        (OURS, "services", raw("GET", "/service/theirs")),
        (OURS, "services", raw("GET", "/service/ours/unknown")),
        (OURS, "services", raw("GET", "/service/ours", params={"service_id": "theirs"})),
        (OURS, "services", raw("GET", "/stats", params={"services[]": ["ours", "theirs"]})),
        (OURS, "services", raw("GET", "/events", params={"filter": {"service_id": {"in": "theirs"}}})),
        (OURS, "services", raw("POST", CONDITION, body={"service_id": "theirs"})),
        (OURS, "services", raw("POST", CONDITION, body="service%5Fid=theirs&service_id=ours")),
        (OURS, "services", raw("POST", CONDITION, body="name=a;service_id=theirs")),
        (OURS, "services", raw("PATCH", ITEMS, body={"items": [{"service_id": "theirs"}]})),
        (OURS, "services", raw("PATCH", ITEMS, body={"service": {"data": {"type": "service", "id": "theirs"}}})),
        (OURS, "services", raw("PATCH", ITEMS, body='{"service_id":"theirs","service_id":"ours"}')),
        (OURS, "services", raw("PATCH", ITEMS, body='/**/{"service_id":"theirs"}')),
    ],
)
async def test_a_call_that_works_with_no_rule_is_refused_under_one(fastly, brokers, trail, settings, setting, call):
    name, options = call
    error = await (await brokers.run(policy=settings)).failure(name, **options)
    assert f"is refused by policy.{setting}: " in str(error)
    assert not fastly.requests
    assert [(record["decision"], record["rule"]) for record in trail.records()] == [("refused", f"policy.{setting}")]
    await (await brokers.run()).answer(name, **options)
    assert len(fastly.requests) == 1


@pytest.mark.parametrize(
    ("settings", "call"),
    [
        ({"read_only": True}, raw("GET", "/unknown")),
        ({"read_only": True}, raw("POST", "/service/ours/lint", body={})),
        (NO_PURGES, raw("PUT", "/service/ours")),
        ({"allow": ["PurgeApi.purgeTag", "ServiceApi.*"]}, page("ServiceApi", "listServices")),
        (OURS, ("ServiceApi.listServices", {})),
        (OURS, ("ConditionApi.createCondition", VERSION | {"service_id2": "also", "name": "service_id=theirs"})),
        (OURS, ("HistoricalApi.getHistStats", {"services": "ours,also"})),
        (OURS, raw("PATCH", ITEMS, body={"items": [{"item_key": "service_id", "item_value": "theirs"}]})),
    ],
)
async def test_what_a_rule_leaves_alone(fastly, brokers, settings, call):
    await (await brokers.run(policy=settings)).answer(call[0], **call[1])
    assert len(fastly.requests) == 1


@pytest.mark.parametrize(
    "call",
    [
        raw("GET", "/service/ours", params={"_method": "DELETE"}),
        raw("POST", "/service/ours/lint", params={"_method": "DELETE"}),
        raw("POST", "/service/ours/lint", body={"_method": "DELETE"}),
        raw("POST", CONDITION, body="%5Fmethod=DELETE"),
        raw("POST", "/service/ours/purge_all/"),
        raw("GET", "/service/ours/../theirs"),
        ("TokensApi.revokeToken", {"token_id": "self"}),
    ],
)
async def test_a_call_can_not_be_turned_into_another(fastly, run, call):
    await run.failure(call[0], **call[1])
    assert not fastly.requests


async def test_read_only_lets_out_the_gets_and_three_posts_and_nothing_else(fastly, brokers):
    run, posts = brokers.session(await brokers.broker(), read_only=True), set()
    for operation in load_catalog().operations:
        if operation.writes:
            assert "caller.read_only" in str(await run.failure(operation.name, **placeholders(operation)))
        elif operation.verb != "GET":
            await run.answer(operation.name, **placeholders(operation))
            posts.add(operation.method)
    assert posts == {"lintVclDefault", "lintVclForService", "ngwafSimulateWafRequest"}
    assert len(fastly.requests) == 3
    assert {status for _, status in run.writes} == {"not_sent"}


async def test_every_spelling_of_every_method_is_judged_as_that_method(fastly, brokers):
    broker = await brokers.broker(policy={"deny": ["*"]})
    for operation in load_catalog().operations:
        if operation.unavailable:
            continue
        options = placeholders(operation)
        path = build_request(operation, options).target.partition("?")[0]
        spellings = [(operation.name, options), (f"{operation.name}WithHttpInfo", options), raw(operation.verb, path)]
        run = brokers.session(broker)
        for name, given in [*spellings, page(operation.api_class, operation.method, **options)]:
            assert str(await run.failure(name, **given)).startswith(f"{operation.name} is refused by policy.deny")
    assert fastly.requests == []


async def test_every_declared_service_parameter_is_checked(fastly, brokers):
    run, checked = await brokers.run(policy={"services": ["x"]}), 0
    for operation in load_catalog().operations:
        for param in operation.params:
            if param.wire_name in ("service_id", "services", "service", "filter[service_id]"):
                error = await run.failure(operation.name, **placeholders(operation) | {param.name: "theirs"})
                checked += "policy.services" in str(error)
    assert checked > 360
    assert not fastly.requests


RULES = """
deny = ["TokensApi.*"]
[[rules]]
customers = ["acme"]
allow = ["TokensApi.*", "ServiceApi.*"]
[[rules]]
tokens = ["intern"]
read_only = true
"""


@pytest.mark.parametrize(
    ("customer_id", "token_id", "name", "rule"),
    [
        ("other", "other", "PurgeApi.purgeAll", None),
        ("acme", "other", "ServiceApi.deleteService", None),
        ("acme", "other", "PurgeApi.purgeAll", "policy.rules[0].allow"),
        ("acme", "other", "TokensApi.getTokenCurrent", "policy.deny"),
        ("acme", "intern", "ServiceApi.deleteService", "policy.rules[1].read_only"),
        ("other", "intern", "BackendApi.listBackends", None),
        (None, "other", "PurgeApi.purgeAll", "policy.rules[0].allow"),
        (None, "other", "ServiceApi.deleteService", None),
        ("other", None, "ServiceApi.deleteService", "policy.rules[1].read_only"),
    ],
)
async def test_rules_for_callers_only_narrow_and_hold_for_unknown_ids(
    fastly, brokers, customer_id, token_id, name, rule
):
    settings, operation = tomllib.loads(RULES), load_catalog().get(*name.split("."))
    ids = {"customer_id": customer_id, "token_id": token_id}
    refusal = policy(**settings).refusal(operation, make_caller("request", "token", **ids))
    run = brokers.session(await brokers.broker(policy=settings), **ids)
    if rule:
        assert f"refused by {rule}: " in refusal
        assert str(await run.failure(name, **placeholders(operation))) == refusal
    else:
        assert refusal is None
        await run.answer(name, **placeholders(operation))
    assert len(fastly.requests) == (0 if rule else 1)


async def test_two_lists_of_services_leave_only_what_is_on_both(brokers):
    rule = {"tokens": [brokers.token.id], "services": ["also", "theirs"]}
    run = await brokers.run(policy=OURS | {"rules": [rule]})
    await run.call("ServiceApi.getService", service_id="also")
    assert "policy.services" in str(await run.failure("ServiceApi.getService", service_id="theirs"))
    assert "policy.rules[0].services" in str(await run.failure("ServiceApi.getService", service_id="ours"))


def test_only_rules_for_callers_need_their_identity():
    assert policy(**tomllib.loads(RULES)).needs_identity
    assert not policy(**OURS, **NO_PURGES).needs_identity


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"deny": ["purgeApi.*"]}, r'policy\.deny: "purgeApi\.\*" matches no method.*Did you mean "PurgeApi\.\*"'),
        ({"allow": ["ServiceApi.*", "listServices"]}, r'policy\.allow: "listServices".*"ServiceApi\.listServices"'),
        ({"rules": [{"tokens": ["t"], "deny": [""]}]}, r"policy\.rules\[0\]\.deny"),
    ],
)
def test_a_pattern_that_matches_nothing_is_a_config_error(settings, message):
    with pytest.raises(ConfigError, match=message):
        policy(**settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"allow": []},
        {"services": []},
        {"services": ["*"]},
        {"services": ["a,b"]},
        {"deny": "PurgeApi.*"},
        {"rules": [{"read_only": True}]},
        {"rules": [{"tokens": ["t"], "read_only": False}]},
    ],
)
def test_settings_that_would_not_do_what_they_seem_to_are_refused(settings):
    with pytest.raises(ValidationError):
        policy(**settings)


def test_a_held_token_changes_no_access_unless_its_grant_says_so():
    about_access = re.compile(r"/(sudo|(automation-)?tokens|user|roles|invitations|service-(authorizations|groups))")
    writes = [each for each in load_catalog().operations if each.writes and about_access.match(each.path)]
    own = make_caller("request", "token")
    held = replace(own, credential=replace(own.credential, manages_access=False))
    assert len(writes) > 15
    assert [each.name for each in writes if policy().judge_operation(each, own).refusal] == []
    assert [each.name for each in writes if not policy().judge_operation(each, held).refusal] == []
