"""A throwaway PostgreSQL cluster on loopback, which a test can stop, freeze and start again.

    async def test_something(postgres, tmp_path):
        changes = await postgres.new_database(tmp_path)  # the [changes] table of a config

tests/conftest.py has the `postgres` fixture.
"""

import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

import asyncpg
import psutil
import pytest

from tests.support.waiting import wait_until

USER = "fastlymcpd"


def _programs():
    if initdb := shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None):
        return Path(initdb).resolve().parent
    return (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed; run .ci/need postgres")


class Cluster:
    def __init__(self):
        self._programs = _programs()
        self._scratch = tempfile.TemporaryDirectory(prefix="fastlymcpd-postgres-")
        self.data = Path(self._scratch.name, "data")
        self.password = secrets.token_hex(8) + " /@:#?"
        self._process = None
        self._popen = {"cwd": self._scratch.name, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # which PostgreSQL refuses to run as
            nobody = pwd.getpwnam("nobody")
            os.chown(self._scratch.name, nobody.pw_uid, nobody.pw_gid)
            self._popen |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def __enter__(self):
        password_file = self.data.with_name("password")
        password_file.write_text(self.password)
        password_file.chmod(0o644)
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--auth=scram-sha-256", f"--pwfile={password_file}"]
        subprocess.run([self._programs / "initdb", *options, "-U", USER, self.data], check=True, **self._popen)
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._scratch.cleanup()

    def start(self):
        options = ["-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-c", "fsync=off", "-c", "shared_buffers=16MB"]
        log = self.data.with_name("log")
        with log.open("w") as stderr:
            self._process = subprocess.Popen(
                [self._programs / "postgres", "-D", self.data, *options], stderr=stderr, **self._popen
            )

        def is_ready():
            assert self._process.poll() is None, log.read_text()
            return "ready to accept connections" in log.read_text()

        wait_until(is_ready)

    def stop(self):
        """As in a crash: connections are cut, and the next start recovers from the log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def frozen(self):
        """Connections stay open, and nothing is answered."""
        server = psutil.Process(self._process.pid)
        server.suspend()
        family = [*server.children(), server]
        try:
            _signal(family, signal.SIGSTOP)
            yield
        finally:
            _signal(family, signal.SIGCONT)

    @asynccontextmanager
    async def connect(self, url=None):
        connection = await asyncpg.connect(url or self._url("postgres"), password=self.password, ssl=False)
        try:
            yield connection
        finally:
            await connection.close()

    async def new_database(self, directory):
        """Gives the settings for an empty database, whose key and password it writes to files in `directory`."""
        name = "test_" + secrets.token_hex(6)
        async with self.connect() as connection:
            await connection.execute(f"CREATE DATABASE {name}")
        key, password = Path(directory, f"{name}.key"), Path(directory, f"{name}.password")
        for file, text in ((key, secrets.token_hex(32)), (password, self.password)):
            file.touch(0o600)
            file.write_text(text + "\n")
        return {"store": self._url(name), "key_file": str(key), "password_file": str(password)}

    def _url(self, database):
        return f"postgresql://{USER}@127.0.0.1:{self.port}/{database}"


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
