"""When a snippet is over, and how its failure is told."""

import asyncio

import pytest

from fastlymcpd.sandbox import protocol
from tests.support.answers import by_name
from tests.support.sandbox import SETUP, run

THROWN = {
    "'text'": "text",
    "null": "The snippet threw null",
    "new Error('outer', { cause: new Error('inner') })": "outer: inner",
    "new Error('outer: inner', { cause: new Error('inner') })": "outer: inner",
    "{ response: { status: 503, statusText: 'Busy' } }": "HTTP 503 Busy",
    "new (class Oops {})()": "Oops (no message)",
    "{ code: 7n }": '{"code":"7n"}',
    "{}": "The snippet threw an empty object",
    "new Proxy({}, { get() { throw 1 }, ownKeys() { throw 1 } })": "The snippet threw a value that cannot be read",
    "'a\\udc00'": "a\ufffd",
}


@pytest.mark.parametrize("value", THROWN)
async def test_anything_can_be_thrown(sandbox, value):
    error = (await run(sandbox, f"throw {value}")).error
    assert (error.cause, error.message) == ("thrown", THROWN[value])


async def test_details_are_copied_from_any_object(sandbox):
    ran = await run(sandbox, "throw { statusCode: 418, statusText: 'Tea', body: { a: 1 }, hint: 'h', rateLimit: 'x' }")
    assert ran.error.model_dump(exclude_none=True, exclude={"kind", "cause"}) == {
        "message": "HTTP 418 Tea",
        "status": 418,
        "status_text": "Tea",
        "body": '{"a":1}',
        "hints": ["h"],
    }


async def test_the_stack_holds_only_the_snippets_frames(sandbox):
    error = (await run(sandbox, "function parse(u) {\r\n  return new URL(u);\r\n}\r\n['x'].map(parse)")).error
    assert error.stack == "TypeError: Invalid URL\n    at parse (user-code:2:10)\n    at user-code:4:7"
    assert (error.line.number, error.line.column, error.line.source) == (2, 10, "  return new URL(u);")


async def test_endless_recursion_is_an_ordinary_error(sandbox):
    error = (await run(sandbox, "const f = () => f();\nf()")).error
    assert (error.message, error.line.number) == ("Maximum call stack size exceeded", 1)


@pytest.mark.parametrize(
    ("code", "message", "number", "column"),
    [
        ("const a = 1;\nconst é = ;", "Unexpected token ';'", 2, 11),
        ("if (true) {\n  return 1;\n", "Unexpected end of input", 2, 12),
        ("return `a", "Unexpected end of input", 1, 10),
        ("\n```js\nlet a b\n```", "Unexpected identifier", 3, 7),
    ],
)
async def test_a_syntax_error_has_its_place(sandbox, code, message, number, column):
    error = (await run(sandbox, code)).error
    assert error.cause == "syntax"
    assert error.message.startswith(message)
    assert (error.line.number, error.line.column, error.line.source) == (number, column, code.split("\n")[number - 1])
    assert error.stack.endswith(f"at user-code:{number}:{column}")


@pytest.mark.parametrize("code", ["```javascript\r\nreturn '```'\r\n```\n", "```return '```'```", "return '```' // c"])
async def test_a_fence_is_accepted(sandbox, code):
    assert (await run(sandbox, code)).value == "```"


async def test_a_promise_that_cannot_settle_ends_at_once(sandbox):
    code = "await serviceApi.get(); await new Promise((r) => setTimeout(r, 1)); await new Promise(() => {})"
    assert (await run(sandbox, code)).error.cause == "stalled"


async def test_a_failed_allocation(sandbox):
    assert (await run(sandbox, "new ArrayBuffer(2 ** 31)")).error.cause == "allocation"
    assert (await run(sandbox, "try { new ArrayBuffer(2 ** 31) } catch (e) { return e.name }")).value == "RangeError"


async def test_calls_that_were_not_awaited_finish_before_the_result_is_read(sandbox):
    code = """const done = [];
        [1, 2].forEach(async (n) => { await serviceApi.first(); await serviceApi.second(); done.push(n); });
        return done;"""
    assert (await run(sandbox, code)).value == [1, 2]


async def test_they_finish_after_a_throw_too(sandbox):
    ran = await run(sandbox, "serviceApi.first().then(() => serviceApi.second()); throw new Error('early')")
    assert (ran.error.message, [method for _, method, _ in ran.calls]) == ("early", ["first", "second"])


async def test_a_getter_in_the_result_cannot_start_a_call(sandbox):
    ran = await run(sandbox, "return { get late() { serviceApi.write(); return 1; } }")
    assert (ran.value, ran.calls) == ({"late": 1}, [])


async def test_timers_alone_are_not_waited_for(sandbox):
    ran = await run(sandbox, "setTimeout(() => serviceApi.write(), 1e6); AbortSignal.timeout(1e6); return 1")
    assert (ran.value, ran.calls) == (1, [])
    assert "1 timer was still pending" in ran.hint


async def test_clearing_timers_leaves_a_signals_timeout_alone(sandbox):
    code = """const signal = AbortSignal.timeout(1);
        for (let id = 0; id < 10; id++) clearTimeout(id);
        return new Promise((resolve) => signal.addEventListener("abort", () => resolve(signal.reason.name)));"""
    assert (await run(sandbox, code)).value == "TimeoutError"


@pytest.mark.parametrize("ending", ["return 1", "await new Promise(() => {})"])
async def test_a_rejection_that_nothing_handles(sandbox, ending):
    ran = await run(sandbox, f"[1].forEach(async () => {{\n  await serviceApi.fail();\n}});\n{ending}", by_name)
    assert (ran.error.cause, ran.error.status, ran.error.line.number) == ("unhandled_rejection", 404, 2)
    assert "Promise.all" in ran.hint


async def test_a_rejection_may_get_its_handler_later(sandbox):
    code = """const early = serviceApi.fail();
        await serviceApi.list(); await serviceApi.list();
        try { await early; } catch (e) { return e.status; }"""
    assert (await run(sandbox, code, by_name)).value == 404


@pytest.mark.parametrize("schedule", ["setTimeout", "queueMicrotask"])
async def test_a_throw_in_a_callback_fails_the_snippet(sandbox, schedule):
    code = f"{schedule}(() => {{ throw new Error('late') }}); await new Promise((r) => setTimeout(r, 1e6))"
    error = (await run(sandbox, code)).error
    assert (error.cause, error.message, error.line.number) == ("thrown", "late", 1)


async def test_the_child_exits_after_its_last_frame(sandbox):
    child = await sandbox.pool.take()
    try:
        child.write(protocol.run_frame("return 1"))
        assert (await asyncio.wait_for(child.wait(), 30)).code == 0
    finally:
        child.close()


@pytest.mark.parametrize(
    "code", ["await serviceApi.get()", "console.log(); setInterval(() => {}, 5); await { then() {} }"]
)
async def test_the_child_exits_when_its_input_ends(sandbox, code):
    child = await sandbox.pool.take()
    try:
        child.write(protocol.run_frame(code))
        await protocol.read_frame(child.stdout, SETUP)
        child._writer.close()
        assert (await asyncio.wait_for(child.wait(), 30)).code == 0
    finally:
        child.close()
