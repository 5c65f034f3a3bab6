import json
import os
import subprocess
import sys

import pytest

from fastlymcpd.shield.shield import Shield
from tests.support.token_shapes import make_token

pytestmark = pytest.mark.slow

SECRET = make_token()
MINE = Shield.for_token("mine")


async def wrapped(shield):
    return json.loads((await shield.protect(json.dumps(SECRET).encode())).json_text)


@pytest.fixture
def reveal(tmp_path):
    def run(*arguments, token="mine", stdin=b"", stdout=subprocess.PIPE):
        command = [sys.executable, "-m", "fastlymcpd", "reveal", *arguments]
        if token:
            (tmp_path / "token").write_text(token + "\n")
            command += ["--token-file", tmp_path / "token"]
        return subprocess.run(command, input=stdin, stdout=stdout, stderr=subprocess.PIPE, check=False)

    return run


async def test_it_opens_a_wrapper_of_either_kind(reveal):
    assert reveal(await wrapped(MINE)).stdout == f"{SECRET}\n".encode()
    assert reveal(MINE.fields.seal("line one\r\nclé\n")).stdout == "line one\r\nclé\n".encode()


async def test_text_on_stdin_keeps_its_other_bytes(reveal):
    text = f"a {await wrapped(MINE)}\r\nb {MINE.fields.seal('hunter2')}".encode()
    assert reveal(stdin=b"\xff" + text).stdout == b"\xff" + f"a {SECRET}\r\nb hunter2".encode()


async def test_it_uses_the_configured_key_and_tweak(reveal, tmp_path):
    key = os.urandom(16)
    (tmp_path / "key").write_text(key.hex())
    config = tmp_path / "config.toml"
    config.write_text(f'[secrets]\nkey_file = "{tmp_path}/key"\ntweak = "prod"\n')
    wrapper = await wrapped(Shield.for_key(key, "prod"))
    assert reveal(wrapper, "--config", config, token=None).stdout == f"{SECRET}\n".encode()


def test_controls_are_escaped_for_a_terminal(reveal):
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as shown, os.fdopen(terminal, "wb") as stdout:
        assert reveal(MINE.fields.seal("a\x1b[2Jb"), stdout=stdout).returncode == 0
        assert shown.readline() == b"a\\x1b[2Jb\r\n"


@pytest.mark.parametrize(
    ("text", "token", "status", "message"),
    [
        (MINE.fields.seal("hunter2"), "theirs", 1, b"another key"),
        (MINE.fields.seal("hunter2")[:-1], "mine", 1, b"cut short"),
        ("plain", "mine", 1, b"holds no"),
        (MINE.fields.seal("hunter2"), None, 78, b"--token-file"),
    ],
)
def test_a_failure_prints_nothing_but_its_reason(reveal, text, token, status, message):
    done = reveal(text, token=token)
    assert (done.returncode, done.stdout) == (status, b"")
    assert message in done.stderr
