"""What can and can't be opened. Every file here, inside the directory or beside it, is the test's own."""

import os
import socket
import stat
from pathlib import Path

import pytest

from fastlymcpd.app.input_directory import open_input_directory
from fastlymcpd.app.options import REMOTE, STDIO
from fastlymcpd.broker.errors import CallError
from fastlymcpd.broker.files import directory as module
from fastlymcpd.broker.files.directory import CHUNK_BYTES, InputDirectory
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.settings import Settings
from tests.support.fastly import random_text

AMPLE = 10**7


@pytest.fixture
def outside(tmp_path):
    (path := tmp_path / "outside").write_text("outside")
    return path


def refusal(directory, name, limit=AMPLE):
    with pytest.raises(CallError) as raised:
        directory.read(name, limit)
    return str(raised.value)


def test_files_at_any_depth_are_read_with_their_digest(folder):
    (folder / "a b").mkdir()
    (folder / "a b/é.txt").write_text("abc")
    pin, data = InputDirectory(folder).read("./a b/é.txt", 3)
    assert (data, pin["size"], pin["sha256"][:16]) == (b"abc", 3, "ba7816bf8f01cfea")
    assert "has 3 bytes, and the limit for this use is 2" in refusal(InputDirectory(folder), "a b/é.txt", 2)


def test_no_name_or_link_leads_out(folder, outside):
    (folder / "sub").mkdir()
    (folder / "link").symlink_to(outside)
    (folder / "up").symlink_to("..")
    (folder / "hard").hardlink_to(outside)
    expected = {
        "../outside": "holds `..`",
        "sub/../../outside": "holds `..`",
        str(outside): "starts with `/`",
        "link": "symbolic link",
        "up/outside": "symbolic link",
        "hard": "another hard link",
    }
    for name, why in expected.items():
        assert (folder / name).read_text() == "outside"
        assert why in refusal(InputDirectory(folder), name)


@pytest.mark.parametrize("name", ["", ".", "a\0b", "a\nb", "\ud800", "x" * 2000])
def test_what_is_no_name_is_refused(folder, name):
    assert "not the name of an input file" in refusal(InputDirectory(folder), name)


def test_only_regular_files_are_opened(folder, monkeypatch):
    os.mkfifo(folder / "fifo")
    (folder / "sub").mkdir()
    monkeypatch.chdir(folder)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
    for name in ("fifo", "sub", "socket"):
        assert "not a regular file" in refusal(InputDirectory(folder), name)
    assert "does not exist" in refusal(InputDirectory(folder), "missing")
    assert "does not exist" in refusal(InputDirectory(folder), "fifo/below")


def test_a_device_is_refused(folder):
    try:
        os.mknod(folder / "null", stat.S_IFCHR | 0o600, Path(os.devnull).stat().st_rdev)
    except PermissionError:
        pytest.skip("making a device needs CAP_MKNOD")
    assert "not a regular file" in refusal(InputDirectory(folder), "null")


def test_a_swap_after_the_check_changes_nothing(folder, outside, monkeypatch):
    (path := folder / "data").write_text("inside")
    check = module._check_plain

    def check_then_swap(*arguments):
        check(*arguments)
        path.unlink()
        path.symlink_to(outside)

    monkeypatch.setattr(module, "_check_plain", check_then_swap)
    assert InputDirectory(folder).read("data", AMPLE)[1] == b"inside"
    assert path.read_text() == "outside"


def test_a_hard_link_that_is_removed_once_it_is_open_is_still_refused(folder, outside, monkeypatch):
    (path := folder / "data").hardlink_to(outside)
    real_open = os.open

    def open_then_swap(name, *arguments, **options):
        fd = real_open(name, *arguments, **options)
        if name == "data":
            path.unlink()
            path.write_text("inside")
        return fd

    monkeypatch.setattr(os, "open", open_then_swap)
    assert "changed" in refusal(InputDirectory(folder), "data")
    assert outside.stat().st_nlink == 1


def test_the_directory_may_be_made_again_but_not_become_a_link(folder, outside):
    directory = InputDirectory(folder)
    folder.rmdir()
    folder.symlink_to(outside.parent)
    assert "symbolic link" in refusal(directory, "outside")
    folder.unlink()
    folder.mkdir()
    (folder / "new").write_text("new")
    assert directory.read("new", AMPLE)[1] == b"new"


def test_a_file_that_grows_while_it_is_read_is_refused(folder):
    (path := folder / "log").write_bytes(bytes(CHUNK_BYTES))
    chunks = InputDirectory(folder).chunks("log", AMPLE)
    next(chunks)
    with path.open("ab") as file:
        file.write(b"more")
    with pytest.raises(CallError, match="changed while"):
        next(chunks)


def test_no_descriptor_is_left_open(folder):
    (folder / "data").write_text("x")
    (folder / "link").symlink_to("data")
    directory, before = InputDirectory(folder), len(list(Path("/proc/self/fd").iterdir()))
    directory.read("data", AMPLE)
    for name, limit in (("link", 1), ("missing", 1), ("data", 0)):
        refusal(directory, name, limit)
    assert len(list(Path("/proc/self/fd").iterdir())) == before


def test_the_servers_own_files_are_refused_inside_the_directory(folder):
    token = random_text(32)
    own = ["token", "key", "bearer", "audit", "db-key", "db-password", "creds/any", "private/x"]
    own += ["state/changes.db", "state/store-key", "state/any"]
    settings = {
        "inputs": {"directory": folder, "exclude": [folder / "private"]},
        "api": {"token_file": folder / "token"},
        "secrets": {"key_file": folder / "key"},
        "http": {"auth_token_file": folder / "bearer"},
        "audit": {"file": folder / "audit"},
        "changes": {"key_file": folder / "db-key", "password_file": folder / "db-password"},
    }
    environ = {"STATE_DIRECTORY": str(folder / "state"), "CREDENTIALS_DIRECTORY": str(folder / "creds")}
    directory = open_input_directory(Settings.model_validate(settings), Credentials(api_token=token), STDIO, environ)
    for name in (*own, "other"):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("x")
    (folder / ".env").write_bytes(b"#" * (CHUNK_BYTES - 16) + token.encode())
    for name in own:
        assert InputDirectory(folder).read(name, AMPLE)[1] == b"x"
        assert "the server's own" in refusal(directory, name)
    assert "holds the server's own token" in refusal(directory, ".env")
    assert directory.read("other", AMPLE)[1] == b"x"


def test_remote_mode_has_no_directory(folder, caplog):
    assert open_input_directory(Settings(inputs={"directory": folder}), Credentials(), REMOTE, {}) is None
    assert "ignored in remote mode" in caplog.text


@pytest.mark.parametrize(("name", "why"), [("missing", "No such file"), ("outside", "not a directory")])
def test_a_bad_directory_stops_the_start(outside, name, why):
    with pytest.raises(ConfigError, match=why):
        InputDirectory(Path(outside.parent, name))
