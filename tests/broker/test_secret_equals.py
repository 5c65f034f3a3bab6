"""`fastly.secretEquals` checks a known value, and is of no use for finding one."""

import json

import pytest

from fastlymcpd.broker.errors import CallError, Refused
from fastlymcpd.broker.secrets import compare
from fastlymcpd.broker.secrets.compare import PER_EXECUTION, PER_WINDOW, Comparer, GuessLedger
from fastlymcpd.shield.fields import FieldCipher

CIPHER = FieldCipher.for_token("token")
SEALED = CIPHER.seal("right")


def execution(ledger, principal="me", cipher=CIPHER):
    comparer = Comparer(ledger, principal, cipher)
    return lambda sealed, candidate: comparer.equals(json.dumps({"sealed": sealed, "candidate": candidate}).encode())


@pytest.fixture
def equals():
    return execution(GuessLedger(lambda: 0))


def test_wrappers_are_compared_by_what_they_hold(equals):
    assert equals(SEALED, "right")
    assert equals("right", SEALED)
    assert equals(f"https://me:{SEALED}@h", "https://me:right@h")
    assert not equals(SEALED, "righ")
    assert not equals(None, "right")
    assert execution(GuessLedger(lambda: 0), cipher=None)("right", "right")


@pytest.mark.parametrize("sealed", [SEALED[:-2], FieldCipher.for_token("other").seal("right"), 1, SEALED * 17])
def test_what_can_not_be_compared_is_an_error_rather_than_false(equals, sealed):
    with pytest.raises(CallError):
        equals(sealed, "right")


def test_a_rotation_check_over_hundreds_of_endpoints_works(equals):
    endpoints = [SEALED, CIPHER.seal("old")] * 200 + [CIPHER.seal(f"old {number}") for number in range(300)]
    assert sum(equals(each, "right") for each in endpoints) == 200


@pytest.mark.parametrize(
    "guess",
    [lambda text: (SEALED, text), lambda text: (CIPHER.seal(text), SEALED), lambda text: (SEALED + text, text * 2)],
    ids=["plainly", "sealed and swapped", "padded"],
)
def test_past_the_limit_even_the_right_guess_is_refused(equals, guess):
    assert not any(equals(*guess(str(number))) for number in range(PER_EXECUTION.per_secret))
    with pytest.raises(Refused):
        equals(*guess("right"))
    assert equals(CIPHER.seal("another"), "another")


def test_the_limit_outlasts_an_execution_but_not_the_hour_and_is_each_callers_own():
    now = [0]
    ledger = GuessLedger(lambda: now[0])
    assert not any(execution(ledger)(SEALED, str(number)) for number in range(PER_WINDOW.per_secret))
    with pytest.raises(Refused):
        execution(ledger)(SEALED, "right")
    assert execution(ledger, "colleague")(SEALED, "right")
    now[0] = compare.WINDOW_SECONDS
    assert execution(ledger)(SEALED, "right")


def test_wrong_guesses_at_many_credentials_are_limited_too(equals):
    assert not any(equals(CIPHER.seal(str(number)), "x") for number in range(PER_EXECUTION.in_all))
    with pytest.raises(Refused):
        equals(SEALED, "right")


async def test_a_comparison_is_audited_without_its_values(fastly, brokers, run, trail):
    sealed = FieldCipher.for_token(brokers.token.secret).seal("hunter2")
    answers = [await run.call(compare.NAME, sealed=sealed, candidate=each) for each in ("hunter2", "hunter3")]
    records = trail.records()
    assert answers == [record["matched"] for record in records] == [True, False]
    assert {record["operation"] for record in records} == {compare.NAME}
    assert "hunter" not in str(records)
    assert not fastly.requests


async def test_a_hint_names_it_once_a_sealed_value_met_a_comparison(run, service, draft):
    comparisons = ["e.password === 'x'", "want !== e?.token", "e['secret_key'] == x", "old.includes(e.password)"]
    assert not run.session.hints_about(comparisons[0])
    service.version(1).add_logging("sftp")
    await run.call("LoggingSftpApi.listLogSftp", **draft)
    assert all(run.session.hints_about(code) == [compare.COMPARISON_HINT] for code in comparisons)
    assert not any(map(run.session.hints_about, ["e.name === 'x'", "e.password !== null", "f({token: e.token})"]))
