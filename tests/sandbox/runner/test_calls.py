import asyncio
import base64
import json

from fastlymcpd.sandbox.protocol import Failure, Reply
from tests.support.answers import NOT_FOUND, always, by_name
from tests.support.sandbox import SETUP, echo, run


async def test_every_way_to_call(sandbox):
    code = """
        await kvStoreItemApi.noSuchMethod();
        await new Fastly.ServiceApi().getService({ at: new Date(0), gone: undefined });
        const { getService } = serviceApi;
        await getService("positional");
        await fastly.request({ path: "/a" });
        return [await serviceApi.listWithHttpInfo(), (await fastly.requestWithHttpInfo({})).response.status];"""
    ran = await run(sandbox, code, by_name)
    assert ran.calls == [
        ("KvStoreItemApi", "noSuchMethod", None),
        ("ServiceApi", "getService", {"at": "1970-01-01T00:00:00.000Z"}),
        ("ServiceApi", "getService", "positional"),
        ("fastly", "request", {"path": "/a"}),
        ("ServiceApi", "listWithHttpInfo", None),
        ("fastly", "requestWithHttpInfo", {}),
    ]
    assert ran.value == [{"data": [1], "response": {"status": 200, "headers": {"age": "0"}}}, 200]


async def test_looking_at_a_class_makes_no_call(sandbox):
    ran = await run(sandbox, "const api = await serviceApi; return [JSON.stringify(api), `${api}`, api]")
    assert (ran.value, ran.calls) == (["{}", "[object Object]", {}], [])


async def test_bytes_cross_both_ways(sandbox):
    code = """const bytes = await kvStoreItemApi.bytes();
        await kvStoreItemApi.put({ whole: bytes.buffer, part: bytes.subarray(254), long: new Uint8Array(20000) });
        return [bytes instanceof Uint8Array, [...bytes]];"""
    ran = await run(sandbox, code, by_name)
    assert ran.value == [True, list(range(256))]
    sent = {name: base64.b64decode(value["$bytes"]) for name, value in ran.calls[1][2].items()}
    assert sent == {"whole": bytes(range(256)), "part": b"\xfe\xff", "long": bytes(20000)}


async def test_text_is_not_parsed(sandbox):
    assert (await run(sandbox, "return serviceApi.get()", always(Reply("text", '{"é'.encode())))).value == '{"é'


async def test_json_that_does_not_parse(sandbox):
    error = (await run(sandbox, "\nawait serviceApi.get()", always(Reply("json", b"<html>")))).error
    assert "ServiceApi.get claims to be JSON but does not parse" in error.message
    assert error.line.number == 2


REFUSED = {
    "'a', 1": "takes one options object, not 2 arguments",
    "{ id: Promise.resolve(1) }": '"id" is of type Promise',
    "{ ttl: Number('x') }": '"ttl" is NaN',
    "{ keys: new Set() }": '"keys" is of type Set',
    "{ params: new URLSearchParams('a=1') }": '"params" is of type URLSearchParams',
    "{ body: { headers: new Headers({ a: 1 }) } }": '"headers" is of type Headers',
    "{ pattern: /a/ }": '"pattern" is of type RegExp',
    "{ from: new Date('soon') }": '"from" is of type Date',
    "{ body: { value: new Uint8Array(1) } }": '"value" is of type Binary',
    "{ comment: new Error('x') }": '"comment" is of type Error',
    "{ a: [{ b: Object.assign(new TypeError('x'), { status: 1 }) }] }": '"b" is of type Error',
    "{ a: { b: new WeakMap() } }": '"b" is of type WeakMap',
    "{ a: [new WeakSet()] }": '"0" is of type WeakSet',
    "{ a: new WeakRef({}) }": '"a" is of type WeakRef',
    "{ a: new Intl.Collator() }": '"a" is of type Collator',
    "{ a: new (class Secret { #x = 1 })() }": '"a" is of type Secret',
    "{ a: Symbol() }": '"a" is of type symbol',
    "{ a: Object(Symbol()) }": '"a" is of type Symbol',
    "{ a: new Number(NaN) }": '"a" is NaN',
    "{ a: [1, undefined] }": '"1" is undefined, in an array',
    "{ a: Object.assign([], { b: 1 }) }": "an array with named properties",
    "{ a: { toJSON() {} } }": "toJSON returns nothing",
    "{ __proto__: { port: 1 }, name: 'a' }": "The argument is an object that inherits",
    "{ a: serviceApi }": '"a" is a built-in object',
    "{ a: Math }": '"a" is a built-in object',
    "() => {}": "The argument is of type function",
    f"{{ a: 'é'.repeat({SETUP.call_bytes // 2}) }}": f"over the limit of {SETUP.call_bytes}",
}


async def test_options_that_cannot_be_sent_reject_with_a_hint(sandbox):
    attempts = ", ".join(f"await serviceApi.get({arguments}).catch((e) => e)" for arguments in REFUSED)
    ran = await run(sandbox, f"return [{attempts}]")
    assert ran.calls == []
    for error, expected in zip(ran.value, REFUSED.values(), strict=True):
        assert expected in error["message"]
        assert error["hint"]


async def test_a_date_and_a_url_are_sent_as_their_text(sandbox):
    ran = await run(sandbox, "await serviceApi.get({ from: new Date(0), url: new URL('http://a.test'), none: null })")
    assert ran.calls[0][2] == {"from": "1970-01-01T00:00:00.000Z", "url": "http://a.test/", "none": None}


async def test_an_instance_with_fields_and_a_boxed_value_are_sent(sandbox):
    code = "await serviceApi.get({ a: new (class { b = 1; c() {} })(), d: new Number(2), e: {}, f: [null] })"
    assert (await run(sandbox, code)).calls[0][2] == {"a": {"b": 1}, "d": 2, "e": {}, "f": [None]}


async def test_bytes_may_come_from_the_options_own_to_json(sandbox):
    ran = await run(sandbox, "await serviceApi.get({ toJSON: () => ({ body: new Uint8Array([1]) }) })")
    assert ran.calls[0][2] == {"body": {"$bytes": "AQ=="}}


async def test_a_failed_call_is_an_error_with_details(sandbox):
    code = "try { await serviceApi.fail() } catch (e) { return [e instanceof Error, e, e.stack] }"
    stack = "Error: HTTP 404 Not Found\n    at user-code:1:24"
    assert (await run(sandbox, code, by_name)).value == [True, {"name": "Error", **NOT_FOUND}, stack]


async def test_an_uncaught_one_points_at_the_call(sandbox):
    error = (await run(sandbox, "const p =\n  serviceApi.fail();\nawait serviceApi.list();\nawait p", by_name)).error
    assert (error.cause, error.status, error.body) == ("thrown", 404, NOT_FOUND["body"])
    assert (error.rate_limit, error.hints) == ({"remaining": 9}, ["Check the id."])
    assert (error.line.number, error.line.column, error.line.source) == (2, 14, "  serviceApi.fail();")


async def test_a_long_body_is_cut_and_a_blank_one_left_out(sandbox):
    async def fail(_class, method, _options):
        return Failure({"message": "m", "body": {"long": "ab " * 1000, "blank": " "}[method], "hint": None})

    code = "return [await serviceApi.long().catch((e) => e), await serviceApi.blank().catch((e) => e)]"
    long, blank = (await run(sandbox, code, fail)).value
    assert long["body"] == ("ab " * 1000)[:2000] + "…"
    assert blank == {"name": "Error", "message": "m"}


async def pages(_class, _method, options):
    page = json.loads(options)["options"].get("page", 1)
    if page == 4:
        return Failure(NOT_FOUND)
    return Reply("json", json.dumps({"items": [[1, 2], [], [3]][page - 1], "next": {"page": page + 1}}).encode())


async def test_paginate_asks_for_pages_as_they_are_needed(sandbox):
    code = """const all = [];
        for await (const n of fastly.paginate(serviceApi.listServices)) if (all.push(n) === 3) return all;"""
    ran = await run(sandbox, code, pages)
    assert ran.value == [1, 2, 3]
    assert ran.calls == [
        ("fastly", "page", {"class": "ServiceApi", "method": "listServices", "options": options})
        for options in ({}, {"page": 2}, {"page": 3})
    ]


async def test_paginate_ends_at_the_last_page_or_a_failure(sandbox):
    code = "let n = 0;\nfor await (const _ of fastly.paginate(serviceApi.listServices, {})) n++;\nreturn n"
    assert (await run(sandbox, code, by_name)).value == 1
    error = (await run(sandbox, code, pages)).error
    assert (error.status, error.line.number) == (404, 2)


async def test_paginate_needs_an_api_method(sandbox):
    ran = await run(sandbox, "fastly.paginate(() => serviceApi.listServices())")
    assert "must be an API method" in ran.error.message
    assert "fastly.paginate(serviceApi.listServices, {})" in ran.hint


async def test_answers_out_of_order_find_their_calls(sandbox):
    count = 300
    turns = [asyncio.Event() for _ in range(count + 1)]

    async def last_first(api_class, method, options):
        n = json.loads(options)["n"]
        if n < count - 1:
            await turns[n + 1].wait()
        turns[n].set()
        return await echo(api_class, method, options)

    code = f"""const pad = "x".repeat(5000);
        const calls = Array.from({{ length: {count} }}, (_, n) => serviceApi.get({{ n, pad }}));
        return (await Promise.all(calls)).map((reply) => reply.options.n);"""
    assert (await run(sandbox, code, last_first)).value == list(range(count))


async def test_timers_run_while_a_call_is_out(sandbox):
    released = asyncio.Event()

    async def hold(api_class, method, options):
        released.set() if method == "release" else await released.wait()
        return await echo(api_class, method, options)

    code = "setTimeout(() => serviceApi.release(), 5); return (await serviceApi.held()).method"
    assert (await run(sandbox, code, hold)).value == "held"
