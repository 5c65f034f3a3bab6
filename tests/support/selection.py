"""A pytest plugin that marks the costly kinds of test, and proves that CI's runs together ran every test."""

import json
from pathlib import Path

import pytest
from hypothesis import is_hypothesis_test

from tests.support.server import COMMAND, Server
from tests.support.tools import open_tools

DAEMON_FIXTURES = {"server", "tools", "postgres"}


def pytest_addoption(parser):
    parser.addoption("--record", type=Path, help="add each test that runs to this file")
    parser.addoption("--check-record", type=Path, help="run nothing, and fail if this file lacks a selected test")


def pytest_configure(config):
    # xdist's workers send their reports to the controller.
    if (path := config.getoption("record")) and not hasattr(config, "workerinput"):
        config.pluginmanager.register(Recorder(path))


@pytest.hookimpl(tryfirst=True)  # Before -m reads the marks.
def pytest_collection_modifyitems(items):
    modules = {module for module in {item.module for item in items} if imports_the_daemon(module)}
    for item in items:
        if item.module in modules or DAEMON_FIXTURES.intersection(item.fixturenames) or is_hypothesis_test(item.obj):
            item.add_marker(pytest.mark.slow)


def imports_the_daemon(module):
    return any(
        value is COMMAND or value is open_tools or (isinstance(value, type) and issubclass(value, Server))
        for value in vars(module).values()
    )


class Recorder:
    def __init__(self, path):
        self._path = path

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            with self._path.open("a") as record:
                record.write(json.dumps([report.nodeid, report.outcome]) + "\n")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    if not (path := session.config.getoption("check_record")):
        return None
    if session.testsfailed:
        raise session.Failed("some test files could not be collected")
    outcomes = dict(map(json.loads, path.read_text().splitlines()))
    terminal = session.config.get_terminal_writer()
    for item in session.items:
        if outcomes.get(item.nodeid) == "skipped":
            terminal.line(f"skipped on this host: {item.nodeid}")
        elif item.nodeid not in outcomes:
            terminal.line(f"NOT RUN: {item.nodeid}")
            session.testsfailed += 1
    terminal.line(f"The record has {len(session.items) - session.testsfailed} of the {len(session.items)} tests.")
    return True
