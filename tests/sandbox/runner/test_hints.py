import pytest

from tests.support.answers import by_name
from tests.support.sandbox import run

MISTAKES = {
    "const all = await serviceApi.list()": "returned nothing",
    "const all = await serviceApi.list();\nreturn all.total;": "after `return` is undefined",
    "const { services } = await serviceApi.list(); return services.length": "`responseFields`",
    "return (await serviceApi.envelope()).find((s) => s.id)": "use `.data`",
    "for (const s of await serviceApi.envelope());": "use `.data`",
    "return (await serviceApi.envelope()).length": "use `.data`",
    "try { await serviceApi.fail() } catch (e) { return e.response.status }": "no `response`",
    "await fetch('https://api.fastly.com/service')": "fastly.request(",
    "return await search('purge')": "as tools",
    "return btoa('\u20ac')": "TextEncoder",
    "delete Object.groupBy; return Object.groupBy([], String)": "`for` loop",
    "function first() {}\nfunction second() {}": "`return await main()`",
    "async function () { return 1; }\nreturn 2": "Give the function a name",
    "return async () => 1": "without calling it",
    "const Fastly = require('fastly')": "no modules",
    "import Fastly from 'fastly'": "no modules",
    "export * from 'fastly'": "no modules",
    "await fetch('/service')": "fastly.request(",
    "return process.env.FASTLY_API_TOKEN": "authenticated for you",
    "Fastly.ApiClient.instance.authenticate('t')": "authenticated for you",
    "return Buffer.from('a')": "btoa",
    "servicesApi.list()": "`serviceApi`",
    "KVStoreItemAPI.list()": "`kvStoreItemApi`",
    "new Fastly.VersionsApi()": "`versionApi`",
    "new purgeApi()": "`purgeApi`",
    "fastly.serviceApi.list()": "`serviceApi`",
    "fastly.listServices()": "`fastly` has only request",
    "return fastly.file('a.json').json()": "JSON.parse",
    "for (const row of fastly.file('a.csv').csv('to'));": "put `await` before it",
    "const same = await fastly.secretEquals('a', 'b'), n = (await serviceApi.list()).a.b": "`responseFields`",
    "(async () => { await new Promise((r) => setTimeout(r, 1e6)) })(); return 1": "`await main()`",
    "somethingElseEntirelyApi.list()": "`search`",
    "return (await serviceApi.list()).data": "Leave out `.data`",
    "const { data } = await serviceApi.list();\nreturn data.length": "Leave out `.data`",
    "return { services: serviceApi.list() }": "Put `await` before the call",
    "const all = serviceApi.list(); return all.map((s) => s.id)": "put `await` before it",
    "return fastly.paginate(serviceApi.list)": "for await",
    "return (await fastly.paginate(serviceApi.list)).map((s) => s.id)": "for await",
    "return [1].map((n) => await serviceApi.list())": "must be `async`",
    "return (await serviceApi.list()).json()": "Leave out `.json()`",
    "Here it is:\n```js\nreturn 1\n```": "only the code",
}


@pytest.mark.parametrize("code", MISTAKES)
async def test_a_mistake_gets_one_hint_that_names_the_fix(sandbox, code):
    [hint] = (await run(sandbox, code, by_name)).ending.head.hints
    assert MISTAKES[code] in hint


async def test_data_is_not_blamed_where_the_reply_has_it(sandbox):
    code = "const r = await serviceApi.listWithHttpInfo(); return r.data.missing.deeper"
    [hint] = (await run(sandbox, code, by_name)).ending.head.hints
    assert "`responseFields`" in hint
    assert "`.data`" not in hint


@pytest.mark.parametrize(
    "code",
    [
        "return null",
        "return total",
        "const r = {}; return r.data.missing",
        "clearTimeout(setTimeout(() => {}, 1e6)); return 1",
    ],
)
async def test_no_hint_where_none_applies(sandbox, code):
    assert (await run(sandbox, code, by_name)).hint == ""
