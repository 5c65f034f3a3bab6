"""What a person is shown of a real plan: where each item is, and what a write loses without naming it."""

import pytest

from fastlymcpd.changes.summary import summarize
from fastlymcpd.changes.view import review_view
from fastlymcpd.cli.change_text import change_lines
from tests.support.fastly import ALWAYS, Reply
from tests.support.senders import at, planning


@pytest.fixture
async def plan(broker, brokers):
    return planning(broker, brokers.token)


def printed(change):
    return [line.text for line in change_lines(review_view(change))]


async def test_entries_of_two_acls_are_told_apart(plan, shop):
    for acl_id in [shop.active.add("acl", name=name)["id"] for name in ("allowed", "blocked")]:
        await plan.createAclEntry(service_id=shop.id, acl_id=acl_id, acl_entry={"ip": "192.0.2.1"})
    assert summarize(plan.change) == (
        "'shop': add ACL entry '192.0.2.1' to ACL 'allowed'; add ACL entry '192.0.2.1' to ACL 'blocked'."
    )
    assert '+ ACL entry "192.0.2.1" in ACL "blocked"  [live]' in printed(plan.change)


async def test_a_dictionary_that_the_plan_makes_is_named(plan, shop):
    draft = at(shop, (await plan.cloneServiceVersion(**at(shop, 3)))["number"])
    made = await plan.createDictionary(**draft, name="geo")
    await plan.createDictionaryItem(service_id=shop.id, dictionary_id=made["id"], item_key="fr", item_value="eu")
    assert "add dictionary item 'fr' (item_value 'eu') to dictionary 'geo'" in summarize(plan.change)


async def test_a_name_that_cannot_be_read_gives_way_to_the_id(plan, shop, fastly):
    fastly.script(Reply(403), "GET", f"/service/{shop.id}/version/3/dictionary", times=ALWAYS)
    await plan.deleteDictionaryItem(service_id=shop.id, dictionary_id=shop.flags, dictionary_item_key="a")
    assert summarize(plan.change) == f"'shop': delete dictionary item 'a' from dictionary with id '{shop.flags}'."


async def test_a_dynamic_snippet_is_named(plan, shop):
    snippet_id = shop.active.add("snippet", name="block", type="recv", dynamic="1")["id"]
    shop.snippets[snippet_id] = "a"
    await plan.updateSnippetDynamic(service_id=shop.id, id=snippet_id, content="b")
    assert summarize(plan.change) == "'shop': change dynamic snippet 'block' (content 'a' → 'b')."


async def test_metadata_that_a_kv_write_drops_is_shown(plan, fastly):
    store = fastly.customer.add_kv_store("assets")
    store.put("logo", b"old", "owner=web")
    await plan.kvStoreUpsertItem(store_id=store.id, key="logo", body="new")
    assert summarize(plan.change) == (
        "the account: change KV item 'logo' (value 'old' → 'new', metadata 'owner=web' → none) in KV store 'assets'."
    )
    assert '~ metadata: "owner=web" → null' in printed(plan.change)


async def test_a_live_write_that_undo_will_leave_out_says_so_first(plan, shop):
    await plan.createManagedLogging(service_id=shop.id)
    assert summarize(plan.change).endswith("\nWARNING: undo can't reverse 1 live write.")
    assert any(line.startswith("It can't be undone. Fastly has no way to read it") for line in printed(plan.change))
