"""Files that each earlier release wrote, one directory for each. They are never edited.

config.toml is its packaged config, audit.jsonl a trail of its server, and audit-report.json what its `audit --json`
made of that. wrappers.json has one wrapper of each kind, in hex so that none looks like a token.
"""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from fastlymcpd.config.load import load_settings
from tests.support.server import COMMAND
from tests.support.tools import open_tools

pytestmark = pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda path: path.name
)
API_TOKEN = "made-up-" * 4


def within(old, new):
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (str(Path(old).expanduser()) if str(old).startswith("~") else old)


def test_every_setting_of_its_config_is_read_with_its_value(release, tmp_path):
    load_settings(release / "config.toml", {})
    text = re.sub(r"^#(?=[a-z\[])", "", (release / "config.toml").read_text(), flags=re.MULTILINE)
    (tmp_path / "config.toml").write_text(text)
    read = load_settings(tmp_path / "config.toml", {}).model_dump(mode="json")
    written = tomllib.loads(text)
    assert sum(map(len, written.values())) > 60
    assert [
        (table, key) for table in written for key in written[table] if not within(written[table][key], read[table][key])
    ] == []


def test_its_trail_gives_the_report_that_it_gave(release):
    argv = [COMMAND, "audit", "--json", "--file", release / "audit.jsonl"]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert within(json.loads((release / "audit-report.json").read_text()), json.loads(done.stdout))
    assert "missing" not in done.stderr


async def test_its_wrappers_open_for_their_token_and_no_other(release, fastly):
    shape, field = (
        bytes.fromhex(each).decode() for each in json.loads((release / "wrappers.json").read_text()).values()
    )
    service = fastly.add_service(active=False)
    code = f"""
        await loggingFtpApi.createLogFtp({{service_id: "{service.id}", version_id: 1, name: "logs", password: "{field}",
            address: "ftp.example.com", user: "{shape}"}})"""
    async with open_tools(fastly, fastly.add_token(secret=API_TOKEN).secret) as tools:
        assert "error" in await tools.execute(code, token=fastly.add_token().secret, token_id="other")
        assert fastly.received("POST") == []
        assert "error" not in await tools.execute(code)
    (endpoint,) = (each["logs"] for each in service.version(1).resources.values() if "logs" in each)
    assert (endpoint["user"], endpoint["password"]) == ("ghp_" + "aB3" * 12, "sesame")
