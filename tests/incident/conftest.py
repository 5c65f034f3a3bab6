import asyncio
import logging
import os
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pytest

from fastlymcpd.cli.main import command_parser
from tests.support.audit import read_records


@dataclass
class Done:
    status: int
    out: str
    err: str
    log: str


class Operator:
    """Runs the commands in this process, on the test's own state directory."""

    def __init__(self, directory, capfd, caplog):
        self.config, self.audit = directory / "operator.toml", directory / "operator.jsonl"
        self.config.write_text(f'audit.file = "{self.audit}"\n')
        self._capfd, self._caplog = capfd, caplog

    @property
    def state(self):
        return Path(os.environ["STATE_DIRECTORY"])

    def run(self, name, *arguments):
        self._capfd.readouterr()
        self._caplog.clear()
        status = import_module(f"fastlymcpd.cli.{name}").run(command_parser(name).parse_args(arguments))
        return Done(status, *self._capfd.readouterr(), "\n".join(self._caplog.messages))

    async def __call__(self, *arguments):
        """For a command that must succeed. Gives its output."""
        done = await asyncio.to_thread(self.run, *arguments)
        assert done.status == 0, done
        return done.out

    def records(self, event):
        return read_records(self.audit, event)


@pytest.fixture
def operator(tmp_path, capfd, caplog, monkeypatch):
    caplog.set_level(logging.WARNING)
    operator = Operator(tmp_path, capfd, caplog)
    monkeypatch.setenv("FASTLYMCPD_CONFIG", str(operator.config))
    monkeypatch.setattr("fastlymcpd.app.incident.operator_name", lambda _: "olga")
    return operator
