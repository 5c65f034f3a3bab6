import pytest

from fastlymcpd.broker.errors import Refused
from fastlymcpd.catalog.catalog import load_catalog
from fastlymcpd.catalog.model import Effect
from fastlymcpd.changes.edits import ReadCache, completed, effect_of, moved, read_edits, request_edits, took_effect
from tests.support.fastly import ALWAYS, Reply
from tests.support.undo import raw

CATALOG = load_catalog()


def upserts(keys, value="new"):
    return {"items": [{"op": "upsert", "item_key": key, "item_value": value} for key in keys]}


def values(edits):
    return [(edit.name, edit.before, edit.after) for edit in edits]


async def test_an_update_has_only_the_fields_that_it_sends(account):
    path = f"/service/{account.service.id}/version/2/backend/origin"
    [edit] = await account.edits_of(raw("PUT", path, {"port": 80, "use_ssl": True}))
    assert (edit.kind, edit.name, edit.target) == ("backend", "origin", path)
    assert (edit.before, edit.after) == ({"port": 443, "use_ssl": True}, {"port": 80, "use_ssl": True})


async def test_a_number_that_comes_back_as_text_is_no_difference(account):
    account.service.active.add("condition", name="c", priority="10", statement="a")
    call = raw("PUT", f"/service/{account.service.id}/version/2/condition/c", {"priority": 10, "statement": "b"})
    assert values(await account.edits_of(call)) == [
        ("c", {"priority": "10", "statement": "a"}, {"priority": "10", "statement": "b"})
    ]


def test_a_field_in_the_query_of_a_raw_request_is_shown():
    [edit] = request_edits(CATALOG, raw("PUT", "/service/s/version/3/backend/b", params={"ssl_check_cert": 0}))
    assert edit.after == {"ssl_check_cert": False}


def test_an_entry_that_is_not_understood_does_not_hide_its_batch():
    entries = [{"op": "UPSERT", "item_key": "a", "item_value": "1"}, {"op": "delete", "item_key": "b"}]
    edits = request_edits(CATALOG, raw("PATCH", "/service/s/dictionary/d/items", {"items": entries}))
    assert [(edit.name, edit.after) for edit in edits] == [("a", {"op": "UPSERT", "item_value": "1"}), ("b", None)]


@pytest.mark.parametrize("body", ["{", "[]", '{"items": 3}', '{"items": [null, 4, [], {"op": {}}]}', "[" * 100_000])
async def test_a_malformed_batch_is_no_error(account, body):
    path, _ = account.add_dictionary()
    edits = await account.edits_of(raw("PATCH", f"{path}/items", body.encode()))
    assert not any(edit.before for edit in edits)


@pytest.mark.parametrize("path", ["/service/s/purge_all", "/service/s/version", "/no/such/thing"])
def test_a_write_that_touches_no_record_has_no_edits(path):
    assert request_edits(CATALOG, raw("POST", path)) == []


def test_a_write_only_value_is_not_kept():
    call = raw("POST", "/resources/stores/secret/s/secrets", {"name": "n", "secret": "aHVudGVyMg=="})
    [edit] = request_edits(CATALOG, call)
    assert "aHVudGVyMg" not in edit.model_dump_json()
    assert "secret" in edit.after


async def test_a_denied_or_failed_read_only_marks_the_edit(account):
    path, _ = account.add_dictionary({"a": "1"})
    call = raw("DELETE", f"{path}/item/a")

    async def deny(call):
        raise Refused(call.name, "policy.deny", "it is denied")

    [denied] = await read_edits(CATALOG, call, deny)
    account.fastly.script(Reply(503, {"msg": "down"}), "GET")
    [failed] = await account.edits_of(call)
    assert "policy.deny" in denied.unread
    assert "HTTP 503" in failed.unread


async def test_replacing_an_item_of_a_write_only_dictionary_is_irreversible(account):
    path, _ = account.add_dictionary({"a": "1"}, write_only=True)
    replace = await account.edits_of(raw("PUT", f"{path}/item/a", {"item_value": "2"}))
    add = await account.edits_of(raw("POST", f"{path}/item", {"item_key": "b", "item_value": "2"}))
    assert (effect_of(Effect.LIVE, replace), effect_of(Effect.LIVE, add)) == (Effect.IRREVERSIBLE, Effect.LIVE)


async def test_batches_share_one_reading_of_the_list_and_see_each_other(account):
    path, _ = account.add_dictionary({f"k{n}": "old" for n in range(250)})
    cache, keys = ReadCache(), [f"k{n}" for n in range(245, 255)]
    first = await read_edits(CATALOG, raw("PATCH", f"{path}/items", upserts(keys)), account.read, cache)
    cache.note(CATALOG, first)
    second = await read_edits(CATALOG, raw("PATCH", f"{path}/items", upserts(keys, "newer")), account.read, cache)
    assert [edit.before for edit in first] == [{"item_value": "old"}] * 5 + [None] * 5
    assert [edit.before for edit in second] == [{"item_value": "new"}] * 10
    assert len(account.reads) == 3


async def test_a_small_batch_does_not_read_a_long_list(account):
    path, _ = account.add_dictionary({f"k{n}": "old" for n in range(2000)})
    edits = await account.edits_of(raw("PATCH", f"{path}/items", upserts(f"k{n}" for n in range(1995, 2000))))
    assert [edit.before for edit in edits] == [{"item_value": "old"}] * 5
    assert len(account.reads) == 6


async def test_a_page_that_fails_never_makes_an_item_look_new(account):
    path, _ = account.add_dictionary({f"k{n}": "old" for n in range(150)})

    async def read(call):
        if "page=2" in call.request.query.split("&"):
            account.fastly.script(Reply(404, {"msg": "Record not found"}), "GET")
        return await account.read(call)

    edits = await read_edits(CATALOG, raw("PATCH", f"{path}/items", upserts(f"k{n}" for n in range(140, 150))), read)
    assert all(edit.unread for edit in edits)


async def test_items_that_failed_alone_are_dropped(account):
    store = await account.other("POST", "/resources/stores/kv", {"name": "s"})
    call = raw("PUT", f"/resources/stores/kv/{store['id']}/batch", [{"key": key, "value": "eA=="} for key in "abc"])
    reply = {"errors": [{"key": "b", "index": 1, "code": "bad_request", "reason": "no"}]}
    assert [edit.name for edit in completed(CATALOG, call, await account.edits_of(call), reply)] == ["a", "c"]


async def test_completed_has_the_new_id_and_the_stored_spelling(account):
    made = await account.do("POST", "/dns/v1/zones", {"name": "example.com", "type": "secondary"})
    [edit] = account.change.steps[0].edits
    assert (edit.target, edit.after["name"]) == (f"/dns/v1/zones/{made['id']}", "example.com.")


async def test_only_the_first_edit_of_a_field_counts_and_no_value_is_quoted(account):
    path, items = account.add_dictionary({"a": "first-value"})
    [first] = await account.edits_of(raw("PUT", f"{path}/item/a", {"item_value": "2"}))
    second = first.model_copy(update={"before": {"item_value": "2"}, "after": {"item_value": "3"}})
    assert await moved(CATALOG, [first, second], account.read) == []
    items["a"] = "their-value"
    assert await moved(CATALOG, [first, second], account.read) == [
        'The dictionary item "a" has changed since the plan was made: item_value.'
    ]


async def test_a_change_to_another_field_does_not_move_an_update(account):
    made = await account.other("POST", "/ngwaf/v1/lists", {"name": "l", "type": "ip", "entries": ["192.0.2.1"]})
    path = f"/ngwaf/v1/lists/{made['id']}"
    update = await account.edits_of(raw("PATCH", path, {"entries": []}))
    delete = await account.edits_of(raw("DELETE", path))
    await account.other("PATCH", path, {"description": "theirs"})
    assert await moved(CATALOG, update, account.read) == []
    assert len(await moved(CATALOG, delete, account.read)) == 1


async def test_a_target_that_cannot_be_checked_counts_as_moved(account):
    path, _ = account.add_dictionary({"a": "1"})
    edits = await account.edits_of(raw("DELETE", f"{path}/item/a"))
    account.fastly.script(Reply(500, {}), "GET", times=ALWAYS)
    [sentence] = await moved(CATALOG, edits, account.read)
    assert "can't be checked" in sentence


@pytest.mark.parametrize(("now", "verdict"), [("old", False), ("new", True), ("theirs", None)])
async def test_a_lost_answer_is_looked_up(account, now, verdict):
    path, items = account.add_dictionary({"a": "old"})
    call = raw("PUT", f"{path}/item/a", {"item_value": "new"})
    edits = await account.edits_of(call)
    items["a"] = now
    assert await took_effect(CATALOG, call, edits, account.read) is verdict


async def test_a_lost_create_is_looked_up_in_the_list(account):
    call = raw("POST", "/ngwaf/v1/lists", {"name": "office", "type": "ip", "entries": ["192.0.2.1"]})
    edits = await account.edits_of(call)
    await account.other("POST", "/ngwaf/v1/lists", {"name": "other", "type": "ip", "entries": []})
    assert await took_effect(CATALOG, call, edits, account.read) is False
    await account.send(call)
    assert await took_effect(CATALOG, call, edits, account.read) is True


async def test_a_container_that_has_gained_an_item_has_moved(account):
    store = f"/resources/stores/config/{(await account.other('POST', '/resources/stores/config', {'name': 's'}))['id']}"
    await account.other("PUT", f"{store}/item/ours", {"item_value": "1"})
    cache = ReadCache()
    edits = await read_edits(CATALOG, raw("DELETE", f"{store}/item/ours"), account.read, cache)
    cache.note(CATALOG, edits)
    edits += await read_edits(CATALOG, raw("DELETE", store), account.read, cache)
    assert await moved(CATALOG, edits, account.read) == []
    await account.other("PUT", f"{store}/item/theirs", {"item_value": "1"})
    assert await moved(CATALOG, edits, account.read) == ['The config store "s" holds more than when the plan was made.']


async def test_a_service_that_has_gained_a_version_has_moved(account):
    edits = await account.edits_of(raw("DELETE", f"/service/{account.service.id}"))
    assert await moved(CATALOG, edits, account.read) == []
    account.service.clone(2)
    assert len(await moved(CATALOG, edits, account.read)) == 1
