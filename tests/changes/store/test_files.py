"""SQLite's files: where they are, who owns them, and what happens when they are missing or the disk is full."""

import os
import secrets
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from fastlymcpd.changes.store import StoreError, location, open_store, sqlite
from fastlymcpd.config.changes import ChangesSettings
from tests.support.store import make_change

SERVICE_USER = 64123
FILES = {"changes.db", "changes.db-wal", "changes.db-shm", "store-key"}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.fixture
def service(monkeypatch):
    """A directory that stands for /var/lib/fastlymcpd, beside ones for root's files and for the unit's credentials."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o755)
        state = Path(scratch, "state")
        for name in ("state", "root", "credentials"):
            state.with_name(name).mkdir(0o700)
        os.chown(state, SERVICE_USER, SERVICE_USER)
        monkeypatch.setattr(location, "SERVICE_STATE_DIRECTORY", state)
        monkeypatch.setattr(location, "UNIT_CREDENTIALS", state.with_name("credentials"))
        yield state


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({"STATE_DIRECTORY": "/a:/b", "XDG_STATE_HOME": "/x", "HOME": "/h"}, "/a"),
        ({"XDG_STATE_HOME": "/x", "HOME": "/h"}, "/x/fastlymcpd"),
        ({"STATE_DIRECTORY": "", "XDG_STATE_HOME": "relative", "HOME": "/h"}, "/h/.local/state/fastlymcpd"),
    ],
)
def test_the_directory(environ, expected, monkeypatch, tmp_path):
    monkeypatch.setattr(location, "SERVICE_STATE_DIRECTORY", tmp_path / "not-installed")
    assert location.state_directory(environ) == Path(expected)


async def test_files_are_made_on_first_use_and_are_private(tmp_path):
    state = tmp_path / "odd ?#% name"
    umask = os.umask(0)
    try:
        async with open_store(ChangesSettings(), {"STATE_DIRECTORY": str(state)}) as store:
            assert not state.exists()
            await store.add(make_change())
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()}
    finally:
        os.umask(umask)
    assert modes == dict.fromkeys(FILES, 0o600)
    assert stat.S_IMODE(state.stat().st_mode) == 0o700


async def test_a_missing_key_is_not_replaced(sqlite_place, tmp_path):
    change, key = make_change(), sqlite_place.directory / "store-key"
    async with sqlite_place.open() as store:
        await store.add(change)
    key.rename(tmp_path / "kept")
    async with sqlite_place.open() as store:
        with pytest.raises(StoreError, match="store-key, is missing"):
            await store.counts()
    assert not key.exists()
    async with sqlite_place.open(key_file=tmp_path / "kept") as store:
        assert await store.get(change.id) == change


async def test_a_file_that_is_no_database_is_left_alone(sqlite_place):
    sqlite_place.directory.mkdir()
    (sqlite_place.directory / "changes.db").write_text("notes " * 100)
    async with sqlite_place.open() as store:
        with pytest.raises(StoreError, match="not a database"):
            await store.add(make_change())
    assert (sqlite_place.directory / "changes.db").read_text() == "notes " * 100


async def test_a_removed_database_is_reported_and_then_made_anew(sqlite_place):
    change = make_change()
    async with sqlite_place.open() as store:
        await store.add(make_change())
        await store.prune()
        shutil.rmtree(sqlite_place.directory)
        with pytest.raises(StoreError):
            await store.add(change)
        await store.add(change)
    async with sqlite_place.open() as store:
        assert await store.recent(limit=5) == [change]


FULL_DISK = """
import asyncio, sys
from contextlib import suppress
from pathlib import Path
import pytest
from fastlymcpd.changes.store import StoreError
from fastlymcpd.linux import libc
from tests.support.namespaces import private_mounts
from tests.support.store import SqlitePlace, make_change, make_step

async def main(disk):
    async with SqlitePlace(disk / "state").open() as store, await store.start(make_change()) as lease:
        await lease.save([make_step(0)])
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(4 << 20))
        for attempt in (lease.save([make_step(1, error="x" * 100_000)]), store.add(make_change(code="x" * 100_000))):
            with pytest.raises(StoreError, match="full"):
                await attempt
        assert len(await store.recent(limit=5)) == 1
        (disk / "filler").unlink()
        await lease.save([make_step(2)])
        print([step.index for step in (await store.get(lease.change_id)).steps])

try:
    private_mounts()
    libc.call("mount", b"tmpfs", sys.argv[1].encode(), b"tmpfs", 0, b"size=2m")
except PermissionError:
    sys.exit(77)
asyncio.run(main(Path(sys.argv[1])))
"""


@pytest.mark.slow
def test_a_full_disk(tmp_path, pytestconfig):
    command = [sys.executable, "-c", FULL_DISK, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    if done.returncode == 77:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs a mount namespace")
    assert done.stdout == "[0, 2]\n", done.stderr
    assert done.stderr.count("can't be used") == 1


@needs_root
@pytest.mark.parametrize("protected", [True, False])
async def test_root_finds_the_services_store_and_leaves_it_the_services(service, monkeypatch, protected):
    if not protected:
        monkeypatch.setattr("fastlymcpd.linux.fsuid.access_files_as", lambda *_: None)
    own = service.with_name("root")
    async with open_store(ChangesSettings(), {"HOME": str(own), "XDG_STATE_HOME": str(own)}) as store:
        await store.add(make_change())
        owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in service.iterdir()}
        assert not list(own.iterdir())
    assert owners == dict.fromkeys(FILES, (SERVICE_USER, SERVICE_USER) if protected else (0, 0))


@needs_root
async def test_root_uses_the_key_that_the_unit_loads(service):
    change, key = make_change(), service.with_name("credentials") / "store-key"
    key.write_text(secrets.token_hex(32))
    async with open_store(ChangesSettings(key_file=key), {}) as store:
        await store.add(change)
    async with open_store(ChangesSettings(), {}) as store:
        assert await store.get(change.id) == change


@needs_root
@pytest.mark.parametrize("name", sorted(FILES))
async def test_root_refuses_a_link_in_the_services_directory(service, name):
    target = service.with_name("root") / "file"
    (service / name).symlink_to(target)
    async with open_store(ChangesSettings(), {}) as store:
        with pytest.raises(StoreError, match=f"{name} is a link"):
            await store.add(make_change())
    assert not target.exists()


@needs_root
@pytest.mark.parametrize("protected", [True, False])
async def test_a_link_that_appears_after_the_check_does_not_reach_roots_files(service, monkeypatch, protected):
    monkeypatch.setattr(sqlite, "_FILES", ())
    if not protected:
        monkeypatch.setattr("fastlymcpd.linux.fsuid.access_files_as", lambda *_: None)
    target = service.with_name("root") / "file"
    target.touch()
    (service / "changes.db").symlink_to(target)
    async with open_store(ChangesSettings(), {}) as store:
        if protected:
            with pytest.raises(StoreError, match="Permission denied"):
                await store.add(make_change())
        else:
            await store.add(make_change())
    assert (target.stat().st_size == 0) is protected
