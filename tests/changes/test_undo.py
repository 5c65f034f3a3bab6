import base64
import json

import pytest

from fastlymcpd.broker.errors import Refused
from fastlymcpd.changes.model import StepState
from fastlymcpd.changes.undo import DRAFT_STAYS, NO_METHOD, UNKNOWN_OUTCOME, reverse
from tests.support.fastly import Reply


def version(account, number):
    return f"/service/{account.service.id}/version/{number}"


def stage(account):
    return account.service.stage(account.service.clone(2).number)


async def kv_store(account):
    made = await account.other("POST", "/resources/stores/kv", {"name": "s"})
    return f"/resources/stores/kv/{made['id']}", account.customer.kv_stores[made["id"]]


async def go_live(account, source):
    number = (await account.do("PUT", f"{version(account, source)}/clone"))["number"]
    await account.do("PUT", f"{version(account, number)}/backend/origin", {"port": 8000 + number})
    await account.do("PUT", f"{version(account, number)}/activate")


async def test_several_activations_are_undone_by_one(account):
    await go_live(account, 2)
    await go_live(account, 3)
    assert await account.undo() == []
    assert (account.service.active.number, [step.undoes for step in account.plan.steps]) == (2, [[2, 5]])


async def test_an_activation_stays_if_another_version_is_active_now(account):
    await go_live(account, 2)
    account.service.activate(account.service.clone(3).number)
    [reason] = await account.undo()
    assert "runs version 4" in reason
    assert (account.sent, account.service.active.number) == ([], 4)


async def test_a_first_staging_is_undone_by_deactivating_there(account):
    account.service.clone(2)
    await account.do("PUT", f"{version(account, 3)}/activate/staging")
    assert await account.undo() == []
    assert (account.service.staged, account.service.active.number) == (None, 2)


async def test_rollbacks_of_several_services_go_in_one_wave(account):
    for service in [account.fastly.add_service(f"s{n}", account.customer) for n in range(3)]:
        await account.do("PUT", f"/service/{service.id}/version/{service.clone(1).number}/activate")
    assert await account.undo() == []
    assert [step.wave for step in account.plan.steps] == [0, 0, 0]


async def test_all_that_is_left_out_has_a_reason(account):
    await account.do("PUT", f"{version(account, 2)}/clone")
    await account.do("PUT", f"{version(account, 3)}/backend/origin", {"port": 81})
    await account.do("POST", f"/service/{account.service.id}/purge/key")
    account.fastly.script(Reply(200, {}), "POST")
    await account.do("POST", "/no/such/thing")
    draft, purge, raw = await account.undo()
    assert (draft, raw, account.sent) == (DRAFT_STAYS, NO_METHOD, [])
    assert "purge" in purge
    assert [each.step for each in account.not_reversed] == [0, 2, 3]


async def test_an_item_that_someone_changed_stays_and_no_value_is_quoted(account):
    path, items = account.add_dictionary({"a": "old-value", "b\n+ forged": "old-value", "gone": "old-value"})
    entries = [{"op": "upsert", "item_key": key, "item_value": "our-value"} for key in ("a", "b\n+ forged", "new")]
    await account.do("PATCH", f"{path}/items", {"items": [*entries, {"op": "delete", "item_key": "gone"}]})
    items |= dict.fromkeys(("b\n+ forged", "new", "gone"), "their-value")
    assert len(await account.undo()) == 2
    assert items == {"a": "old-value"} | dict.fromkeys(("b\n+ forged", "new", "gone"), "their-value")
    text = " ".join(each.what + each.reason for each in account.not_reversed)
    assert "forged" in text
    assert "\n" not in text
    assert "-value" not in text


async def test_only_the_changed_fields_are_sent_back(account):
    made = await account.other("POST", "/ngwaf/v1/lists", {"name": "l", "type": "ip", "entries": ["192.0.2.1"]})
    path = f"/ngwaf/v1/lists/{made['id']}"
    await account.do("PATCH", path, {"entries": []})
    await account.other("PATCH", path, {"description": "theirs"})
    assert await account.undo() == []
    now = await account.other("GET", path)
    assert (now["entries"], now["description"]) == (["192.0.2.1"], "theirs")


async def test_a_new_record_that_someone_edited_is_not_deleted(account):
    made = await account.do("POST", "/ngwaf/v1/lists", {"name": "l", "type": "ip", "entries": ["192.0.2.1"]})
    await account.other("PATCH", f"/ngwaf/v1/lists/{made['id']}", {"description": "theirs"})
    assert await account.undo() == ["Someone has changed it since: description."]


async def test_many_edits_of_an_item_take_one_write_or_none(account):
    path, items = account.add_dictionary({"a": "1"})
    for value in "234":
        await account.do("PUT", f"{path}/item/a", {"item_value": value})
        await account.do("PUT", f"{path}/item/b", {"item_value": value})
    await account.do("DELETE", f"{path}/item/b")
    assert await account.undo() == []
    assert (items, account.sent) == ({"a": "1"}, ["updateDictionaryItem"])


async def test_a_step_that_is_undone_already_is_skipped(account):
    path, items = account.add_dictionary()
    for key in "ab":
        await account.do("PUT", f"{path}/item/{key}", {"item_value": "1"})
    assert await account.undo(already_undone=[0]) == []
    assert items == {"a": "1"}


async def test_small_batches_are_undone_in_batches_of_fastlys_size(account):
    path, items = account.add_dictionary({f"k{n}": "old" for n in range(150)})
    before = dict(items)
    for start in range(0, 1200, 400):
        entries = [{"op": "upsert", "item_key": f"k{n}", "item_value": "new"} for n in range(start, start + 400)]
        await account.do("PATCH", f"{path}/items", {"items": entries})
    account.reads.clear()
    assert await account.undo() == []
    assert items == before
    assert [len(step.edits) for step in account.plan.steps] == [1000, 200]
    assert len(account.reads) < 20


async def test_acl_entries_from_a_batch_are_found_though_it_gave_no_ids(account):
    acl = f"/service/{account.service.id}/acl/{account.service.active.add('acl', name='a')['id']}"
    await account.other("POST", f"{acl}/entry", {"ip": "10.0.0.0", "subnet": 8})
    before = account.live
    entries = [{"op": "create", "ip": "10.0.0.0", "subnet": bits} for bits in (16, 24, 28)]
    await account.do("PATCH", f"{acl}/entries", {"entries": entries})
    ids = {each["subnet"]: each["id"] for each in await account.other("GET", f"{acl}/entries")}
    await account.do("PATCH", f"{acl}/entry/{ids[16]}", {"ip": "10.9.0.0"})
    await account.do("DELETE", f"{acl}/entry/{ids[24]}")
    assert await account.undo() == []
    assert account.live == before


async def test_a_deleted_record_that_someone_made_again_is_not_doubled(account):
    acl = f"/service/{account.service.id}/acl/{account.service.active.add('acl', name='a')['id']}"
    made = await account.other("POST", f"{acl}/entry", {"ip": "192.0.2.1"})
    await account.do("DELETE", f"{acl}/entry/{made['id']}")
    await account.other("POST", f"{acl}/entry", {"ip": "192.0.2.1"})
    assert await account.undo() == ["Another record has the same ip and subnet now."]


@pytest.mark.parametrize("params", [None, {"append": True}, {"prepend": True}])
async def test_a_kv_item_gets_its_bytes_and_metadata_back(account, params):
    path, store = await kv_store(account)
    store.put("a/b c", b"\xff\x00", "first")
    await account.do("PUT", f"{path}/keys/a%2Fb%20c", "é", params, headers={"metadata": "second"})
    assert await account.undo() == []
    assert (store.values, store.metadata) == ({"a/b c": b"\xff\x00"}, {"a/b c": "first"})


async def test_a_kv_batch_reads_only_the_keys_that_exist(account):
    path, store = await kv_store(account)
    store.put("k0", b"", "kept")
    value = base64.b64encode(b"new").decode()
    await account.do("PUT", f"{path}/batch", [{"key": f"k{n}", "value": value} for n in range(20)])
    assert len(account.reads) == 2
    assert await account.undo() == []
    assert (store.values, store.metadata) == ({"k0": b""}, {"k0": "kept"})


@pytest.mark.parametrize("theirs", [False, True])
async def test_a_container_is_deleted_only_if_it_holds_nothing_else(account, theirs):
    made = await account.do("POST", "/resources/stores/kv", {"name": "s"})
    await account.do("PUT", f"/resources/stores/kv/{made['id']}/keys/ours", "1")
    if theirs:
        await account.other("PUT", f"/resources/stores/kv/{made['id']}/keys/theirs", "2")
    assert len(await account.undo()) == theirs
    assert [store.values for store in account.customer.kv_stores.values()] == [{"theirs": b"2"}] * theirs


@pytest.mark.parametrize("theirs", [None, "backend", "item", "version"])
async def test_a_new_service_is_deleted_only_if_it_holds_nothing_else(account, theirs):
    made = await account.do("POST", "/service", {"name": "new"})
    service, first = account.customer.services[made["id"]], f"/service/{made['id']}/version/1"
    await account.do("POST", f"{first}/domain", {"name": "new.example.com"})
    flags = await account.do("POST", f"{first}/dictionary", {"name": "flags"})
    await account.do("PUT", f"/service/{service.id}/dictionary/{flags['id']}/item/a", {"item_value": "1"})
    await account.do("PUT", f"{first}/activate")
    match theirs:
        case "backend":
            service.active.add("backend", name="theirs", address="example.com")
        case "item":
            service.items[flags["id"]]["theirs"] = "1"
        case "version":
            service.clone(1)
    assert len(await account.undo()) == bool(theirs)
    assert (service.active, service.id in account.customer.services) == (None, bool(theirs))


async def test_nothing_is_put_back_into_a_container_that_is_gone(account):
    path, store = await kv_store(account)
    store.put("a", b"1")
    await account.do("DELETE", f"{path}/keys/a")
    await account.other("DELETE", path)
    assert await account.undo() == ["What held it has been deleted."]


async def test_what_referred_to_a_record_gets_its_new_id(account):
    base = f"/api-security/v1/services/{account.service.id}"
    tag = await account.other("POST", f"{base}/tags", {"name": "t"})
    fields = {"method": "GET", "domain": "example.com", "path": "/", "tag_ids": [tag["id"]]}
    saved = await account.other("POST", f"{base}/operations", fields)
    await account.do("PATCH", f"{base}/operations/{saved['id']}", {"tag_ids": []})
    await account.do("DELETE", f"{base}/tags/{tag['id']}")
    assert await account.undo() == []
    [again] = (await account.other("GET", f"{base}/tags"))["data"]
    assert (await account.other("GET", f"{base}/operations/{saved['id']}"))["tag_ids"] == [again["id"]] != [tag["id"]]


async def test_a_group_that_was_emptied_and_deleted_gets_its_members_back(account):
    group = f"/user-groups/{(await account.other('POST', '/user-groups', {'name': 'g'}))['id']}"
    await account.other("POST", f"{group}/members", {"members": [{"id": "u1"}]})
    before = account.live
    await account.do("DELETE", f"{group}/members", {"members": [{"id": "u1"}]})
    await account.do("DELETE", group)
    assert await account.undo() == []
    assert account.live == before


async def test_a_group_that_was_deleted_with_members_is_not_made_again_empty(account):
    group = f"/user-groups/{(await account.other('POST', '/user-groups', {'name': 'g'}))['id']}"
    await account.other("POST", f"{group}/members", {"members": [{"id": "u1"}]})
    await account.do("DELETE", group)
    assert await account.undo() == ["It can't be restored: what it held was deleted with it."]


async def test_renames_in_a_staged_version_are_followed(account):
    backends = f"{version(account, stage(account).number)}/backend"
    before = account.live
    await account.do("PUT", f"{backends}/origin", {"name": "old origin", "override_host": "a.example.com"})
    await account.do("POST", backends, {"name": "origin", "address": "192.0.2.1"})
    await account.do("PUT", f"{backends}/old%20origin", {"port": 81})
    assert await account.undo() == []
    assert account.live == before


@pytest.mark.parametrize(
    ("earlier", "sent"),
    [
        ({"compression_codec": "zstd"}, {"gzip_level": 5}),
        ({"gzip_level": 5}, {"compression_codec": "gzip"}),
        ({"gzip_level": 0}, {"compression_codec": "gzip"}),
        ({}, {"placement": "none", "response_condition": "c"}),
        ({"compression_codec": "gzip"}, None),
    ],
)
async def test_a_logging_endpoint_gets_back_nulls_and_fields_that_exclude_each_other(account, earlier, sent):
    endpoints = f"{version(account, stage(account).number)}/logging/s3"
    await account.other("POST", endpoints, {"name": "logs", "secret_key": "s", **earlier})
    before = account.live
    await account.do("PUT" if sent else "DELETE", f"{endpoints}/logs", sent)
    assert await account.undo() == []
    assert account.live == before


async def test_a_field_that_no_request_clears_is_reported(account):
    backend = f"{version(account, stage(account).number)}/backend/origin"
    await account.do("PUT", backend, {"keepalive_time": 30, "port": 81})
    [reason] = await account.undo()
    assert reason.endswith("keepalive_time.")
    assert (await account.other("GET", backend))["port"] == 443


async def test_a_staged_version_that_has_been_locked_is_not_edited(account):
    await account.do("PUT", f"{version(account, stage(account).number)}/backend/origin", {"port": 81})
    account.service.activate(3)
    [reason] = await account.undo()
    assert "locked since" in reason


async def test_a_rate_limiter_of_a_version_that_the_change_activated_goes_with_it(account):
    limiter = account.service.clone(2).add("rate-limiters", name="r", rps_limit=10)
    before = account.live
    await account.do("PUT", f"/rate-limiters/{limiter['id']}", {"rps_limit": 20})
    await account.do("PUT", f"{version(account, 3)}/activate")
    assert await account.undo() == []
    assert (account.sent, account.live) == (["activateServiceVersion"], before)


async def test_a_product_comes_back_with_its_configuration(account):
    switch = f"/enabled-products/v1/bot_management/services/{account.service.id}"
    account.service.products["bot_management"] = {"contentguard": "on"}
    await account.do("DELETE", switch)
    await account.do("PUT", switch)
    await account.do("DELETE", switch)
    assert await account.undo() == []
    assert account.service.products == {"bot_management": {"contentguard": "on"}}


@pytest.mark.parametrize("writer", ["do", "other"])
async def test_a_product_that_someone_else_configured_stays_enabled(account, writer):
    switch = f"/enabled-products/v1/ddos_protection/services/{account.service.id}"
    await account.do("PUT", switch)
    await getattr(account, writer)("PATCH", f"{switch}/configuration", {"mode": "block"})
    assert len(await account.undo()) == len(account.service.products) == (writer == "other")


async def test_the_last_server_of_a_pool_stays(account):
    pool = account.service.active.add("pool", name="p")["id"]
    for address in ("192.0.2.1", "192.0.2.2"):
        await account.do("POST", f"/service/{account.service.id}/pool/{pool}/server", {"address": address})
    assert await account.undo() == ["It is the last one, which Fastly refuses to delete."]
    assert account.sent == ["deletePoolServer"]


async def test_a_json_api_update_goes_back_in_its_envelope(account):
    config = account.customer.add("/tls/configurations", name="first")
    resource = {"type": "tls_configuration", "id": config["id"]}
    await account.do("PATCH", f"/tls/configurations/{config['id']}", {"data": resource | {"attributes": {"name": "b"}}})
    assert await account.undo() == []
    assert json.loads(account.fastly.requests[-1].body) == {"data": resource | {"attributes": {"name": "first"}}}


@pytest.mark.parametrize(("now", "left", "reasons"), [("2", "1", []), ("theirs", "theirs", [UNKNOWN_OUTCOME])])
async def test_a_write_whose_answer_was_lost_is_undone_if_a_read_shows_it(account, now, left, reasons):
    path, items = account.add_dictionary({"a": "1"})
    await account.do("PUT", f"{path}/item/a", {"item_value": "2"})
    account.change.steps[0].state, items["a"] = StepState.UNKNOWN, now
    assert (await account.undo(), items) == (reasons, {"a": left})


async def test_an_item_whose_earlier_value_was_not_read_stays(account):
    path, items = account.add_dictionary({"a": "1"})
    account.fastly.script(Reply(503, {}), "GET")
    await account.do("PUT", f"{path}/item/a", {"item_value": "2"})
    [reason] = await account.undo()
    assert ("not known" in reason, items) == (True, {"a": "2"})


async def test_a_reverse_that_policy_refuses_is_reported(account):
    path, _ = account.add_dictionary()
    await account.do("PUT", f"{path}/item/a", {"item_value": "1"})

    async def refuse(call, undoes):
        raise Refused(call.name, "policy.deny", "it is denied")

    [left] = await reverse(account.catalog, account.change, set(), account.read, refuse)
    assert (left.step, "deleteDictionaryItem is refused by policy.deny" in left.reason) == (0, True)
