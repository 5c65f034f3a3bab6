"""The generated completion, in real shells."""

import os
import pty
import select
import subprocess

import pytest
from pkgbuild import completion

from tests.support.tracing import require

CASES = [
    ("check-c", "check-config"),
    ("approve --server-t", "--server-token-file"),
    ("audit --wr", "--writes"),
    ("serve --http-po", "--http-port"),
    ("--remote-ht", "--remote-http"),
    ("exec --config the-", "the-config.toml"),
]


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "the-config.toml").touch()
    (tmp_path / "fastlymcpd.bash").write_text(completion.bash())
    (tmp_path / "_fastlymcpd").write_text(completion.zsh())
    return tmp_path


def bash_offers(directory, line):
    script = """
        . ./fastlymcpd.bash
        COMP_WORDS=(fastlymcpd "$@") COMP_CWORD=$#
        _fastlymcpd fastlymcpd "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}"
    """
    return subprocess.check_output(["bash", "-c", script, "-", *line.split(" ")], cwd=directory, text=True).split()


@pytest.mark.parametrize(("line", "word"), [*CASES, ("exec --config = the-", "the-config.toml")])
def test_bash_completes(directory, line, word):
    assert bash_offers(directory, line) == [word]


@pytest.mark.parametrize("line", ["exec --http-po", "serve --http-port ", "reload --con"])
def test_bash_offers_nothing_that_the_command_would_refuse(directory, line):
    assert bash_offers(directory, line) == []


def test_zsh_completes(directory):
    (directory / ".zshrc").write_text(
        'fpath=($PWD $fpath); autoload compinit; compinit -uD; fastlymcpd() { print -r -- "$*" >> ran }\n'
    )
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "ZDOTDIR": str(directory), "TERM": "vt100"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        [require("zsh"), "-di"], cwd=directory, env=environment, start_new_session=True, **streams
    ) as zsh:
        os.write(ours, "".join(f"fastlymcpd {line}\t\n" for line, _ in CASES).encode() + b"exit\n")
        while zsh.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    completed = [line.split()[-1].rstrip("=") for line in (directory / "ran").read_text().splitlines()]
    assert completed == [word for _, word in CASES]
