"""A real audit log that writes to a file, and the records that it holds."""

import json
from pathlib import Path

from fastlymcpd.audit.events import ApiCall
from fastlymcpd.audit.lines import FileSink
from fastlymcpd.audit.log import AuditLog
from tests.support.waiting import WAIT_SECONDS, wait_until


def api_call(**changes):
    """The `end` event of a write that went well."""
    fields = {
        "request_id": "r1",
        "call_id": 1,
        "phase": "end",
        "token_id": "t1",
        "user_id": "u1",
        "customer_id": "c1",
        "operation": "VersionApi.activateServiceVersion",
        "verb": "PUT",
        "write": True,
        "service_id": "s1",
        "resources": {"service_id": "s1", "version_id": "2"},
        "decision": "allowed",
        "status": 200,
    }
    return ApiCall(**fields | changes)


def read_records(path, event=None):
    """The finished lines of an audit file, parsed: all of them, or one event's."""
    lines = Path(path).read_text().split("\n")[:-1]
    return [record for record in map(json.loads, lines) if event in (None, record["event"])]


class AuditTrail:
    """`with AuditTrail(tmp_path) as trail`: hand out `trail.log`, then read `trail.records("api_call")`."""

    def __init__(self, directory):
        self.path = Path(directory) / "audit.jsonl"
        self.log = AuditLog(FileSink(self.path), timeout_seconds=WAIT_SECONDS)
        self._emitted = []
        self.log.observe(self._emitted.append)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.log.close()

    def records(self, event=None):
        """Every record emitted so far, or one event's. Waits for the writer to catch up."""
        wait_until(lambda: len(read_records(self.path)) >= len(self._emitted) - self.log.dropped)
        return read_records(self.path, event)

    def text(self):
        """The whole file, for searching."""
        self.records()
        return self.path.read_text()
