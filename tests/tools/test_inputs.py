"""The `inputs` argument."""

import json
import os
from pathlib import Path

import pytest

from fastlymcpd.changes.view import review_view
from fastlymcpd.tools.inputs import MAX_BYTES, BadInputs, inputs_json, unread_safety_switch
from tests.support.fastly import random_text
from tests.support.plans import apply, plan, writes

VCL = 'if (req.url ~ "^/v\\d+/.*\\.php$") { set req.http.A = {"`${x}` \u2028é😀"}; }\r\n'


async def test_each_tool_gives_its_inputs_verbatim(tools):
    inputs = {"vcl": VCL, "__proto__": {"a": [1.5, None, False]}, "": ""}
    for tool in ("execute", "execute_read_only", "plan"):
        assert (await tools.use(tool, code="return inputs", inputs=inputs))["result"] == inputs
    assert (await tools.use("execute", code="return inputs", inputs=json.dumps(inputs)))["result"] == inputs
    assert (await tools.use("execute", code="return inputs.a.charCodeAt(0)", inputs={"a": "\ud800"}))[
        "result"
    ] == 0xD800
    assert (await tools.use("execute", code="return inputs.a.length", inputs={"a": "x" * 5_000_000}))["result"] == 5e6
    assert (await tools.execute("return inputs"))["result"] == {}


async def test_a_function_or_a_module_sees_the_inputs_too(tools):
    for code in ("inputs.a", "async () => inputs.a", "export default async function () { return inputs.a }"):
        assert (await tools.use("execute", code=code, inputs={"a": 1}))["result"] == 1


async def test_a_snippet_may_have_an_inputs_of_its_own(tools):
    for start in ("const inputs = 7", "let inputs = 7", "var inputs = 7", "inputs = 7", "globalThis.inputs = 7"):
        assert (await tools.use("execute", code=f"{start}; return inputs", inputs={"a": 1}))["result"] == 7


async def test_inputs_are_stored_encrypted_and_shown_with_secrets_hidden(tools, fastly):
    shop = fastly.add_service("shop", active=False)
    inputs = {
        "vcl": VCL,
        "password": "walrus one",
        "other": ["walrus two"],
        "github": "ghp_" + random_text(36),
        "half": "\ud800",
    }
    code = f"""const v = {{service_id: '{shop.id}', version_id: 1, name: 'n'}};
        await snippetApi.createSnippet({{...v, type: 'recv', dynamic: '0', content: inputs.vcl}});
        await loggingFtpApi.createLogFtp({{...v, address: 'a.example.com', user: 'u', password: inputs.other[0]}})"""
    planned = await plan(tools, code, inputs=inputs)
    await apply(tools, planned)
    assert fastly.received("POST", "*/snippet")[0].form["content"] == VCL
    executed = await tools.use("execute", code=code.replace("'n'", "'m'"), inputs=inputs)
    for change in (planned["change"], executed["change"]):
        stored = await tools.parts.changes.store.get(change)
        assert json.loads(stored.inputs) == inputs
        for view in (await tools.use("changes", change=change), review_view(stored)):
            assert view["inputs"]["vcl"] == VCL
            assert not any(secret in json.dumps(view) for secret in ("walrus", inputs["github"]))
    state = Path(os.environ["STATE_DIRECTORY"])
    on_disk = b"".join(path.read_bytes() for path in state.rglob("*") if path.is_file())
    assert on_disk
    assert b"walrus" not in on_disk


async def test_an_encrypted_token_in_inputs_is_opened_as_in_code(tools):
    text = f"Bearer ghp_{random_text(36)}"
    sealed = (await tools.execute(f"return '{text}'"))["result"]
    assert sealed != text
    assert (await tools.use("execute", code=f"return inputs.a[0] === '{text}'", inputs={"a": [sealed]}))["result"]
    assert "in inputs" in (await tools.use("execute", code="return 1", inputs={"a": sealed[:-1]}))["error"]


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ("sub vcl_recv {}", "must be an object"),
        ("[1]", "must be an object"),
        ({"a": float("nan")}, "NaN"),
        ({"a": "x" * MAX_BYTES}, "is over"),
        ({"a": json.loads("[" * 200 + "]" * 200)}, "nested"),
    ],
    ids=range(5),
)
def test_bad_inputs_are_refused(given, why):
    with pytest.raises(BadInputs, match=why):
        inputs_json(given)


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ("write()", "dry_run"),
        ("write(inputs.vcl)", "dry_run"),
        ("const { vcl } = inputs; write(vcl)", "dry_run"),
        ("if (!inputs.dry_run) write(inputs.vcl)", None),
        ("write(Object.entries(inputs))", None),
        ("const { vcl, ...flags } = inputs; write(flags)", None),
    ],
)
def test_a_safety_switch_counts_only_if_the_code_can_not_be_reading_it(code, found):
    assert unread_safety_switch('{"vcl": "x", "dry_run": true}', code) == found


async def test_an_unread_safety_switch_stops_execute(tools, fastly):
    code = f"await purgeApi.purgeAll({{service_id: '{fastly.add_service().id}'}})"
    assert "`dry_run`" in (await tools.use("execute", code=code, inputs={"dry_run": True}))["error"]
    assert writes(fastly) == []
