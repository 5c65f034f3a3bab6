"""The serializer, and the preview of a result that is too large."""

import json
import re

import pytest

from tests.support.sandbox import SETUP, run

VALUES = {
    "[undefined, , { a: undefined }]": [None, None, {}],
    "[NaN, Infinity, -Infinity, -0, 1e21]": ["NaN", "Infinity", "-Infinity", 0, 1e21],
    "[12n, () => {}, Symbol('s')]": ["12n", "[function]", "Symbol(s)"],
    "[new Date(0), new Date(NaN), /a/gi]": ["1970-01-01T00:00:00.000Z", "Invalid Date", "/a/gi"],
    "new Map([[{}, new Set([1])]])": {"_type": "Map", "entries": [[{}, {"_type": "Set", "values": [1]}]]},
    "Object.assign(new TypeError('t'), { code: 1 })": {"name": "TypeError", "message": "t", "code": 1},
    "[new Uint16Array(2), new ArrayBuffer(1), new DataView(new ArrayBuffer(2))]": [
        "[Uint16Array: 4 bytes]",
        "[ArrayBuffer: 1 bytes]",
        "[DataView: 2 bytes]",
    ],
    "((a, b) => Object.assign(a, { a, b, again: b }))({}, [1])": {"a": "[circular]", "b": [1], "again": [1]},
    "{ get a() { throw 1 } }": {"a": "[getter threw]"},
    "JSON.parse('{\"__proto__\": 1}')": {"__proto__": 1},
    "new (class { a = 1; toJSON() { return 2 } })()": {"a": 1},
    "[new URL('https://a.example'), new URLSearchParams({ a: 1 }), new Headers({ A: 1 })]": [
        "https://a.example/",
        "a=1",
        {"a": "1"},
    ],
    r"{ '\ud800': '\udc00 \\ud800 😀' }": {"\ufffd": "\ufffd \\ud800 😀"},
}


async def test_values_become_json(sandbox):
    ran = await run(sandbox, f"return [{', '.join(VALUES)}]")
    assert ran.value == list(VALUES.values())
    assert (ran.ending.head.size, ran.ending.head.truncated) == (len(ran.ending.json), False)


async def test_a_throwing_proxy_spoils_the_whole_result(sandbox):
    ran = await run(sandbox, "return [1, new Proxy({}, { ownKeys() { throw new Error('no') } })]")
    assert ran.value == "[unserializable: no]"


@pytest.mark.parametrize(("depth", "innermost"), [(12, "1"), (13, '"[truncated: max depth]"')])
async def test_the_depth_limit(sandbox, depth, innermost):
    ran = await run(sandbox, f"return {'[' * depth}1{']' * depth}")
    assert ran.ending.json.decode() == "[" * depth + innermost + "]" * depth
    assert ran.ending.head.truncated == ("12 levels" in ran.hint) == (depth == 13)


@pytest.mark.parametrize(
    ("size", "has_body", "has_preview"),
    [
        (SETUP.results.preview_over_bytes, True, False),
        (SETUP.results.result_bytes, True, True),
        (SETUP.results.result_bytes + 1, False, True),
    ],
)
async def test_what_is_sent_at_each_size(sandbox, size, has_body, has_preview):
    ending = (await run(sandbox, f"return 'é' + ' '.repeat({size - 4})")).ending
    assert (ending.head.size, bool(ending.json), ending.head.preview is not None) == (size, has_body, has_preview)


async def preview_of(sandbox, value, room=SETUP.results.preview_bytes):
    preview = (await run(sandbox, f"return {value}")).ending.head.preview
    assert len(json.dumps(preview, ensure_ascii=False, separators=(",", ":")).encode()) <= room
    return preview


def services(count, versions):
    version = "(_, n) => ({ number: n + 1, active: false, locked: true, comment: 'a change', at: new Date(0) })"
    return f"""Array.from({{ length: {count} }}, (_, i) =>
        ({{ comment: '', versions: Array.from({{ length: {versions} }}, {version}), id: 'id' + i, name: 'shop' }}))"""


async def test_whole_first_records_where_they_fit(sandbox):
    preview = await preview_of(sandbox, services(5000, 2))
    assert (preview["_type"], preview["_total"], preview["_showing"]) == ("array", 5000, 10)
    assert preview["items"] == (await run(sandbox, f"return {services(10, 2)}")).value


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_large_first_record_is_whole_if_it_can_be(sandbox, wrapped):
    value = f"{{ data: {services(100, 400)}, meta: {{}} }}" if wrapped else services(100, 400)
    preview = await preview_of(sandbox, value, SETUP.results.max_preview_bytes)
    listing = preview["preview"]["data"] if wrapped else preview
    assert (listing["_total"], listing["items"]) == (100, (await run(sandbox, f"return {services(1, 400)}")).value)


async def test_larger_records_keep_their_scalars_and_the_start_of_their_lists(sandbox):
    preview = await preview_of(sandbox, services(100, 800))
    assert (preview["_total"], preview["_fields"]) == (100, ["comment", "versions", "id", "name"])
    assert [item["id"] for item in preview["items"]] == ["id0", "id1", "id2"]
    versions = preview["items"][0]["versions"]
    assert (versions["_total"], [version["number"] for version in versions["items"]]) == (800, list(range(1, 11)))


async def test_a_list_inside_an_object_is_opened_and_the_advice_works(sandbox):
    value = f"{{ data: {services(100, 400)}, meta: {{ total: 100 }} }}"
    preview = await preview_of(sandbox, value, SETUP.results.max_preview_bytes)
    assert preview["preview"]["meta"] == {"total": 100}
    assert preview["preview"]["data"]["items"][0]["id"] == "id0"
    narrower = re.findall("`(.*?)`", preview["_hint"])[0]
    narrowed = (await run(sandbox, f"const result = {value}; return {narrower}")).value
    assert narrowed[99] == {"id": "id99", "name": "shop", "comment": "", "versions": 400}


async def test_a_huge_string(sandbox):
    preview = await preview_of(sandbox, r"'😀\0 '.repeat(1e6)")
    assert (preview["_type"], preview["_length"]) == ("string", 4_000_000)
    assert re.fullmatch("(😀\0 ){1000,}(😀\0?)? \\[4000000 chars, truncated]", preview["head"])


async def test_a_huge_flat_object(sandbox):
    preview = await preview_of(sandbox, "Object.fromEntries(Array.from({ length: 1e5 }, (_, i) => ['k' + i, i]))")
    assert (preview["_totalKeys"], preview["_showing"]) == (100_000, 30)
    assert preview["preview"] == {f"k{i}": i for i in range(30)}


async def test_huge_keys_stay_apart(sandbox):
    preview = await preview_of(sandbox, "Object.fromEntries([1, 2, 3].map((n) => ['k'.repeat(1e5) + n, n]))")
    assert list(preview["preview"].values()) == [1, 2, 3]
    assert all(key.startswith("k" * 190) for key in preview["preview"])
