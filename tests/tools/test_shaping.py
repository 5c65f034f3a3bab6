"""The cap on a reply, result files, and secrets in every part of a reply."""

import json
import os
import stat
from pathlib import Path

import pytest

from fastlymcpd.app.options import SHELL, STDIO
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.tools.result_files import MAX_AGE_SECONDS, MAX_FILES, ResultFiles
from tests.support.fastly import random_text
from tests.support.tools import open_tools

CAP = 100_000
SECRETS = "Array.from({length: COUNT}, (_, i) => 'AKIA' + String(i).padStart(16, 'Q'))"


@pytest.fixture
def secret():
    return "ghp_" + random_text(36)


async def text_of(tools, code):
    text = (await tools.call("execute", code)).text
    assert len(text.encode()) <= CAP
    return text


@pytest.mark.parametrize(("extra", "truncated"), [(0, False), (1, True)])
async def test_the_cap_is_exact(tools, extra, truncated):
    length = CAP - len('{"result":""}') + extra
    assert json.loads(await text_of(tools, f"return 'x'.repeat({length})")).get("truncated", False) is truncated


async def test_a_hundred_services_with_four_hundred_versions(fastly, tools):
    code = """
    const version = (_, n) => ({number: n + 1, active: false, locked: true, comment: "", created_at: "2026-01-01"});
    return Array.from({length: 100}, (_, i) => ({id: "s" + i, name: "n", versions: Array.from({length: 400}, version)}))
    """
    reply = json.loads(await text_of(tools, code))
    assert (reply["truncated"], reply["result"]["_total"], reply["result"]["items"][0]["id"]) == (True, 100, "s0")
    assert reply["resultBytes"] > 3_000_000
    assert "versions" in json.dumps({key: value for key, value in reply["result"].items() if key != "items"})
    assert "resultFile" not in reply


async def test_a_result_that_encryption_pushes_over_becomes_a_preview(tools):
    reply = json.loads(await text_of(tools, f"return {SECRETS.replace('COUNT', '3000')}"))
    assert reply["resultBytes"] < CAP
    assert reply["result"]["items"][0].startswith("{ENCRYPTED:")


async def test_the_console_gives_way_to_the_result(tools):
    code = "for (let i = 0; i < 90; i++) console.log(i, 'word '.repeat(200)); return 'x'.repeat(60000)"
    reply = json.loads(await text_of(tools, code))
    assert len(reply["result"]) == 60_000
    assert [line["text"].split()[0] for line in (reply["console"][0], reply["console"][-1])] == ["0", "89"]
    assert f"{90 - len(reply['console'])} lines were dropped" in reply["hint"]


async def test_writes_too_many_to_list_are_counted(fastly, token):
    service = fastly.add_service("shop")
    code = f"for (let i = 0; i < 300; i++) await purgeApi.purgeTag({{service_id: '{service.id}', surrogate_key: 'k'}})"
    async with open_tools(fastly, token, results={"max_bytes": 20_000}) as tools:
        assert (await tools.execute(code))["writes"] == [{"call": "PurgeApi.purgeTag", "status": 200, "count": 300}]


@pytest.mark.parametrize(
    "code",
    [
        "return SECRET",
        "return {[SECRET]: 1}",
        "throw new Error(SECRET)",
        "throw {message: 'x', body: SECRET, hint: SECRET, statusText: SECRET}",
        "console.log(SECRET, {nested: 'a\\n' + SECRET})",
        "return Array(1e4).fill({key: SECRET})",
        "SECRET; syntax error",
        "await serviceApi.listServices({[SECRET]: 1})",
        "await serviceApi[SECRET]()",
        "await serviceApi.getService({service_id: SECRET})",
    ],
)
async def test_no_part_of_a_reply_shows_a_secret(fastly, token, tools, secret, code):
    code = code.replace("SECRET", repr(secret))
    assert secret[4:24] not in await text_of(tools, code)
    async with open_tools(fastly, token, SHELL, secrets={"encrypt": False}) as plain:
        assert secret in await text_of(plain, code)


async def test_a_wrapper_opens_for_its_caller_alone(fastly, tools, secret):
    wrapper = (await tools.execute(f"return '{secret}'"))["result"]
    code = f"return '{wrapper}'.split('').join(' ')"
    assert (await tools.execute(code))["result"] == " ".join(secret)
    other = fastly.add_token().secret
    assert (await tools.execute(code, token=other))["error"].rstrip(".").endswith("in code")
    refused = json.loads((await tools.call("search", wrapper, token=other)).text)
    assert (refused["ok"], "in query" in refused["error"]) == (False, True)


async def test_remote_mode_encrypts_whatever_the_settings_say(fastly, token, secret):
    async with open_tools(fastly, token, secrets={"encrypt": False}) as tools:
        assert secret not in await text_of(tools, f"return '{secret}'")


async def test_a_configured_key_and_tweak_decide_the_wrapper(fastly, secret):
    key, wrappers = Credentials(encrypt_key=os.urandom(16)), []
    for tweak in ("a", "a", "b"):
        async with open_tools(fastly, fastly.add_token().secret, SHELL, key, secrets={"tweak": tweak}) as tools:
            wrappers.append((await tools.execute(f"return '{secret}'"))["result"])
    assert wrappers[0] == wrappers[1] != wrappers[2]


async def test_a_false_wrapper_withholds_only_its_string(tools):
    reply = await tools.execute("return ['kept', '{ENCRYP' + 'TED:an impostor}']")
    assert reply["result"][0] == "kept"
    assert "impostor" not in reply["result"][1]
    assert "1 string(s) were withheld" in reply["hint"]


@pytest.mark.parametrize(
    "first", ["'{ENCRYP' + 'TED:an impostor}'", "[[[[[[[[[[[[[[0]]]]]]]]]]]]]]"], ids=["withheld", "too deep"]
)
async def test_a_result_that_its_own_note_pushes_over_becomes_a_preview(tools, first):
    code = f"return [{first}, 'x'.repeat(LENGTH)]"
    room = CAP - len((await text_of(tools, code.replace("LENGTH", "0"))).encode())
    assert "resultBytes" not in await tools.execute(code.replace("LENGTH", str(room)))
    reply = await tools.execute(code.replace("LENGTH", str(room + 1)))
    assert "resultBytes" in reply
    assert "2 string(s)" not in reply["hint"]


async def test_stdio_puts_an_oversized_result_in_a_private_file(fastly, token, secret, tmp_path):
    code = f"return ['{secret}', ...Array(5e4).fill('word')]"
    async with open_tools(fastly, token, STDIO, results={"directory": str(tmp_path / "results")}) as tools:
        reply = json.loads(await text_of(tools, code))
    file = Path(reply["resultFile"])
    whole = json.loads(file.read_text())
    assert (len(whole), whole[0]) == (50_001, reply["result"]["items"][0])
    assert whole[0].startswith("{ENCRYPTED:")
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]


@pytest.mark.parametrize("where", ["off", "link", "open to all"])
async def test_without_a_safe_directory_there_is_only_the_preview(fastly, token, tmp_path, where):
    (tmp_path / "link").symlink_to(tmp_path)
    (tmp_path / "open to all").mkdir()
    (tmp_path / "open to all").chmod(0o777)
    directory = where if where == "off" else str(tmp_path / where)
    async with open_tools(fastly, token, STDIO, results={"directory": directory}) as tools:
        reply = await tools.execute("return Array(5e4).fill('word')")
    assert (reply["truncated"], "resultFile" in reply, list(tmp_path.glob("**/*.json"))) == (True, False, [])


def test_old_and_surplus_files_go_and_others_stay(tmp_path):
    now = [1_000_000.0]
    files, written = ResultFiles(tmp_path, lambda: now[0]), []
    (notes := tmp_path / "result-notes.json").touch()
    for _ in range(MAX_FILES + 2):
        now[0] += 1
        written.append(files.write(b"1"))
    assert set(tmp_path.iterdir()) == {notes, *written[2:]}
    now[0] += MAX_AGE_SECONDS + 1
    files.sweep()
    assert list(tmp_path.iterdir()) == [notes]
