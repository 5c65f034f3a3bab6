"""No cut or escape may hide a secret's shape from the shield, which sees the text only afterwards."""

import asyncio
import json
import random
import string

import pytest

from fastlymcpd.sandbox.node import RUNNER
from fastlymcpd.sandbox.protocol import Failure
from fastlymcpd.shield.shield import Shield
from tests.support.answers import always
from tests.support.sandbox import run

SECRET = "".join(random.Random(1).sample(string.ascii_letters + string.digits, 32))
WRAPPER = "{ENCRYPTED:siv:" + "a" * 2000 + "}"


async def shielded(ran):
    told = json.dumps([ran.ending.head.model_dump(), ran.lines])
    return (await Shield.for_token("a token").protect(told.encode())).json_text.decode()


def assert_hidden(text):
    assert not any(SECRET[at : at + 6] in text for at in range(len(SECRET) - 5))


@pytest.mark.parametrize(
    "code",
    [
        "console.log(text, { text }); throw new Error(text)",
        "throw { message: 'm', body: text, hint: text, statusText: text }",
        "await serviceApi.fail().catch((e) => { console.log(e.body); throw e; })",
        "return [{ [text]: text, more: text }]",
        "return text",
        "PLACE; null.x",
        "PLACE; )",
    ],
)
async def test_secrets_in_text_that_is_cut(sandbox, code):
    """Nearly every place in this text is inside a secret."""
    text = f"{SECRET} " * 1000
    code = f"const text = '{SECRET} '.repeat(1000);\n" + code.replace("PLACE", repr(text[:500]))
    told = await shielded(await run(sandbox, code, always(Failure({"message": "m", "body": text}))))
    assert "{ENCRYPTED:" in told
    assert "…" in told or "truncated]" in told
    assert_hidden(told)


async def test_secrets_after_an_escape(sandbox):
    code = rf"""const value = {{ text: "key:\n{SECRET}\u0001{SECRET}" }};
        console.log(value); console.log("%j", value); console.log(JSON.stringify(value)); console.table([value]);
        throw Object.assign(new Error(JSON.stringify("\t{SECRET}")), {{ body: value }});"""
    told = await shielded(await run(sandbox, code))
    assert told.count("{ENCRYPTED:") == 13
    assert_hidden(told)


@pytest.mark.parametrize(
    "code",
    [
        f"const header = 'Bearer%20{SECRET}'; null.x",
        rf"const header = 'Bearer\x20{SECRET}'; null.x",
        f"const text = '{SECRET}';\n[1].map(' '.repeat(75) + text + ' '.repeat(50))",
        f"const text = '{SECRET}';\nBigInt('! '.repeat(490) + text)",
    ],
)
async def test_secrets_after_other_escapes_and_in_v8s_own_cuts(sandbox, code):
    assert_hidden(await shielded(await run(sandbox, code)))


async def test_the_json_parsers_quote_of_a_secret(sandbox):
    ran = await run(sandbox, f"const text = '< {SECRET}';\nJSON.parse(text)")
    assert ran.error.message.endswith('"< "... is not valid JSON')
    assert_hidden(await shielded(ran))


async def test_where_clip_cuts_and_that_previews_fit(node, snippets):
    cases = [
        ("one two", 5, "one "),
        ("one two", 3, "one"),
        ("a😀", 2, "a"),
        (f"a {WRAPPER} b", 5, "a "),
        (f"a {WRAPPER} b", 1000, "a "),
        (f"a {WRAPPER} b", len(WRAPPER) + 1, "a "),
        (f"a {WRAPPER} b", len(WRAPPER) + 2, f"a {WRAPPER}"),
        ("a1" * 1000, 1000, "a1" * 500),
        ("X" * 2000, 1000, "X" * 1000),
        ("a" * 1500 + "B" + "a" * 1000, 1000, ""),
        ("aB" * 1000, 1000, ""),
    ]
    arguments = [snippets["cuts"], RUNNER.parent, json.dumps([case[:2] for case in cases])]
    process = await asyncio.create_subprocess_exec(node, *arguments, stdout=asyncio.subprocess.PIPE)
    report = json.loads((await process.communicate())[0])
    assert report["clips"] == [case[2] for case in cases]
    assert report["previews"] > 100
    assert report["oversized"] == []
