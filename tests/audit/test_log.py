import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import threading

import pytest

from fastlymcpd.audit.lines import FileSink, StreamSink
from fastlymcpd.audit.log import AuditLog
from tests.support.audit import AuditTrail, api_call, read_records
from tests.support.waiting import wait_until

EXIT_WITH_A_STUCK_STDERR = """
import logging, os, select
from fastlymcpd.audit.events import RecordsDropped
from fastlymcpd.audit.lines import StreamSink
from fastlymcpd.audit.log import AuditLog
logging.basicConfig()
os.set_blocking(2, False)
try:
    while True:
        os.write(2, b"x")
except BlockingIOError:
    os.set_blocking(2, True)
log = AuditLog(StreamSink(2), max_queued=10, timeout_seconds=0.1)
for count in range(100):
    log.emit(RecordsDropped(count=count))
log.close()
print(log.dropped)
"""


def summary(records):
    return [record.get("callId") or f"dropped {record['count']}" for record in records]


class BrokenFile:
    """A log whose file has been deleted and can't be made again, until `mend`."""

    def __init__(self, directory, **options):
        self.path = directory / "audit.jsonl"
        self.log = AuditLog(FileSink(self.path), timeout_seconds=30, **options)
        self.break_()

    def break_(self):
        self.path.unlink()
        self.path.mkdir()

    def mend(self):
        self.path.rmdir()
        wait_until(lambda: not self.log.failing)
        return summary(read_records(self.path))


class StuckPipe:
    """A log on a full pipe."""

    def __init__(self, **options):
        self.reader, writer = os.pipe()
        os.set_blocking(writer, False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(writer, b"\n" * 4096)
        os.set_blocking(writer, True)
        self.log = AuditLog(StreamSink(writer), **options)

    def drain(self):
        threading.Thread(target=lambda: (wait_until(lambda: not self.log.failing), self.log.close())).start()
        with os.fdopen(self.reader) as lines:
            return summary(json.loads(line) for line in lines if line.strip())


async def test_record_returns_once_it_and_all_before_it_are_written(tmp_path):
    with AuditTrail(tmp_path) as trail:
        trail.log.emit(api_call(call_id=1))
        assert await trail.log.record(api_call(call_id=2))
        assert summary(read_records(trail.path)) == [1, 2]


async def test_close_writes_the_backlog_and_later_events_are_counted(tmp_path):
    with AuditTrail(tmp_path) as trail:
        for number in range(1, 1001):
            trail.log.emit(api_call(call_id=number))
    assert summary(read_records(trail.path)) == list(range(1, 1001))
    assert not await trail.log.record(api_call())
    assert trail.log.dropped == 1


def test_observers_see_every_event_and_cannot_break_the_log(tmp_path, caplog):
    seen = []
    with AuditTrail(tmp_path) as trail:
        trail.log.observe(lambda event: 1 / 0)
        trail.log.observe(seen.append)
        trail.log.emit(api_call())
        assert (seen, summary(trail.records())) == ([api_call()], [1])
    assert "ZeroDivisionError" in caplog.text


async def test_reopen_opens_the_file_again(tmp_path):
    with AuditTrail(tmp_path) as trail:
        trail.path.chmod(0o644)
        trail.log.reopen()
        assert await trail.log.record(api_call())
        assert trail.path.stat().st_mode & 0o777 == 0o600


def test_an_outage_holds_what_fits_warns_once_and_reports_the_rest(tmp_path, caplog):
    broken = BrokenFile(tmp_path, max_queued=3)
    with contextlib.closing(broken.log) as log:
        for outage in (1, 2):
            for number in range(1, 9):
                log.emit(api_call(call_id=number))
            assert log.failing
            assert broken.mend() == [1, 2, 3, "dropped 5"]
            assert (log.dropped, caplog.text.count("audit sink is failing")) == (5 * outage, outage)
            broken.break_()


async def test_a_record_that_failed_is_never_written_later(tmp_path):
    broken = BrokenFile(tmp_path)
    with contextlib.closing(broken.log) as log:
        assert not await log.record(api_call(call_id=1))
        log.emit(api_call(call_id=2))
        assert not await log.record(api_call(call_id=3))
        assert broken.mend() == [2, "dropped 2"]
        assert await log.record(api_call(call_id=4))


async def test_a_failing_sink_neither_stops_nor_renumbers_the_other(tmp_path):
    good, bad = tmp_path / "good.jsonl", tmp_path / "bad.jsonl"
    with contextlib.closing(AuditLog(FileSink(bad), FileSink(good), timeout_seconds=30)) as log:
        assert await log.record(api_call())
        bad.unlink()
        bad.mkdir()
        assert not await log.record(api_call())
        log.emit(api_call())
        wait_until(lambda: len(read_records(good)) == 3)
        assert (log.failing, log.dropped) == (True, 1)
        bad.rmdir()
        wait_until(lambda: not log.failing)
        assert await log.record(api_call())
    assert [record["seq"] for record in read_records(good)] == [1, 2, 3, 4]
    assert [record.get("seq") for record in read_records(bad)] == [3, None, 4]
    assert {record["host"] for record in read_records(bad)} == {socket.gethostname()}


def test_what_is_lost_at_shutdown_is_said(tmp_path, caplog):
    log = BrokenFile(tmp_path).log
    log.emit(api_call())
    log.emit(api_call())
    log.close()
    assert log.dropped == 2
    assert "2 audit records were lost" in caplog.text


async def test_a_stuck_sink_stalls_neither_emit_nor_record():
    stuck = StuckPipe(max_queued=3, timeout_seconds=0.05)
    stuck.log.emit(api_call(call_id=1))
    assert not await stuck.log.record(api_call(call_id=2))
    assert stuck.log.failing
    for number in (3, 4, 5):
        stuck.log.emit(api_call(call_id=number))
    assert stuck.drain() == [1, 3, 4, "dropped 2"]


async def test_a_cancelled_wait_loses_no_record():
    stuck = StuckPipe(timeout_seconds=30)
    stuck.log.emit(api_call(call_id=1))
    waiting = asyncio.create_task(stuck.log.record(api_call(call_id=2)))
    await asyncio.sleep(0)
    waiting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await waiting
    assert stuck.drain() == [1, 2]


def test_a_process_whose_stderr_is_the_stuck_sink_still_runs_and_exits():
    command = [sys.executable, "-c", EXIT_WITH_A_STUCK_STDERR]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert process.wait(60) == 0
        finally:
            process.kill()
        assert process.stdout.read() == b"100\n"
