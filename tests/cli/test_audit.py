import gzip
import json
import re
import shlex
import subprocess
import sys
import time
import tracemalloc
from datetime import UTC, datetime

import pytest

from fastlymcpd.audit.calls import Query, find_calls
from fastlymcpd.audit.events import Attribution, InternalError, RecordsDropped
from fastlymcpd.audit.record import to_json, to_record
from fastlymcpd.audit.table import json_lines, table_lines
from tests.support.audit import api_call

pytestmark = pytest.mark.slow

NOON = datetime(2024, 3, 1, 12, tzinfo=UTC).timestamp()


def line(event, at=NOON):
    return to_json(to_record(event, at)) + "\n"


def write(at=NOON, **fields):
    return line(api_call(**fields, phase="begin", status=None), at) + line(api_call(**fields), at + 2)


def audit(*arguments, env=None):
    command = [sys.executable, "-m", "fastlymcpd", "audit", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, check=False)


def call_ids(*arguments, env=None):
    done = audit("--json", *arguments, env=env)
    assert done.returncode == 0, done.stderr
    return [call["callId"] for call in json.loads(done.stdout)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.jsonl"


def test_the_table_has_a_row_for_each_call(path):
    path.write_text(
        write()
        + line(api_call(call_id=2, phase="begin", status=None), NOON + 5)
        + line(api_call(call_id=3, decision="refused", rule="policy.deny", status=None, user_id=None), NOON + 6)
        + line(InternalError(request_id=None, name="KeyError"))
    )
    done = audit("--file", path)
    operation = "VersionApi.activateServiceVersion"
    assert (done.stdout.splitlines(), done.stderr.splitlines()[0], "warning" in done.stderr) == (
        [
            f"TIME                      USER  TOKEN  SERVICE  {'OPERATION':33}  RESULT                 RESOURCES",
            f"2024-03-01T12:00:00.000Z  u1    t1     s1       {operation}  200                    version_id=2",
            f"2024-03-01T12:00:05.000Z  u1    t1     s1       {operation}  never ended            version_id=2",
            f"2024-03-01T12:00:06.000Z  -     t1     s1       {operation}  refused (policy.deny)  version_id=2",
        ],
        f"[fastlymcpd] reading {path}",
        False,
    )


def test_calls_of_one_batch_that_share_their_ids_stay_apart(path):
    path.write_text(write() + write(NOON + 1) + line(api_call(phase="begin", status=None), NOON + 9))
    calls = json.loads(audit("--file", path, "--json").stdout)
    assert [(call["time"][17:19], call.get("status"), call["ended"]) for call in calls] == [
        ("00", 200, True),
        ("01", 200, True),
        ("09", None, False),
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--since 1h --writes --service s1", [4]),
        ("--since 1h", [2, 3, 4]),
        ("--until 1d", [1]),
        ("--token t2", [3]),
        ("--user u2 --customer c2", [2]),
        ("--customer c3", []),
    ],
)
def test_filters(path, arguments, expected):
    recently = time.time() - 60
    path.write_text(
        write(call_id=1)
        + line(api_call(call_id=2, write=False, user_id="u2", customer_id="c2"), recently)
        + write(recently, call_id=3, service_id="s2", token_id="t2")
        + write(recently, call_id=4)
    )
    assert call_ids("--file", path, *arguments.split()) == expected


PEOPLE = [
    {"attribution": Attribution(subject="urn:ada", login="Ada@example.com", trace_id="trace"), "user_id": None},
    {"attribution": Attribution(subject="ci", client_request_id="job"), "user_id": None},
    {"attribution": Attribution(key="ci"), "user_id": None, "request_id": "r2"},
    {"attribution": Attribution(subject="s" * 255), "user_id": None},
    {},
    {"attribution": Attribution(login="Zo\xeb"), "user_id": None},
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        *(
            (Query(user=name), [0])
            for name in ("ada@Example.com", "login:ada@example.com", "urn:ada", "subject:urn:ada")
        ),
        (Query(user="ci"), [1, 2]),
        (Query(user="subject:ci"), [1]),
        (Query(user="key:ci"), [2]),
        (Query(user="zoe\u0308"), [5]),
        (Query(user="s" * 255), [3]),
        *((Query(user=name), [4]) for name in ("u1", "user:u1")),
        *((Query(user=name), []) for name in ("key:u1", "ada", "", "key:None", "CI")),
        (Query(request="trace"), [0]),
        (Query(request="job"), [1]),
        (Query(request="r2"), [2]),
        (Query(request=""), []),
    ],
)
def test_a_person_or_a_request_is_found_by_any_of_its_names(query, expected):
    lines = [line(api_call(call_id=number, **fields)).encode() for number, fields in enumerate(PEOPLE)]
    with find_calls(lines, query) as findings:
        assert sorted(call.call_id for call in findings.calls) == expected


def test_the_table_shows_who(path):
    path.write_text("".join(write(NOON + number, call_id=number, **fields) for number, fields in enumerate(PEOPLE)))
    names = [row.split()[1] for row in audit("--file", path).stdout.splitlines()[1:]]
    assert names == ["Ada@example.com", "subject:ci", "key:ci", "subject:" + "s" * 255, "u1", '"Zo\\u00eb"']


def numbered(instance, *numbers):
    record = to_record(InternalError(request_id=None, name="KeyError"), 0) | {"host": "a", "instance": instance}
    return "".join(to_json(record | {"seq": n, "time": f"2024-03-01T12:{n:02}:00.000Z"}) + "\n" for n in numbers)


def test_processes_that_overlap_rotations_and_unnumbered_records_are_no_gap(path):
    path.with_name("audit.jsonl.2").write_text(write() + numbered("old", 7, 8))
    path.with_name("audit.jsonl.1").write_text(numbered("old", 9) + numbered("new", 1) + numbered("old", 10))
    path.write_text(numbered("command", 1) + numbered("new", 2, 3) + numbered("old", 10, 11) + numbered("new", 2, 4))
    assert "warning" not in audit("--file", path).stderr


def test_gaps_in_the_period_are_reported_whatever_the_filters(path):
    path.write_text(numbered("one", 1, 2, 6, 7) + numbered("two\x1b", *range(20, 45, 2)))
    warnings = re.findall("warning: (.*)", audit("--file", path, "--user", "nobody").stderr)
    between = "between 2024-03-01T12:02:00.000Z and 2024-03-01T12:06:00.000Z"
    assert warnings[0] == f"missing from the trail: records 3 to 5 of instance one on a, {between}"
    assert 'record 21 of instance "two\\u001b" on a' in warnings[1]
    assert warnings[10:] == ["later gaps, which --since can show: 3"]
    assert "warning" not in audit("--file", path, "--since=2024-03-01T12:07", "--until=2024-03-01T12:19").stderr


@pytest.mark.parametrize("edge", ["--until=2024-03-01T12:00:01", "--since=2024-03-01T13:00:01+01:00"])
def test_a_write_across_the_edge_of_the_period_is_shown_as_ended(path, edge):
    path.write_text(write())
    assert [call["ended"] for call in json.loads(audit("--file", path, "--json", edge).stdout)] == [True]


def test_rotated_files_are_read_and_a_write_is_joined_across_them(path):
    begin, end = write(NOON + 20, call_id=3).splitlines(keepends=True)
    path.with_name("audit.jsonl-20240301.gz").write_bytes(gzip.compress(write(call_id=1).encode()))
    path.with_name("audit.jsonl.2").write_text(write(NOON + 10, call_id=2) + begin)
    path.with_name("audit.jsonl.2.gz").write_bytes(gzip.compress(write(NOON + 10, call_id=2).encode()))
    path.with_name("audit.jsonl.1").write_text(end)
    path.with_name("audit.jsonl.bak").write_text(write(call_id=9))
    assert call_ids("--file", path) == [1, 2, 3]


@pytest.mark.parametrize("show", [json_lines, table_lines])
def test_calls_in_any_order_are_sorted_without_being_held_in_memory(show):
    count, name = 500, "n" * 8000
    lines = (
        each.replace("NAME", f"{name}-{number}").encode()
        for number in reversed(range(count))
        for each in reversed(write(NOON + number, call_id=number, resources={"name": "NAME"}).splitlines())
    )
    tracemalloc.start()
    try:
        with find_calls(lines, Query()) as findings:
            shown = [int(text.split(f"{name}-")[1].split('"')[0]) for text in show(findings.calls) if name in text]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert shown == list(range(count))
    assert peak < count * len(name) / 4


def test_whatever_may_hide_a_call_is_said(path):
    foreign = [write()[:50], "[]", "[" * 100_000, '{"event":"api_call","time":"x"}', line(api_call(write="yes"))]
    path.write_bytes(b"\xff\0\n\n" + "\n".join([*foreign, line(RecordsDropped(count=7)), write()]).encode())
    path.with_name("audit.jsonl.1.gz").write_bytes(gzip.compress(write().encode())[:30])
    path.with_name("audit.jsonl.2.zst").touch()
    done = audit("--file", path, "--json")
    assert (done.returncode, len(json.loads(done.stdout))) == (0, 1)
    for warning in ("not audit records: 6", "may be missing: 7", ".1.gz can't be read", ".2.zst was not read"):
        assert warning in done.stderr


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_names_cannot_drive_the_terminal(path, form):
    name = "\x1b[2J\x9b\u202e\r\nboss"
    path.write_text(json.dumps(to_record(api_call(), NOON) | {"userId": name, "resources": {name: name}}))
    output = audit("--file", path, *form).stdout
    assert output.count(json.dumps(name)) == 3
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize("rest", ["", "requird = true", "[policy]\nread_only = 'yes'"])
def test_the_configured_file_is_the_default_even_if_the_config_has_a_mistake(path, tmp_path, rest):
    path.write_text(write())
    config = tmp_path / "config.toml"
    config.write_text(f'[audit]\nfile = "{path}"\n{rest}')
    assert call_ids("--config", config) == [1]


def test_a_broken_config_hides_neither_a_drop_in_nor_the_flag(path, tmp_path):
    path.write_text(write())
    config = tmp_path / "config.toml"
    config.write_text("half an edit")
    assert call_ids("--config", config, "--audit-log", path) == [1]
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/audit.toml").write_text(f'audit.file = "{path}"')
    assert call_ids("--config", config) == [1]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("", 1, "audit.jsonl can't be read: No such file"),
        ("--user group:cdn", 2, "name no groups"),
        ("--since soon", 2, "such as 30m"),
        ("--since 99999999999w", 2, "such as 30m"),
        ("--since 1h --until 2h", 2, "later than --until"),
    ],
)
def test_mistakes_get_a_clear_error(path, arguments, status, message):
    done = audit("--file", path, *arguments.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def journalctl_that_prints(directory, entries, status=0):
    """The system tests read the real journal. This one ignores its filters, and keeps them in `arguments`."""
    script = directory / "journalctl"
    output = shlex.quote("".join(json.dumps(entry) + "\n" for entry in entries))
    script.write_text(f"#!/bin/sh\nprintf '%s\\n' \"$@\" > {directory}/arguments\nprintf %s {output}\nexit {status}\n")
    script.chmod(0o755)
    return {"PATH": str(directory)}


def test_only_the_units_own_journal_records_are_trusted(tmp_path):
    senders = [("fastlymcpd.service", "journal"), ("user@1000.service", "journal"), ("fastlymcpd.service", "stdout")]
    entries = [
        {"_SYSTEMD_UNIT": unit, "_TRANSPORT": transport, "FASTLYMCPD_JSON": line(api_call(call_id=number))}
        for number, (unit, transport) in enumerate(senders)
    ]
    env = journalctl_that_prints(tmp_path, entries)
    assert call_ids("--unit", "fastlymcpd", "--since", "2024-03-01T12:00", env=env) == [0]
    filters = {"_SYSTEMD_UNIT=fastlymcpd.service", "_TRANSPORT=journal", "SYSLOG_IDENTIFIER=fastlymcpd"}
    assert {*filters, "--all", f"--since=@{NOON:.0f}"} <= set((tmp_path / "arguments").read_text().split())


def test_a_journal_that_cannot_be_read_is_an_error_and_not_an_empty_answer(tmp_path):
    missing = audit("--unit", "fastlymcpd", env={"PATH": str(tmp_path)})
    failed = audit("--unit", "fastlymcpd", env=journalctl_that_prints(tmp_path, [], status=1))
    assert (missing.returncode, failed.returncode) == (1, 1)
    assert "--file" in missing.stderr
    assert "systemd-journal" in failed.stderr


def test_the_journal_records_of_roots_commands_are_trusted_too(tmp_path):
    entries = [
        {"_UID": uid, "_TRANSPORT": transport, "FASTLYMCPD_JSON": line(api_call(call_id=number))}
        for number, (uid, transport) in enumerate([("0", "journal"), ("1000", "journal"), ("0", "stdout")])
    ]
    assert call_ids("--unit", "fastlymcpd", env=journalctl_that_prints(tmp_path, entries)) == [0]
