import contextlib
import json
import os
import resource
import stat
import subprocess
import sys
import threading

import pytest

from fastlymcpd.audit.lines import FileSink, StreamSink
from tests.support.audit import read_records

APPEND_MANY = """
import pathlib, sys
from fastlymcpd.audit.lines import FileSink
sink = FileSink(pathlib.Path(sys.argv[1]))
print(flush=True)
sys.stdin.read()
for number in range(1000):
    sink.write({"event": sys.argv[2], "number": number, "padding": "x" * 5000})
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.fixture
def sink(path):
    with contextlib.closing(FileSink(path)) as sink:
        yield sink


@contextlib.contextmanager
def room_for(size):
    """The kernel writes what fits and then refuses, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def events(path):
    return [record["event"] for record in read_records(path)]


def test_an_existing_file_is_made_private_and_appended_to(path):
    path.write_text('{"event":"old"}\n')
    path.chmod(0o644)
    with contextlib.closing(FileSink(path)) as sink:
        sink.write({"event": "new"})
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert events(path) == ["old", "new"]


def test_a_partial_write_fails_and_no_process_glues_a_line_to_it(path, sink):
    with contextlib.closing(FileSink(path)) as other, room_for(5), pytest.raises(OSError, match="too large"):
        other.write({"event": "torn"})
    sink.write({"event": "next"})
    assert path.read_text() == '{"eve\n{"event":"next"}\n'


def test_a_record_that_lacks_only_its_newline_counts_as_written(path, sink):
    with room_for(len('{"event":"whole"}')):
        sink.write({"event": "whole"})
    sink.write({"event": "next"})
    assert events(path) == ["whole", "next"]


@pytest.mark.parametrize("create", [False, True])
def test_it_follows_a_rotation(path, sink, create):
    sink.write({"event": "before"})
    rotated = path.rename(path.with_name("audit.jsonl.1"))
    if create:
        path.touch(0o644)
    sink.write({"event": "after"})
    assert (events(rotated), events(path)) == (["before"], ["after"])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_it_starts_again_at_the_top_of_a_truncated_file(path, sink):
    sink.write({"event": "before"})
    os.truncate(path, 0)
    sink.write({"event": "after"})
    assert path.read_text() == '{"event":"after"}\n'


def test_with_no_new_file_it_keeps_the_renamed_one_but_not_a_deleted_one(path, sink):
    rotated = path.rename(path.with_name("audit.jsonl.1"))
    path.mkdir()
    sink.write({"event": "kept"})
    assert events(rotated) == ["kept"]
    rotated.unlink()
    with pytest.raises(IsADirectoryError):
        sink.write({"event": "lost"})


def test_two_processes_share_a_file(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", APPEND_MANY, path, name], **pipes) for name in ("old", "new")]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait() == 0
    for name in ("old", "new"):
        assert [record["number"] for record in read_records(path, name)] == list(range(1000))


def test_a_non_blocking_stream_gets_whole_lines():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    record = {"event": "x" * 300_000}

    def write():
        with contextlib.closing(StreamSink(writer)) as sink:
            sink.write(record)
            sink.write(record)

    threading.Thread(target=write).start()
    with os.fdopen(reader) as lines:
        assert list(map(json.loads, lines)) == [record, record]


def test_a_stream_ends_its_own_torn_line(path):
    with contextlib.closing(StreamSink(os.open(path, os.O_WRONLY | os.O_CREAT))) as sink:
        with room_for(5), pytest.raises(OSError, match="too large"):
            sink.write({"event": "torn"})
        sink.write({"event": "next"})
    assert path.read_text() == '{"eve\n{"event":"next"}\n'
