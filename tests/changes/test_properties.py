"""Random snippets through the real tools: a plan does what `execute` does, and `undo` takes either back."""

import copy
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Effect, Location
from fastlymcpd.catalog.usage import Usage, javascript
from fastlymcpd.changes.undo import DRAFT_STAYS
from tests.changes.random_snippets import Snippet, fill_account, random_snippet
from tests.support.fastly import ALWAYS, Reply, live_snapshot, snapshot
from tests.support.options import CALLABLE
from tests.support.plans import apply, plan, writes

SEEDS = range(16)
# What the applied plans must have sent, as patterns over "VERB target".
COVERED = (
    *("/backend", "/logging/", "/clone$", "/activate$", "/activate/staging", "/dictionary/.*/item", "/acl/.*/entr"),
    *(r"/service/\w+/snippet/", "/stores/kv/", "/stores/config/", "/stores/secret", "PATCH .*/(items|entries)$"),
    *("/enabled-products/", "/ngwaf/", "/dns/", "/tls/", "/alerts/", "/dashboards", "/purge", "POST /service$"),
    *("planned~", "^DELETE "),
)


class Account:
    def __init__(self, tools, fastly, customer):
        self.customer = customer
        self.caller = {"token": fastly.add_token(customer).secret, "token_id": f"token{id(customer)}"}
        self._tools = tools

    async def use(self, tool, **arguments):
        return await self._tools.use(tool, self.caller, **arguments)

    async def apply(self, planned):
        applied = await apply(self._tools, planned, self.caller)
        assert applied["status"] == "applied", applied

    async def steps(self, change):
        return (await self._tools.parts.changes.store.get(change)).steps

    async def undo(self, change):
        """Gives the steps that it leaves out, but for drafts and purges, with the reasons."""
        before = snapshot(self.customer)
        undo = await self.use("undo", change=change)
        assert snapshot(self.customer) == before
        if "summary" in undo:
            await self.apply(undo)
        else:
            assert undo["error"].startswith("Nothing in this change can be undone"), undo
        assert not undo.get("notReversedLeftOut")
        steps = await self.steps(change)
        left = [(steps[each["step"]], each["reason"]) for each in undo.get("notReversed", ())]
        return [(step, why) for step, why in left if why != DRAFT_STAYS and not step.operation.startswith("PurgeApi.")]


def differences(one, other, path=()):
    """Both values, for each path at which two snapshots differ."""
    if isinstance(one, dict | None) and isinstance(other, dict | None):
        one, other = one or {}, other or {}
        parts = (differences(one.get(name), other.get(name), (*path, name)) for name in {*one, *other})
        return {where: pair for part in parts for where, pair in part.items()}
    if isinstance(one, list) and isinstance(other, list) and one != other:
        return {path: ([each for each in one if each not in other], [each for each in other if each not in one])}
    return {} if one == other else {path: (one, other)}


def part_changed_by(step, ids):
    """Where a snapshot has what the step wrote."""
    if step.request["target"].startswith(("/service", "/enabled-products")):
        return "services", *(name for name in ("shop", "blog") if ids[name] == step.service_id)
    stores = {"KvStore": "kv_stores", "SecretStore": "secret_stores", "ConfigStoreItem": "config_items"}
    return (next((part for api, part in stores.items() if step.operation.startswith(api)), "records"),)


@dataclass
class Outcome:
    refusal: str = ""  # why there is no plan
    steps: list = field(default_factory=list)
    seen: dict = field(default_factory=dict)
    left_out: list = field(default_factory=list)
    restored: int = 0  # of the two accounts


async def check(tools, fastly, snippet):
    customer = fastly.add_customer()
    ids = fill_account(fastly, customer)
    executing, planning = (Account(tools, fastly, each) for each in (customer, copy.deepcopy(customer)))
    code, start, live = snippet.code(ids), snapshot(customer), live_snapshot(customer)

    fastly.requests.clear()
    planned = await planning.use("plan", code=code)
    assert {request.verb for request in fastly.requests} <= {"GET"}
    assert snapshot(planning.customer) == start

    executed = await executing.use("execute", code=code)
    assert "error" not in executed, executed
    outcome, changes = Outcome(planned.get("error", ""), seen=executed["result"]), {executing: executed.get("change")}
    if not outcome.refusal:
        assert differences(planned["result"], executed["result"]) == {}
        if "summary" in planned:
            await planning.apply(planned)
            changes[planning], outcome.steps = planned["change"], await planning.steps(planned["change"])
        assert differences(snapshot(planning.customer), snapshot(executing.customer)) == {}

    for account, change in changes.items():
        left_out = await account.undo(change) if change else []
        excused = {part_changed_by(step, ids) for step, _ in left_out}
        remaining = differences(live, live_snapshot(account.customer))
        unexplained = {path: pair for path, pair in remaining.items() if excused.isdisjoint((path[:1], path[:2]))}
        assert unexplained == {}, f"after the undo of {'execute' if account is executing else 'apply'}"
        outcome.left_out += left_out
        outcome.restored += not remaining
    return outcome


@pytest.mark.extended
async def test_random_snippets_are_planned_faithfully_and_undone(tools, fastly):
    outcomes = []
    for seed in SEEDS:
        try:
            outcomes.append(await check(tools, fastly, random_snippet(seed)))
        except AssertionError as error:
            error.add_note(f"Seed {seed}:\n{random_snippet(seed)}")
            raise

    assert sum(bool(each.steps) for each in outcomes) >= 0.8 * len(SEEDS), [each.refusal for each in outcomes]
    assert sum(each.restored for each in outcomes) >= 0.5 * 2 * len(SEEDS)
    assert not [why for each in outcomes for _, why in each.left_out if why.startswith("Someone")]  # nobody else acts
    steps = [step for each in outcomes for step in each.steps]
    sent = [f"{step.request['verb']} {step.request['target']}" for step in steps]
    assert [area for area in COVERED if not any(re.search(area, each) for each in sent)] == []
    assert {step.effect for step in steps} == set(Effect)
    assert any(edit.renamed_from for step in steps for edit in step.edits)
    waves = (Counter(step.wave for step in each.steps if step.effect is Effect.LIVE) for each in outcomes)
    assert any(size > 1 for sizes in waves for size in sizes.values())
    endings = Counter(str(ending) for each in outcomes for ending in each.seen.values())
    assert endings["404"] and endings["409"] and endings["ok"] > endings.total() / 2


STAGED = "const v = {service_id: ids.blog, version_id: 4}, staging = {...v, environment_name: 'staging'};"
ONCE_WRONG = {
    "a batch that names a deleted entry, and settings for a product that is off": """
        await aclEntryApi.deleteAclEntry({...acl, acl_entry_id: ids.entries.a});
        const entries = [{op: "create", ip: "192.0.2.9"}, {op: "delete", id: ids.entries.a}];
        await attempt(1, () => aclEntryApi.bulkUpdateAclEntries({...acl, bulk_update_acl_entries_request: {entries}}));
        await attempt(2, () => productDdosProtectionApi.setProductDdosProtectionConfiguration(
          {...shop, ddos_protection_request_update_configuration: {mode: "block"}}));""",
    "the fields that Fastly fills in for a backend": f"""{STAGED}
        const {{weight}} = await backendApi.createBackend({{...v, name: "c", address: "c.example.com"}});
        await backendApi.updateBackend({{...v, backend_name: "c", address: "192.0.2.1", weight: weight - 1}});""",
    "an entry that is made and deleted, and a product that is enabled twice": """
        const {id} = await aclEntryApi.createAclEntry({...acl, acl_entry: {ip: "192.0.2.9"}});
        await aclEntryApi.deleteAclEntry({...acl, acl_entry_id: id});
        for (const traffic_ramp of ["10", "20"])
          await productNgwafApi.enableProductNgwaf({...shop, ngwaf_request_enable: {...waf, traffic_ramp}});""",
    "an edit of a version that the undo stages again": f"""{STAGED}
        await versionApi.deactivateServiceVersionEnvironment(staging);
        await backendApi.updateBackend({{...v, backend_name: "a", port: 8080}});""",
    "an edit of a version that is staged and then activated": """const v = await clone(ids.shop);
        await versionApi.activateServiceVersionEnvironment({...v, environment_name: "staging"});
        await backendApi.updateBackend({...v, backend_name: "a", port: 8080});
        await versionApi.activateServiceVersion(v);""",
    "an item of a dictionary that the undo deletes from a draft": f"""{STAGED}
        const {{id}} = await dictionaryApi.createDictionary({{...v, name: "new"}});
        await dictionaryItemApi.createDictionaryItem(
          {{service_id: ids.blog, dictionary_id: id, item_key: "k", item_value: "v"}});
        await versionApi.deactivateServiceVersionEnvironment(staging);""",
}


@pytest.mark.parametrize("case", ONCE_WRONG)
async def test_a_hard_case_is_planned_faithfully_and_undone_in_full(tools, fastly, case):
    outcome = await check(tools, fastly, Snippet([[[ONCE_WRONG[case]]]]))
    assert (outcome.refusal, outcome.restored, [why for _, why in outcome.left_out]) == ("", 2, [])
    assert outcome.steps


async def test_a_plan_that_makes_a_secret_and_replaces_it_is_not_stale(tools, fastly):
    store = fastly.customer.add_secret_store()
    options = f"{{store_id: '{store.id}', secret: {{name: 'key', secret: btoa(value)}}}}"
    code = f"for (const value of 'ab') await secretStoreItemApi.recreateSecret({options});"
    assert (await apply(tools, await plan(tools, code)))["status"] == "applied"
    assert store.values == {"key": b"b"}


async def test_every_example_that_writes_can_be_planned_with_the_tool(tools, fastly):
    """Each example gets ids of its own, so that many fit in one plan."""
    usage = Usage(load_catalog())

    def example(operation):
        options = usage.options(operation)
        for name in (each.name for each in operation.params if each.location is Location.PATH):
            if name.endswith("id") and isinstance(options[name], str):
                options[name] = operation.method
        if operation.api_class == "VersionApi":
            service = fastly.add_service(active=operation.method == "deactivateServiceVersion")
            service.stage(1)
            options["service_id"] = service.id
        return f"await {operation.snippet_name}({javascript(options)});"

    async def assert_planned(operations):
        planned = await plan(tools, "\n".join(map(example, operations)))
        steps = (await tools.parts.changes.store.get(planned["change"])).steps
        assert [step.operation for step in steps] == [each.name for each in operations]

    await assert_planned([each for each in CALLABLE if each.writes and each.api_class == "VersionApi"])
    fastly.script(Reply(403, {}), "GET", times=ALWAYS)  # the others name records that the account does not have
    others = [each for each in CALLABLE if each.writes and each.api_class != "VersionApi"]
    for start in range(0, len(others), 100):
        await assert_planned(others[start : start + 100])
    assert writes(fastly) == []
