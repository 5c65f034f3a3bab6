"""Code that is not a function's body ending in `return`: scripts, modules and lone functions."""

import json

import pytest

from tests.support.answers import by_name
from tests.support.sandbox import run

BODY = "{ return (await serviceApi.list())[0].id; }"
MAIN = f"async function main() {BODY}"

RUN_ONCE = [
    f"async () => {BODY}",
    f"(async () => {BODY});",
    f"async function () {BODY}",
    f"// List them.\r\n{MAIN}\r\n",
    f"\ufeffconst limit = 1\nconst listIds = async () => {BODY}",
    f"async function list() {BODY}\nconst main = () => list()\nfunction unused() {{ serviceApi.write() }}",
    f"```js\nexport default async () => {BODY}\n```",
    f"export default {MAIN}",
    f"export {MAIN}\nexport const limit = 1;",
    f"async function go(options = {{}}) {BODY}\nexport {{ go as default }};",
    f"module.exports = async function () {BODY};",
    f"{MAIN}\nmain",
    f"#!/usr/bin/env node\n{MAIN}\nmain()",
    f"{MAIN}\nmain().catch(console.error); // done",
    f"void main();\n{MAIN}",
    f"export default {MAIN}\nawait main()",
    f"{MAIN}\nmain();\nmodule.exports = main;",
    f"{MAIN}\nmain()\nmodule.exports = {{ main }}",
    f"{MAIN}\nconst helper = () => 1;\nmodule.exports = {{ main, helper }};",
    f"import type {{ Service }} from 'fastly'\n{MAIN}",
    f"(async () => {BODY})()",
    f"let unset\n(async () => {BODY})()",
    "const [{ id }] = await serviceApi.list()\nid",
    "const all = await serviceApi.list()\nif (!all) return 0\nall\n  .map((s) => { return s.id })\n  .join()",
    "const all = await serviceApi.list(); // then return it\n`${/['}]/.test('}') && all[0].id}`",
    "if (await serviceApi.list()) return 'a';\nserviceApi.write()",
]


@pytest.mark.parametrize("code", RUN_ONCE)
async def test_each_shape_runs_once_and_gives_its_value(sandbox, code):
    ran = await run(sandbox, code, by_name)
    assert (ran.value, [method for _, method, _ in ran.calls], ran.hint) == ("a", ["list"], "")


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("const a = 1, b = 2;\n{ a, total: a + b }", {"a": 1, "total": 3}),
        ("export default { a: 1 }", {"a": 1}),
        ("const a = 1;\nmodule.exports = { a }", {"a": 1}),
        ("[1, 2].map(async (n) => { await new Promise((r) => setTimeout(r, 1)); return n; })", [1, 2]),
        ("const config = { main: 1 }, n = config.main;\nfunction main() { return n; }", 1),
    ],
)
async def test_other_last_values(sandbox, code, value):
    assert (await run(sandbox, code)).value == value


@pytest.mark.parametrize(
    ("code", "calls"),
    [
        (f"{MAIN}\nconst id = await main();", 1),
        (f"{MAIN}\nconst start = () => [...[main]].map((f) => f());\nconst text = `${{await start()[0]}}`;", 1),
        (f"export default {MAIN}\ntry {{ await main() }} catch {{}}", 1),
        (f"const all = await serviceApi.list();\nasync function rollBack() {BODY}", 1),
        (f"async function purge() {BODY}\nasync function activate() {BODY}", 0),
        (f"async function purge(id) {BODY}", 0),
        (f"{MAIN}\nconst id = await main();\nmodule.exports = {{ main }};", 1),
        (f"{MAIN}\nreturn;", 0),
        ("if (false)\n  serviceApi.list()", 0),
        ("for (const n of [1, 2])\n  await serviceApi.list()", 2),
        ("if (true) {} else\n  serviceApi.list()", 0),
    ],
)
async def test_nothing_runs_twice_or_unasked(sandbox, code, calls):
    ran = await run(sandbox, code, by_name)
    assert (ran.value, len(ran.calls)) == (None, calls)


@pytest.mark.parametrize(
    "code",
    [
        f"async function main(dryRun) {BODY}",
        f"export default async function (inputs) {BODY}",
        f"async ({{ serviceApi }}) => {BODY}",
        f"export default {{ async fetch() {BODY} }}",
        f"{MAIN}\nconsole.log('starting');",
        f"{MAIN}\nif (typeof require !== 'undefined') main();",
    ],
)
async def test_code_that_is_not_run_gets_a_hint_to_call_it(sandbox, code):
    ran = await run(sandbox, code, by_name)
    assert ran.calls == []
    assert "End the code with the call that you mean" in ran.hint


async def test_a_trailing_promise_is_awaited_past_its_timers(sandbox):
    code = """(async () => {
      await versionApi.activate();
      await new Promise((resolve) => setTimeout(resolve, 100));
      await purgeApi.purge();
    })()"""
    ran = await run(sandbox, code)
    assert [method for _, method, _ in ran.calls] == ["activate", "purge"]
    assert ran.hint.startswith("The snippet ran, and returned nothing.")
    assert "Do not repeat a write" in ran.hint


@pytest.mark.parametrize(
    ("code", "at", "cause"),
    [
        ("const a = null; [a.b]", "b]", "thrown"),
        ("export default async () => { await serviceApi.fail() }", "fail", "thrown"),
        ("async function () { let a b }", "b }", "syntax"),
    ],
)
async def test_a_failure_has_its_place_in_the_code_as_it_was_sent(sandbox, code, at, cause):
    error = (await run(sandbox, f"\n{code}", by_name)).error
    assert (error.cause, error.line.number, error.line.source) == (cause, 2, code)
    assert error.line.column == code.index(at) + 1


async def test_import_is_refused_in_a_rewritten_snippet(sandbox):
    error = (await run(sandbox, "export default async function () { await import('node:fs') }")).error
    assert (error.cause, error.message) == ("syntax", "import is not available")


@pytest.mark.slow
async def test_a_snippet_as_large_as_a_request_may_be(sandbox):
    rows = json.dumps([{"k": n % 10, "v": [1]} for n in range(250_000)], separators=(",", ":"))
    assert len(rows) > 4_000_000
    assert (await run(sandbox, f"const rows = {rows};\nfunction main() {{ return rows.length }}")).value == 250_000


async def test_statements_that_are_nested_too_deeply_are_a_syntax_error(sandbox):
    assert (await run(sandbox, "if (1) " * 50_000 + "1")).error.cause == "syntax"
