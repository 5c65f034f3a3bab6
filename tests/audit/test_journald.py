"""The trail on a real journald: its explanations, both sinks at once, and `fastlymcpd audit` on either."""

import dataclasses
import json
import re
from contextlib import closing

import pytest

from fastlymcpd.audit.events import Event
from fastlymcpd.audit.journal import JournalSink
from fastlymcpd.audit.log import AuditLog
from tests.support.audit import read_records
from tests.support.journald import CATALOG, Journald
from tests.support.server import COMMAND, Server
from tests.support.waiting import wait_until

pytestmark = pytest.mark.extended

FILE = "/var/log/fastlymcpd/audit.jsonl"


@pytest.fixture
def journald():
    with Journald() as journald:
        yield journald


def in_journal(journald):
    output = journald.run("journalctl", "--identifier=fastlymcpd", "--output=cat", "--output-fields=FASTLYMCPD_JSON")
    return [json.loads(line) for line in output.stdout.splitlines()]


def worst_case(event):
    """With no field that may be left out, and every other as long as it can be."""

    def value(field):
        if "None" in str(field.type):
            return None
        return {f"key{number}": "long " * 20 for number in range(9)} if "dict" in str(field.type) else "long " * 300

    return event(**{field.name: value(field) for field in dataclasses.fields(event)})


def test_journalctl_fills_in_every_field_that_an_explanation_names(journald):
    events = Event.__subclasses__()
    with closing(AuditLog(JournalSink(journald.socket))) as log:
        for event in events:
            log.emit(worst_case(event))
    wait_until(lambda: len(in_journal(journald)) == len(events))
    explained = journald.run("journalctl", "--identifier=fastlymcpd", "--catalog").stdout
    assert explained.count("Defined-By: fastlymcpd") == len(events)
    # A name with a digit stays as it is, and one whose value is absent or too long only loses its @ signs.
    assert len(re.findall(r"FASTLYMCPD_\w+", explained)) == len(
        re.findall(r"(?<!@)FASTLYMCPD_\w+", CATALOG.read_text())
    )


def test_both_sinks_get_the_same_records_and_audit_says_which_it_read(journald, fastly):
    (journald.root / FILE[1:]).parent.mkdir()
    config = f'audit.sink = "both"\naudit.file = "{FILE}"\n'
    server = Server(fastly, config=config)
    server._arguments = [
        *journald.inside,
        *(each for each in server._arguments if each not in ("--audit-log", server.audit_path)),
    ]
    with server:
        server.execute(fastly.add_token(), "await serviceApi.listServices(); await serviceApi.listServices()")
        assert server.stop() == 0
        records = read_records(journald.root / FILE[1:])
        assert [record["seq"] for record in records] == [1, 2, 3, 4, 5]
        wait_until(lambda: in_journal(journald) == records)

        audit = (COMMAND, "audit", "--config", server.directory / "config.toml")
        from_file, from_journal = journald.run(*audit), journald.run(COMMAND, "audit", "--unit", "fastlymcpd")
        assert from_file.stdout.count("ServiceApi.listServices") == 2
        assert from_journal.stdout == from_file.stdout
        assert from_file.stderr.replace("[fastlymcpd] ", "").splitlines() == [
            f"reading {FILE}",
            "the journal has records too; --unit fastlymcpd.service reads them",
        ]
        assert from_journal.stderr.replace("[fastlymcpd] ", "").splitlines() == [
            "reading the journal of fastlymcpd.service",
            f"{FILE} has records too; --file reads them",
        ]
        for source in ((), ("--unit", "fastlymcpd")):
            assert " too" not in journald.run(*audit, *source, "--since", "2999-01-01").stderr

        (server.directory / "config.toml").write_text("half an edit")
        assert journald.run(*audit).stdout == from_file.stdout
        (journald.root / FILE[1:]).unlink()
        assert journald.run(*audit).stdout == from_file.stdout
