"""Files that a snippet reads, and files that it gives as values, through the real tools."""

import json
import os
from base64 import b64encode
from urllib.parse import quote

import pytest

from fastlymcpd.app.options import STDIO
from fastlymcpd.changes.view import review_view
from tests.support.fastly import Reply
from tests.support.fastly.state import Store
from tests.support.plans import apply, plan, writes
from tests.support.tools import open_tools

pytestmark = pytest.mark.slow

# No pattern of the shield knows it, so only its coming from a file can hide it.
PHRASE = "purple walrus eats seventeen lemons"
HIDDEN = "[contents of input file value]"


def set_item(shop, value='fastly.file("value")'):
    ids = f"service_id: '{shop.id}', dictionary_id: '{shop.dictionary}'"
    return f"await dictionaryItemApi.upsertDictionaryItem({{{ids}, dictionary_item_key: 'k', item_value: {value}}})"


def put_kv(kv, options=""):
    item = f"store_id: '{kv.id}', key: 'k', body: fastly.file('value')"
    return f"await kvStoreItemApi.kvStoreUpsertItem({{{item}, {options}}})"


async def everything_shown(tools, *answers):
    """The answers, each change as the tools and a reviewer see it, and the audit trail."""
    changes = [answer["change"] for answer in answers if "change" in answer]
    views = [await tools.use("changes", change=change) for change in changes]
    views += [review_view(await tools.parts.changes.store.get(change)) for change in changes]
    return json.dumps([answers, views, await tools.use("changes")]) + repr(tools.events)


async def test_a_file_is_read_as_text_or_bytes(local, folder):
    (folder / "a.txt").write_bytes("\ufeffé\\d\r\n".encode())
    (folder / "b.bin").write_bytes(bytes([0, 255, 128]))
    code = "return [await fastly.file('a.txt').text(), [...await fastly.file('b.bin').bytes()]]"
    assert (await local.use("execute_read_only", code=code))["result"] == ["é\\d\r\n", [0, 255, 128]]
    read = [event.resources for event in local.events if getattr(event, "operation", "") == "fastly.file"]
    assert read == [{"input_files": "a.txt"}, {"input_files": "b.bin"}]
    assert "not UTF-8" in (await local.execute("return await fastly.file('b.bin').text()"))["error"]


async def test_a_value_is_sent_and_undone_and_never_shown(local, folder, shop):
    (folder / "value").write_text(f"\ufeff{PHRASE}\r\n")
    shop.items[shop.dictionary]["k"] = "earlier"
    listing = (
        f"await dictionaryItemApi.listDictionaryItems({{service_id: '{shop.id}', dictionary_id: '{shop.dictionary}'}})"
    )
    done = await local.execute(f"return [({set_item(shop)}).item_value, ({listing})[0].item_value]")
    assert (done["result"], shop.items[shop.dictionary]["k"]) == ([HIDDEN, HIDDEN], PHRASE)
    undo = await local.use("undo", change=done["change"])
    undone = await apply(local, undo)
    assert shop.items[shop.dictionary]["k"] == "earlier"
    redo = await local.use("undo", change=undo["change"])
    planned = await plan(local, f"return {set_item(shop)}")
    assert planned["steps"][0]["edits"][0]["fields"]["item_value"] == {"before": "earlier", "after": HIDDEN}
    assert planned["files"] == [{"name": "value"}]
    applied = await apply(local, planned)
    assert shop.items[shop.dictionary]["k"] == PHRASE
    assert "walrus" not in await everything_shown(local, done, undo, undone, redo, planned, applied)
    assert "walrus" in await everything_shown(local, await plan(local, set_item(shop, "'walrus'")))


@pytest.mark.parametrize(
    ("value", "body"),
    [
        (PHRASE, {"detail": f"'{PHRASE}' is not allowed"}),
        (PHRASE, {"detail": f"'{PHRASE[:20]}...' is not allowed"}),
        (PHRASE, f"<p>item_value={quote(PHRASE)} is not allowed</p>"),
        (f'first\n  set x = "{PHRASE}";\nlast\n', {"errors": [f'line 2: set x = "{PHRASE}"; is not allowed']}),
        ("walrus", {"detail": "'walrus' is not allowed"}),
    ],
)
async def test_an_error_does_not_quote_a_file(local, fastly, folder, shop, value, body):
    (folder / "value").write_text(value)
    fastly.script(Reply(400, body), "PUT", times=2)
    failed = await local.execute(set_item(shop))
    assert HIDDEN in failed["body"]
    assert "is not allowed" in failed["body"]
    applied = await apply(local, await plan(local, set_item(shop)))
    assert HIDDEN in applied["steps"][0]["error"]
    assert "walrus" not in await everything_shown(local, failed, applied)


@pytest.mark.parametrize("encrypt", [True, False])
async def test_a_password_is_not_seen_even_with_no_encryption(open_local, folder, shop, encrypt):
    (folder / "value").write_text("walrus\n")
    code = f"""const v = {{service_id: '{shop.id}', version_id: 2, address: 'a.example.com', user: 'u'}};
        const made = await loggingFtpApi.createLogFtp({{...v, name: 'one', password: fastly.file('value')}});
        await loggingFtpApi.createLogFtp({{...v, name: 'two', password: made.password}}).catch(() => {{}});
        return made"""
    async with open_local(secrets={"encrypt": encrypt}) as tools:
        planned, done = await plan(tools, code), await tools.execute(code)
        assert "walrus" not in await everything_shown(tools, planned, done)
    passwords = [each["password"] for each in shop.version(2).resources["logging/ftp"].values()]
    assert passwords == ["walrus"] * (2 if encrypt else 1)


async def test_fields_that_take_base64_get_it(local, fastly, folder, kv):
    secrets = fastly.customer.secret_stores["s"] = Store("secrets", "s")
    (folder / "value").write_text(PHRASE + "\n")
    (folder / "binary").write_bytes(binary := b"\xff\x00" * 20)
    planned = await plan(
        local,
        f"""await secretStoreItemApi.createSecret({{store_id: 's',
          secret: {{name: 'n', secret: fastly.file('value')}}}});
        await kvStoreItemApi.kvStoreUpsertBatch({{store_id: '{kv.id}', items: [
          {{key: 'a', text: fastly.file('value')}}, {{key: 'b', base64: fastly.file('binary')}}]}})""",
    )
    shown = await everything_shown(local, planned, await apply(local, planned))
    assert (secrets.values, kv.values) == ({"n": PHRASE.encode()}, {"a": PHRASE.encode(), "b": binary})
    assert not any(text in shown for text in ("walrus", b64encode(PHRASE.encode()).decode()[:20], "/wD/AP8A"))


async def test_a_whole_json_body_may_be_a_file(local, folder, shop):
    (folder / "value").write_text(
        "\ufeff" + json.dumps({"items": [{"op": "upsert", "item_key": "k", "item_value": PHRASE}]})
    )
    ids = f"service_id: '{shop.id}', dictionary_id: '{shop.dictionary}'"
    for code in (
        f"""await dictionaryItemApi.bulkUpdateDictionaryItem({{{ids},
          bulk_update_dictionary_list_request: fastly.file('value')}})""",
        f"""await fastly.request({{method: 'PATCH', path: '/service/{shop.id}/dictionary/{shop.dictionary}/items',
          body: fastly.file('value')}})""",
    ):
        planned = await plan(local, code)
        assert "walrus" not in await everything_shown(local, planned, await apply(local, planned))
        assert shop.items[shop.dictionary].pop("k") == PHRASE


async def test_a_kv_value_goes_byte_for_byte_and_is_undone(local, folder, kv):
    (folder / "value").write_text(PHRASE + "\r\n")
    kv.values["k"] = b"earlier "
    done = await local.execute(put_kv(kv, "append: true"))
    assert kv.values["k"] == f"earlier {PHRASE}\r\n".encode()
    undo = await local.use("undo", change=done["change"])
    assert "walrus" not in await everything_shown(local, done, undo, await apply(local, undo))
    assert kv.values["k"] == b"earlier "

    (folder / "value").write_bytes(large := os.urandom(25_000_000))
    assert "error" not in await local.execute(put_kv(kv))
    assert kv.values["k"] == large


@pytest.mark.parametrize("value", ["fastly.file('value')", "await fastly.file('value').text()"])
async def test_a_plan_is_stale_once_its_file_changes(local, fastly, token, folder, shop, value):
    (path := folder / "value").write_text("one")
    changed, gone, kept = [await plan(local, set_item(shop, value)) for _ in range(3)]
    async with open_tools(fastly, token, STDIO) as without_directory:
        assert "--input-dir" in (await apply(without_directory, kept))["hint"]
    path.write_text("two")
    stale = await apply(local, changed)
    assert stale["status"] == "stale"
    assert "`value` has changed" in stale["problems"][0]
    path.unlink()
    assert ((await apply(local, gone))["status"], writes(fastly)) == ("stale", [])
    path.write_text("one")
    assert (await apply(local, kept))["status"] == "applied"


async def test_policy_and_warnings_judge_what_the_file_holds(open_local, fastly, folder, shop):
    backend = f"""await backendApi.updateBackend({{service_id: '{shop.id}', version_id: 2, backend_name: 'origin',
        use_ssl: fastly.file('value')}})"""
    raw = f"await fastly.request({{method: 'PUT', path: '/service/{shop.id}', body: fastly.file('value')}})"
    async with open_local(policy={"services": [shop.id], "approve": ["live"]}) as tools:
        (folder / "value").write_text("0\n")
        assert "WARNING: this turns off TLS" in (await plan(tools, backend))["summary"]
        assert "needs approval" in (await tools.execute(set_item(shop)))["error"]
        assert "read_only" in (await tools.use("execute_read_only", code=backend))["error"]
        (folder / "value").write_text("service_id=other")
        assert "not on the list" in (await tools.execute(raw))["error"]
        (folder / "value").write_text("_method=DELETE")
        assert "`_method`" in (await tools.execute(raw))["error"]
    assert writes(fastly) == []


async def test_mistakes_are_refused_with_what_to_do(local, fastly, folder, shop):
    (folder / "value").write_text(PHRASE)
    (folder / "empty").write_text("\n")
    (folder / "large").write_bytes(b"x" * 4_000_001)
    expected = {
        "await serviceApi.getService({service_id: fastly.file('value')})": "not in the body",
        "await fastly.request({path: '/service', params: {a: fastly.file('value')}})": "not in the body",
        "await fastly.paginate(serviceApi.listServices, {sort: fastly.file('value')}).next()": "can't be a file",
        set_item(shop, "`${fastly.file('value')}`"): "not its contents",
        set_item(shop, "JSON.stringify(fastly.file('value'))"): "not its contents",
        set_item(shop, "fastly.file('empty')"): "is empty",
        set_item(shop, "fastly.file('large')"): "the limit for this use is 4,000,000",
        set_item(shop, "fastly.file('missing')"): "does not exist",
        set_item(shop, repr(HIDDEN)): "placeholder",
        "await fastly.file('value').csv()": "names of its columns",
        "fastly.file()": "takes a name",
    }
    for code, error in expected.items():
        assert error in (await local.execute(code))["error"], code
    assert writes(fastly) == []


async def test_data_can_not_pass_for_a_file(local, folder, shop):
    (folder / "value").write_text(PHRASE)
    await local.use("execute", code=f"fastly.file('other'); {set_item(shop, 'inputs')}", inputs={"$file": "value"})
    assert shop.items[shop.dictionary]["k"] == '{"$file":"value"}'


async def test_a_snippet_that_replaces_built_ins_still_sends_its_file(local, folder, shop):
    (folder / "value").write_text("from\n/a\n")
    replace = "Math.random = String.prototype.slice = Array.prototype.flat = null"
    done = await local.execute(f"{replace}; {set_item(shop)}; return await fastly.file('value').csv('from')")
    assert (done["result"], shop.items[shop.dictionary]["k"]) == ([{"from": "/a"}], "from\n/a\n")


async def test_remote_mode_refuses_every_use_of_a_file(fastly, token, folder, shop):
    (folder / "value").write_text(PHRASE)
    upload = f"await packageApi.putPackage({{service_id: '{shop.id}', version_id: 2, _package: fastly.file('value')}})"
    async with open_tools(fastly, token, inputs={"directory": folder}) as remote:
        for code in ("await fastly.file('value').text()", set_item(shop), upload):
            assert "this server has none" in (await remote.execute(code))["error"]
        assert not (await remote.use("inspect", method="putPackage"))["ok"]
        assert not any("fastly.file" in tool.description for tool in remote.parts.toolbox.listed)
    assert writes(fastly) == []
