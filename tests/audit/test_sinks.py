import contextlib
import os
import stat
import subprocess
import sys

import pytest
from pydantic import ValidationError

from fastlymcpd.audit import sinks
from fastlymcpd.audit.journal import JournalSink
from fastlymcpd.audit.lines import FileSink, StreamSink
from fastlymcpd.audit.sinks import open_sinks
from fastlymcpd.config.audit import AuditSettings
from fastlymcpd.config.base import ConfigError

LINE = '{"event":"startup"}\n'


def write_one(settings, stdout="free"):
    (sink,) = open_sinks(settings, stdout)
    with contextlib.closing(sink):
        sink.write({"event": "startup"})
    return type(sink)


@pytest.fixture
def no_journald(tmp_path, monkeypatch):
    monkeypatch.setattr(sinks, "JournalSink", lambda: JournalSink(tmp_path / "absent"))


@pytest.mark.parametrize(
    ("sink", "stdout", "expected"),
    [
        ("auto", "free", (LINE, "")),
        ("auto", "output", ("", LINE)),
        ("stderr", "free", ("", LINE)),
        ("stdout", "free", (LINE, "")),
        ("stdout", "output", ("", LINE)),
        pytest.param("stdout", "mcp", ("", LINE), id="never into a protocol on stdout"),
    ],
)
def test_streams(sink, stdout, expected, capfd):
    write_one(AuditSettings(sink=sink), stdout)
    assert capfd.readouterr() == expected


@pytest.mark.parametrize(("stdout", "expected"), [("output", (LINE, "")), ("mcp", ("", LINE))])
def test_a_file_that_is_the_pipe_on_stdout_gives_way_only_to_mcp(stdout, expected):
    code = f"from {__name__} import *; write_one(AuditSettings(file='/dev/stdout'), {stdout!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == expected


def test_auto_means_the_journal_only_if_stderr_is_it_and_no_file_is_set(tmp_path, monkeypatch, capfd, no_journald):
    stderr = os.fstat(2)
    monkeypatch.setenv("JOURNAL_STREAM", f"{stderr.st_dev}:{stderr.st_ino + 1}")
    assert write_one(AuditSettings()) is StreamSink
    monkeypatch.setenv("JOURNAL_STREAM", f"{stderr.st_dev}:{stderr.st_ino}")
    assert write_one(AuditSettings(file=tmp_path / "audit.jsonl")) is FileSink
    with pytest.raises(ConfigError, match=r"No socket at .*absent"):
        write_one(AuditSettings())


def test_the_journal_can_be_asked_for_outside_systemd(no_journald):
    with pytest.raises(ConfigError, match=r"No socket at .*Choose another sink"):
        write_one(AuditSettings(sink="journal"))


@pytest.mark.parametrize(("name", "reason"), [("absent/audit.jsonl", "No such file"), (".", "Is a directory")])
def test_a_path_that_cannot_be_opened_is_a_config_error(tmp_path, name, reason):
    with pytest.raises(ConfigError, match=f"{reason}.*audit.file"):
        write_one(AuditSettings(file=tmp_path / name))


def test_a_link_is_not_followed_to_another_file(tmp_path):
    target, link = tmp_path / "passwd", tmp_path / "audit.jsonl"
    target.touch()
    link.symlink_to(target)
    with pytest.raises(ConfigError, match="symbolic link"):
        write_one(AuditSettings(file=link))
    assert target.read_text() == ""


def test_a_named_pipe_needs_a_reader_and_keeps_its_mode(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    pipe.chmod(0o640)
    with pytest.raises(ConfigError):
        write_one(AuditSettings(file=pipe))
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_one(AuditSettings(file=pipe))
        assert reader.read() == LINE
    assert stat.S_IMODE(pipe.stat().st_mode) == 0o640


@pytest.mark.parametrize("values", [{"sink": "file"}, {"sink": "both"}, {"sink": "journal", "file": "audit.jsonl"}])
def test_sink_and_file_must_agree(values):
    with pytest.raises(ValidationError, match=r"audit\.file"):
        AuditSettings(**values)
