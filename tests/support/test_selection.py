"""Which target a test lands in, and the check that CI left none out."""

import pytest

PLUGIN = ("-p", "tests.support.selection", "-p", "no:asyncio", "--import-mode=importlib")


@pytest.fixture
def suite(pytester):
    pytester.makeini("[pytest]\nmarkers = slow")
    pytester.makepyfile(
        test_plain="""
            import pytest
            @pytest.fixture
            def server(): pass
            def test_in_process(): pass
            def test_with_the_fixture(server): pass
            def test_needs_more(): pytest.skip("not here")
        """,
        test_property="from hypothesis import given, strategies\n@given(strategies.none())\ndef test_given(x): pass",
        test_command="from tests.support.server import COMMAND\ndef test_command(): pass",
        test_supervised="from tests.support.supervised import Supervised\ndef test_supervised(): pass",
    )
    return lambda *arguments: pytester.runpytest_inprocess(*PLUGIN, *arguments)


def test_a_test_that_starts_the_daemon_or_checks_a_property_is_slow_without_a_mark(suite):
    listed = suite("-m", "slow", "--collect-only", "-q").outlines
    names = {line.partition("::")[2] for line in listed if "::" in line}
    assert names == {"test_command", "test_given", "test_supervised", "test_with_the_fixture"}


def test_the_check_names_what_no_run_selected_and_what_was_skipped(suite):
    suite("--record=ran", "-m", "slow").assert_outcomes(passed=4)
    partial = suite("--check-record=ran")
    assert partial.ret == pytest.ExitCode.TESTS_FAILED
    partial.stdout.fnmatch_lines(["NOT RUN: *::test_in_process", "NOT RUN: *::test_needs_more", "* 4 of the 6 tests."])

    suite("--record=ran", "-m", "not slow").assert_outcomes(passed=1, skipped=1)
    whole = suite("--check-record=ran")
    assert whole.ret == pytest.ExitCode.OK
    whole.stdout.fnmatch_lines(["skipped on this host: *::test_needs_more", "* 6 of the 6 tests."])


def test_the_check_fails_on_a_file_that_cannot_be_collected(suite, pytester):
    suite("--record=ran")
    pytester.makepyfile(test_broken="import missing_module")
    assert suite("--check-record=ran").ret == pytest.ExitCode.TESTS_FAILED
