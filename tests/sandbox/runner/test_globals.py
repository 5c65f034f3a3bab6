import asyncio
import json
import re

import pytest

from fastlymcpd.sandbox import protocol
from tests.support.sandbox import SETUP, run


async def test_web_globals_answer_as_nodes_own_do(sandbox, snippets):
    plain = await asyncio.create_subprocess_exec(sandbox.node.path, snippets["web"], stdout=asyncio.subprocess.PIPE)
    expected = json.loads((await plain.communicate())[0])
    assert expected["urlBase"] == "https://example.com/a/c?d"
    assert (await run(sandbox, snippets["web"].read_text())).value == expected


CONSOLE = {
    "'a', 1, null, undefined, -0, 2n, Symbol('s')": "a 1 null undefined -0 2n Symbol(s)",
    "{ a: [1, { b: 'c' }], 'd-e': {}, f() {} }": "{ a: [ 1, { b: 'c' } ], 'd-e': {}, f: [Function: f] }",
    "'%s has %d, %i or %f%% %o %j%c', 'x', '2', 2.5, '1.5', [1], { a: 1 }, 'red', 'more'": (
        'x has 2, 2 or 1.5% [ 1 ] {"a":1} more'
    ),
    "'100% %s %s', 'sure'": "100% sure %s",
    "new (class Point { x = 1 })(), new URL('https://a.example')": "Point { x: 1 } URL 'https://a.example/'",
    "Object.assign(new TypeError('t'), { status: 4 })": "TypeError: t { status: 4 }",
    "new Uint8Array([1, 2]), new ArrayBuffer(3), /a/g": "Uint8Array(2) [ 1, 2 ] [ArrayBuffer: 3 bytes] /a/g",
    "((a) => (a.self = a))({})": "{ self: [Circular] }",
    "{ get a() { throw 1 } }, new Proxy({}, { ownKeys() { throw 1 } })": "{ a: '[getter threw]' } [unreadable]",
    "[[[[[[[[1]]]]]]]]": "[ [ [ [ [ [ [ [Array] ] ] ] ] ] ] ]",
    "new Array(1e9)": "[ " + "undefined, " * 100 + "... 999999900 more ]",
    "'\\ud800'": "\ufffd",
    "": "",
}


async def test_console_shows_values(sandbox):
    ran = await run(sandbox, "\n".join(f"console.log({arguments});" for arguments in CONSOLE))
    assert ran.lines == list(CONSOLE.values())


async def test_console_levels_table_and_dir(sandbox):
    code = """for (const level of ["log", "info", "warn", "error", "debug"]) console[level](level);
        console.dir("a");
        console.table([{ id: "a", n: 1 }, { id: "b", on: true }]);
        console.table({ k: { a: 1, b: 2 } }, ["b"]);
        console.time("t"); console.assert(true); console.assert(false, "why"); console.timeEnd("t");"""
    ran = await run(sandbox, code)
    assert [line.level for line in ran.console.lines[:5]] == ran.lines[:5] == ["log", "info", "warn", "error", "debug"]
    assert ran.lines[5:8] == ["'a'", "(index) | id | n | on\n0 | a | 1 | \n1 | b |  | true", "(index) | b\nk | 2"]
    assert re.fullmatch(r"Assertion failed: why, t: \d+ms", ", ".join(ran.lines[8:]))


async def test_console_output_survives_an_endless_loop(sandbox):
    child = await sandbox.pool.take()
    try:
        child.write(protocol.run_frame("console.log('before'); for (;;);"))
        head, _ = await asyncio.wait_for(protocol.read_frame(child.stdout, SETUP), 30)
    finally:
        child.close()
    assert head.text == "before"


@pytest.mark.parametrize("value", ["'word '.repeat(1e6)", "Array(50).fill(Array(50).fill(Array(50).fill('word')))"])
async def test_a_console_line_is_bounded(sandbox, value):
    [line] = (await run(sandbox, f"console.log({value})")).lines
    assert 8000 < len(line) <= 8192
    assert line.endswith("…")
