import contextlib
import fcntl
import json
import os
import re
import socket
import struct
import tempfile
from pathlib import Path

import pytest

from fastlymcpd.audit.events import Event, SandboxViolation
from fastlymcpd.audit.journal import JournalSink, message_id
from fastlymcpd.audit.record import to_record
from tests.support.audit import api_call

ROOT = Path(__file__).parents[2]
EVENTS = {event.event: event for event in Event.__subclasses__()}


class Journal:
    """The receiving end of the native protocol."""

    def __init__(self, path):
        self.path = path
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))
        self.socket.settimeout(30)
        self.seals = None

    def receive(self):
        data, descriptors, _, _ = socket.recv_fds(self.socket, 1 << 20, 1)
        for descriptor in descriptors:
            assert data == b""
            self.seals = fcntl.fcntl(descriptor, fcntl.F_GET_SEALS)
            data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
            os.close(descriptor)
        fields = {}
        while data:
            name, data = data.split(b"\n", 1)
            assert re.fullmatch(rb"[A-Z][A-Z0-9_]{0,63}", name)
            assert name.decode() not in fields
            end = 8 + struct.unpack_from("<Q", data)[0]
            assert data[end : end + 1] == b"\n"
            fields[name.decode()], data = data[8:end].decode(), data[end + 1 :]
        return fields


@pytest.fixture
def journal():
    with tempfile.TemporaryDirectory() as directory:  # Short enough for a socket's path.
        journal = Journal(Path(directory, "socket"))
        with journal.socket:
            yield journal


@pytest.fixture
def sink(journal):
    with contextlib.closing(JournalSink(journal.path)) as sink:
        yield sink


def test_a_record_has_native_fields_and_a_readable_message(journal, sink):
    record = to_record(api_call(), 0)
    sink.write(record)
    fields = journal.receive()
    assert json.loads(fields["FASTLYMCPD_JSON"]) == record
    assert fields["MESSAGE"].startswith("api_call requestId=r1 callId=1 phase=end tokenId=t1 ")
    expected = {
        "MESSAGE_ID": message_id("api_call"),
        "PRIORITY": "5",
        "SYSLOG_IDENTIFIER": "fastlymcpd",
        "FASTLYMCPD_EVENT": "api_call",
        "FASTLYMCPD_SERVICE_ID": "s1",
        "FASTLYMCPD_WRITE": "true",
        "FASTLYMCPD_STATUS": "200",
        "FASTLYMCPD_RESOURCES": '{"service_id":"s1","version_id":"2"}',
    }
    assert expected.items() <= fields.items()


def test_priority_follows_the_event(journal, sink):
    violation = SandboxViolation(request_id="r1", token_id=None, customer_id=None, code_sha256="00")
    for event, priority in ((api_call(write=False), "6"), (violation, "3")):
        sink.write(to_record(event, 0))
        assert journal.receive()["PRIORITY"] == priority


def test_a_value_can_forge_neither_a_field_nor_part_of_the_message(journal, sink):
    forgery = "x userId=boss\nFASTLYMCPD_USER_ID=boss"
    sink.write({"event": "api_call", "serviceId": forgery})
    fields = journal.receive()
    assert fields["FASTLYMCPD_SERVICE_ID"] == forgery
    assert "FASTLYMCPD_USER_ID" not in fields
    assert fields["MESSAGE"] == f"api_call serviceId={json.dumps(forgery)}"


def test_a_record_too_big_for_a_datagram_goes_as_a_sealed_memfd(journal, sink):
    text = "x" * journal.socket.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
    sink.write({"event": "api_call", "operation": text})
    assert journal.receive()["FASTLYMCPD_OPERATION"] == text
    assert journal.seals == fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


def test_it_fails_while_journald_is_down_and_then_carries_on(journal, sink):
    journal.socket.close()
    with pytest.raises(ConnectionRefusedError):
        sink.write({"event": "lost"})
    journal.path.unlink()
    restarted = Journal(journal.path)
    with restarted.socket:
        sink.write({"event": "startup"})
        assert restarted.receive()["MESSAGE"] == "startup"


def test_the_catalog_has_an_entry_for_each_event_that_names_only_its_fields():
    catalog = (ROOT / "systemd/fastlymcpd.catalog").read_text()
    entries = dict(re.findall(r"^-- (\w+)\n(.*?)(?=^-- |\Z)", catalog, re.MULTILINE | re.DOTALL))
    assert entries.keys() == set(map(message_id, EVENTS))
    for name, event in EVENTS.items():
        entry = entries[message_id(name)]
        assert entry.startswith("Subject: ")
        assert {field.lower() for field in re.findall(r"@FASTLYMCPD_(\w+)@", entry)} <= event.__annotations__.keys()
    assert max(map(len, catalog.splitlines())) <= 76


@pytest.mark.parametrize("name", EVENTS)
def test_the_manual_gives_each_events_id_and_fields(name):
    manual = (ROOT / "man/fastlymcpd-audit.7.scd").read_text()
    section = manual.partition(f"## {name}\n")[2].partition("\n#")[0]
    assert f"MESSAGE_ID={message_id(name)}" in section
    event = EVENTS[name](**{field: None if field == "attribution" else 0 for field in EVENTS[name].__annotations__})
    assert [field for field in list(to_record(event, 0))[2:] if f"*{field}*" not in section] == []
