"""A flag either has an effect on its command, or the command says that it has none."""

from importlib import import_module

import pytest

from fastlymcpd.cli import main
from fastlymcpd.cli.flags import HTTP_NAMES, all_but


@pytest.mark.parametrize(
    ("line", "warnings"),
    [
        ("search purge --result-dir /tmp/x --read-only", ["--result-dir has no effect on `search`"]),
        ("inspect putPackage --input-dir /tmp/x", []),
        ("exec 1 --result-dir /tmp/x --remote-max-executions 2", ["--remote-max-executions has no effect on `exec`"]),
        ("serve --result-dir /tmp/x --http-port 1", ["--result-dir has no effect on `serve`"]),
        ("--remote-http --result-dir /tmp/x", ["--result-dir has no effect on `serve`"]),
        ("--transport http --result-dir /tmp/x --http-port 1", []),
        ("--http-port 1", ["--http-port has no effect on `stdio`"]),
        ("supervise --token-file x", ["--token-file has no effect on `supervise`"]),
        ("approve ID --read-only", ["--read-only has no effect on `approve`"]),
        ("reveal --no-encrypt-secrets --encrypt-key 00", ["--no-encrypt-secrets has no effect on `reveal`"]),
        ("stdio --no-encrypt-secrets --encrypt-key 00", ["--encrypt-key has no effect with --no-encrypt-secrets"]),
        ("serve --http-socket /tmp/x --http-port 1", ["--http-port has no effect with --http-socket"]),
        ("check-config --token-file x --result-dir /tmp/x", []),
    ],
)
def test_a_flag_with_no_effect_gets_a_warning_and_the_command_still_runs(monkeypatch, caplog, line, warnings):
    for name in main.COMMANDS:
        monkeypatch.setattr(import_module(f"fastlymcpd.cli.{name.replace('-', '_')}"), "run", lambda _: 42)
    assert (main._run(line.split()), caplog.messages) == (42, warnings)


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ("changes --token-file x", "--token-file has no effect without --server"),
        ("audit --file /dev/null --audit-log x", "--audit-log has no effect with --file or --unit"),
    ],
)
def test_a_flag_that_another_makes_moot_gets_a_warning(caplog, line, warning):
    main._run(line.split())
    assert warning in caplog.messages


@pytest.mark.parametrize("name", main.COMMANDS)
def test_the_help_leaves_out_the_flags_with_no_effect(name):
    ignored = main.COMMANDS[name].ignores
    assert ignored <= all_but() | HTTP_NAMES
    usage = main.command_parser(name).format_usage().replace("]", " ")
    assert [flag for flag in ignored if f"[{flag} " in usage] == []
