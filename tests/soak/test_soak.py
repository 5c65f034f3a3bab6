"""A short soak passes every check, and each check fails once that run's evidence is doctored."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from fastlymcpd.config.base import MIB
from tests.soak import checks, host
from tests.soak.evidence import AS_JSON
from tests.soak.snippets import WRITES

pytestmark = [pytest.mark.extended, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    if obstacle := host.obstacle():
        pytest.skip(obstacle)
    saved = tmp_path_factory.mktemp("soak") / "evidence.json"
    command = [sys.executable, "-m", "tests.soak", "--seconds", "6", "--seed", "1", "--evidence", saved]
    ended = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=False)
    assert saved.exists(), ended.stderr
    return ended, saved.read_bytes()


@pytest.fixture
def evidence(run):
    return AS_JSON.validate_json(run[1])


def test_a_short_soak_passes(run):
    ended, _ = run
    assert (ended.returncode, ended.stdout.count(": ok\n")) == (0, len(checks.CHECKS)), ended.stdout


def change(items, wanted, **changes):
    """Changes the first item that is wanted. A change may be a function of that item."""
    index, item = next((index, item) for index, item in enumerate(items) if wanted(item))
    items[index] = replace(item, **{name: to(item) if callable(to) else to for name, to in changes.items()})


def is_read(exchange):
    return exchange.kind == "read" and exchange.served


def as_body(report):
    return json.dumps({"result": {"content": [{"text": json.dumps(report)}]}})


def show(evidence, text):
    change(evidence.exchanges, lambda each: is_read(each) and each.caller, body=lambda each: each.body + text)


def a_write(evidence):
    """One that Fastly accepted and its caller heard of: its mark, its arrival and its exchange."""
    exchanges = {exchange.tag: exchange for exchange in evidence.exchanges}
    for mark, arrival in checks.writes_received(evidence):
        listed = (exchanges[mark["tag"]].report or {}).get("writes", [])
        if (WRITES[mark["letter"]][0], 200) in [(write["call"], write["status"]) for write in listed]:
            return mark[0], arrival, exchanges[mark["tag"]]
    raise AssertionError("no write succeeded")


def a_planned_write(evidence, verb="PUT"):
    """One of a change that was applied: its key, its arrival and its change."""
    stored = next(each for each in evidence.changes if (each.status, each.verb) == ("applied", verb))
    received = checks.planned_writes_received(evidence)
    return *next((key, each) for key, each in received if key in stored.states and each.verb == verb), stored


def restate(evidence, state):
    key, _, stored = a_planned_write(evidence)
    change(evidence.changes, stored.__eq__, status="failed", states=stored.states | {key: state})


def reword(evidence, edit):
    _, _, exchange = a_write(evidence)
    change(evidence.exchanges, exchange.__eq__, body=as_body(edit(exchange.report)))


def without(name, fields):
    return {each: value for each, value in fields.items() if each != name}


def relist(evidence, status):
    _, _, exchange = a_write(evidence)
    writes = [write | {"status": status} for write in exchange.report["writes"] if status]
    change(evidence.exchanges, exchange.__eq__, body=as_body(exchange.report | {"writes": writes}))


def rewrite_trail(evidence, words, **fields):
    """Changes the records that hold all the words or, with no fields, removes them."""
    lines = evidence.trail.splitlines()
    chosen = [line for line in lines if all(word in line for word in words) and line.endswith("}")]
    kept = set(lines) - set(chosen)
    evidence.trail = "\n".join([*kept, *(json.dumps(json.loads(line) | fields) for line in chosen if fields)])


def grow(evidence, name, amount):
    evidence.usages[1] = replace(evidence.usages[0], **{name: getattr(evidence.usages[0], name) + amount})


def change_all(evidence, wanted, **changes):
    evidence.exchanges = [replace(each, **changes) if wanted(each) else each for each in evidence.exchanges]


def saying(words):
    return lambda exchange: words in exchange.error


def add_record(evidence, **record):
    evidence.trail += "\n" + json.dumps(record)


DOCTORINGS = {
    checks.every_request_is_answered: {
        "a dropped connection": lambda e: change(e.exchanges, is_read, status=None, body="ConnectionResetError()"),
        "a 500": lambda e: change(e.exchanges, is_read, status=500),
        "an empty error": lambda e: change(e.exchanges, is_read, body=as_body({"error": ""})),
        "an empty result": lambda e: change(e.exchanges, is_read, body=as_body({"result": None})),
    },
    checks.the_service_has_no_fault_of_its_own: {
        "an internal error": lambda e: add_record(e, event="internal_error"),
        "a crash": lambda e: add_record(e, event="execution", outcome="crashed", requestId="r"),
        "a traceback": lambda e: setattr(e, "stderr", "Traceback (most recent call last):"),
        "a failed reload": lambda e: e.failed_reloads.append("reload"),
        "a bad exit": lambda e: setattr(e, "exit_code", 1),
    },
    checks.callers_see_only_their_own_data: {
        "another's data": lambda e: show(e, e.callers[0].canary),
        "another's request": lambda e: show(e, "req-999999"),
        "a token": lambda e: show(e, e.callers[0].token),
        "a stored secret": lambda e: show(e, e.callers[0].secret),
        "a logged token": lambda e: add_record(e, event="probe", path=e.callers[0].token),
        "a write with the wrong token": lambda e: change(e.arrivals, a_write(e)[1].__eq__, token="other"),
        "a read with the wrong token": lambda e: change(
            e.arrivals, lambda each: each.verb == "GET" and "/service/" in each.path, token="other"
        ),
    },
    checks.no_write_arrives_twice: {
        "a repeat": lambda e: e.arrivals.append(a_write(e)[1]),
        "a repeat by an apply": lambda e: e.arrivals.append(a_planned_write(e)[1]),
        "a followed redirect": lambda e: e.arrivals.append(replace(a_write(e)[1], verb="GET", path="/redirected")),
        "a write with no mark": lambda e: e.arrivals.append(replace(a_write(e)[1], path="/service")),
    },
    checks.every_write_is_in_the_trail: {
        "no begin record": lambda e: rewrite_trail(e, [a_write(e)[0], '"begin"']),
        "no begin record of an apply": lambda e: rewrite_trail(e, [a_planned_write(e)[2].id, '"begin"']),
        "the wrong caller": lambda e: rewrite_trail(e, [a_write(e)[0], '"begin"'], tokenId="other"),
        "the wrong status": lambda e: rewrite_trail(e, [a_write(e)[0], '"end"'], status="not_sent"),
    },
    checks.every_write_is_in_its_result: {
        "left out": lambda e: relist(e, None),
        "listed as not sent": lambda e: relist(e, "not_sent"),
        "the wrong status": lambda e: relist(e, 500),
        "listed but never sent": lambda e: e.arrivals.remove(a_write(e)[1]),
        "sent though refused": lambda e: change(e.exchanges, a_write(e)[2].__eq__, status=429, body="{}"),
        "no target": lambda e: reword(e, lambda r: r | {"writes": [without("target", each) for each in r["writes"]]}),
        "no change": lambda e: reword(e, lambda r: without("change", r) | {"hint": ""}),
    },
    checks.every_change_is_stored_as_it_happened: {
        "one that never ended": lambda e: e.planned.append("chg_other"),
        "sent but pending": lambda e: restate(e, "pending"),
        "left as sending": lambda e: restate(e, "sending"),
        "taken but failed": lambda e: restate(e, "failed"),
        "done but never sent": lambda e: e.arrivals.remove(a_planned_write(e)[1]),
        "done but not taken": lambda e: change(e.arrivals, a_planned_write(e)[1].__eq__, applied=False),
        "the wrong status": lambda e: change(e.changes, a_planned_write(e)[2].__eq__, status="failed"),
    },
    checks.the_account_is_as_the_changes_say: {
        "an item that no change made": lambda e: e.items.append("other"),
        "an item that outlived its undo": lambda e: e.items.append(a_planned_write(e, "DELETE")[0]),
        "a lost item": lambda e: e.items.clear(),
    },
    checks.resources_return: {
        "a process": lambda e: grow(e, "processes", 1),
        "a descriptor": lambda e: grow(e, "descriptors", 1),
        "a cgroup": lambda e: grow(e, "cgroups", 1),
        "memory": lambda e: grow(e, "memory_bytes", checks.MEMORY_SLACK_BYTES + MIB),
        "a survivor": lambda e: setattr(e, "survivors", 1),
    },
    checks.overload_is_refused_quickly_and_the_rest_served: {
        "no overload": lambda e: change_all(e, bool, wave=None),
        "no refusal": lambda e: change_all(e, saying(checks.QUEUE_FULL), wave=None),
        "slow refusals": lambda e: change_all(e, saying(checks.QUEUE_FULL), seconds=600),
        "a refusal that queued": lambda e: rewrite_trail(e, ["queue_full"], queueMs=5000),
        "no execution served": lambda e: change_all(e, lambda each: each.served and each.kind == "slow", body=""),
        "no search served": lambda e: change_all(e, lambda each: each.kind == "search", body=""),
    },
    checks.every_fault_happened: {
        "no reset": lambda e: e.faults.pop("reset of a write"),
        "no reload": lambda e: e.faults.pop("reload"),
        "a reload that started nothing": lambda e: rewrite_trail(e, ['"startup"']),
        "no bomb": lambda e: change_all(e, lambda each: each.kind == "heap bomb", body=""),
        "no kill was felt": lambda e: change_all(e, saying(checks.KILLED), body=""),
        "no full disk was felt": lambda e: change_all(e, saying(checks.AUDIT_REFUSAL), body=""),
        "no hang-up was felt": lambda e: rewrite_trail(e, ['"cancelled"']),
        "no apply": lambda e: change_all(e, lambda each: each.kind == "apply", body=""),
        "no read worked": lambda e: change_all(e, is_read, body=""),
        "a token went unused": lambda e: change_all(e, lambda each: each.caller == 0, caller=1),
    },
}


@pytest.mark.parametrize(
    ("check", "doctor"),
    [
        pytest.param(check, doctor, id=f"{check.__name__}: {name}")
        for check in checks.CHECKS
        for name, doctor in DOCTORINGS[check].items()
    ],
)
def test_a_check_fails_on_doctored_evidence(evidence, check, doctor):
    before = set(check(evidence))
    doctor(evidence)
    assert set(check(evidence)) - before
