"""No object of Node's realm reaches a snippet. Each guard is also taken out of a copy, to show what it stops."""

import shutil

import pytest
import pytest_asyncio

from fastlymcpd.sandbox import node as node_module
from tests.support.answers import by_name
from tests.support.sandbox import open_sandbox, run

RUNNER = node_module.RUNNER.parent
LAST_LINE_OF_SETUP = 'this.inside.defineApi(classes.join(" "));'


@pytest_asyncio.fixture(scope="module")
async def run_altered(node, tmp_path_factory):
    """Runs a snippet on a copy of the runner in which pieces of text are replaced."""
    copy = tmp_path_factory.mktemp("altered") / "runner"
    shutil.copytree(RUNNER, copy)

    async def run_on_copy(code, edits):
        shutil.copytree(RUNNER, copy, dirs_exist_ok=True)
        for old, new in edits.items():
            [file] = [file for file in copy.rglob("*.js") if old in file.read_text()]
            file.write_text(file.read_text().replace(old, new))
        return await run(sandbox, code, by_name)

    sandbox = open_sandbox(node)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node_module, "RUNNER", copy / "main.js")
        await sandbox.__aenter__()
    yield run_on_copy
    await sandbox.__aexit__()


async def test_nothing_reachable_is_foreign(sandbox, snippets):
    report = (await run(sandbox, snippets["walk"].read_text(), by_name)).value
    assert report["foreign"] == []
    assert report["objects"] > 5000
    assert report["calls"] > 5000


async def test_the_walk_finds_planted_leaks(run_altered, snippets):
    plant = """vm.runInContext(`(leak) => { globalThis.planted = {
        held: { deep: leak() },
        get getter() { return leak(); },
        returns: () => leak(),
        throws() { throw leak(); },
        async resolves() { return leak(); },
        callsBack(callback) { if (callback?.call) setTimeout(() => callback.call(leak())); },
        Class: class { method() { return leak(); } },
    } }`, this.context)(() => ({}));"""
    ran = await run_altered(snippets["walk"].read_text(), {LAST_LINE_OF_SETUP: LAST_LINE_OF_SETUP + plant})
    assert {path.replace("globalThis.planted.", "") for path in ran.value["foreign"]} >= {
        "held.deep",
        "getter",
        "returns()",
        "throws() throws",
        "await resolves()",
        "callsBack calls back",
        "new Class().method()",
    }


async def test_a_stack_overflow_inside_node_leads_nowhere(sandbox, snippets):
    report = (await run(sandbox, snippets["overflow"].read_text())).value
    assert report["leaks"] == []
    assert report["caught"] > 100


@pytest.mark.parametrize(
    ("guards", "leaks"),
    [
        ({"isolateRangeErrors();": ""}, {"stack"}),
        ({"isolateRangeErrors();": "", "callOutside(serve, args)": "serve(...args)"}, {"stack", "console"}),
    ],
)
async def test_it_would_without_the_guards(run_altered, snippets, guards, leaks):
    report = (await run_altered(snippets["overflow"].read_text(), guards)).value
    assert {"stack", "console"}.intersection(report["leaks"]) == leaks


REJECTED_PROMISE = """
    let reject, got;
    const promise = new Promise((_, rejectIt) => { reject = rejectIt; });
    const trap = %s;
    Object.setPrototypeOf(promise, new Proxy(Promise.prototype, { get: trap }));
    reject(1);
    Object.setPrototypeOf(promise, Promise.prototype).catch(() => {});
    return got instanceof Object;"""
HANDLER = "{ apply(target, self, args) { got ??= args; } }"

# Each snippet returns whether the object that it got hold of is its own.
WAYS_OUT = {
    "a stack that cannot be formatted": (
        "const e = new Error(); e.name = Symbol(); try { e.stack } catch (got) { return got instanceof Object }",
        ['installStackFormatter(require("./intrinsics.js").includes);', "isolateRangeErrors();"],
    ),
    "a proxy that Node calls": (REJECTED_PROMISE % f"new Proxy(() => {{}}, {HANDLER})", ["guardProxies();"]),
    "a revocable one": (REJECTED_PROMISE % f"Proxy.revocable(() => {{}}, {HANDLER}).proxy", ["guardProxies();"]),
}


@pytest.mark.parametrize("way", WAYS_OUT)
async def test_a_way_out_is_closed(sandbox, run_altered, way):
    code, guards = WAYS_OUT[way]
    assert (await run(sandbox, code)).value is True
    assert (await run_altered(code, dict.fromkeys(guards, ""))).value is False


async def test_import_never_runs(sandbox, run_altered):
    code = (
        "await serviceApi.list();\ntry { await import /**/ ('node:fs') } catch (got) { return got instanceof Object }"
    )
    ran = await run(sandbox, code)
    assert (ran.error.cause, ran.error.message, ran.error.line.number) == ("syntax", "import is not available", 2)
    assert ran.calls == []
    assert (await run_altered(code, {'source.includes("import")': "false"})).value is False


async def test_the_word_import_is_fine_elsewhere(sandbox):
    code = r"""// import("a")
        const important = { import: (x) => x };
        return [important.import("import('b')"), /\import/.source, String.raw`import(${1})`];"""
    assert (await run(sandbox, code)).value == ["import('b')", r"\import", "import(1)"]


async def test_call_sites_and_callers_are_out_of_reach(sandbox):
    code = """
        const got = [];
        const hook = (error, sites) => got.push(sites);
        Error.prepareStackTrace = hook;
        Reflect.defineProperty(Error, "prepareStackTrace", { value: hook });
        globalThis.Error = { prepareStackTrace: hook };
        Object.prototype[Symbol.toPrimitive] = function () { got.push(this); return ""; };
        const stack = new TypeError("t").stack;
        const fromTimer = await new Promise((resolve) => setTimeout(function f() { resolve(f.caller); }));
        return [got.length, stack, fromTimer, this === globalThis];"""
    assert (await run(sandbox, code)).value == [0, "TypeError: t\n    at user-code:8:23", None, True]


async def test_no_code_from_strings_and_none_of_nodes_globals(sandbox):
    code = """
        const makers = [eval, Function, (async () => {}).constructor, this.constructor.constructor];
        const refusals = makers.map((make) => { try { make("1"); } catch (error) { return error.name; } });
        const names = ["process", "require", "module", "Buffer", "WebAssembly", "host"];
        return [refusals, names.filter((name) => name in this)];"""
    assert (await run(sandbox, code)).value == [["EvalError"] * 4, []]


async def test_proxies_still_work(sandbox):
    code = """
        const double = new Proxy(function (x) { this.x = x; }, { apply: (f, self, [x]) => 2 * x });
        const { proxy, revoke } = Proxy.revocable(() => 1, {});
        const before = proxy();
        revoke();
        const five = new Proxy({}, { get: () => 5 }).a;
        try { proxy(); } catch (e) { return [double(2), new double(3).x, five, before, e.name]; }"""
    assert (await run(sandbox, code)).value == [4, 3, 5, 1, "TypeError"]


async def test_a_snippet_may_use_the_names_of_globals(sandbox):
    code = """const URL = 1, fastly = 2, console = 3, Error = 4, JSON = 5; let serviceApi = 6; crypto = 7;
        return [URL, fastly, console, Error, JSON, serviceApi, crypto, (await versionApi.get()).class];"""
    assert (await run(sandbox, code)).value == [1, 2, 3, 4, 5, 6, 7, "VersionApi"]


async def test_replaced_built_ins_break_neither_calls_nor_results(sandbox, snippets):
    before = "const kept = [new Map([[1, new Set([2])]]), new Date(0)];\n" + snippets["vandal"].read_text()
    ran = await run(sandbox, before + "console.log('%s', 'a', kept); return [kept, await serviceApi.list()];", by_name)
    assert ran.lines == ["a [ Map(1) { 1 => Set(1) { 2 } }, 1970-01-01T00:00:00.000Z ]"]
    assert ran.value == [
        [{"_type": "Map", "entries": [[1, {"_type": "Set", "values": [2]}]]}, "1970-01-01T00:00:00.000Z"],
        [{"id": "a"}],
    ]
    error = (await run(sandbox, before + "await serviceApi.fail({ a: 1 });", by_name)).error
    assert (error.message, error.status) == ("HTTP 404 Not Found", 404)
    assert error.line.source == "await serviceApi.fail({ a: 1 });"
