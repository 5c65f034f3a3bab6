import os

import pytest

from fastlymcpd.config import files
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.load import load_config
from fastlymcpd.supervisor.root import source
from fastlymcpd.supervisor.root.source import ConfigSource

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
RULE = "[[policy.rules]]\ntokens = ['{}']\nread_only = true\n"


@pytest.fixture
def load(tmp_path):
    (tmp_path / "conf.d").mkdir(0o755)

    def load(main="", drop_ins=None, environ=None):
        (tmp_path / "config.toml").write_text(main)
        for name, text in (drop_ins or {}).items():
            (tmp_path / "conf.d" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "config.toml", environ or {})

    return load


def test_later_files_win_key_by_key_and_variables_win_over_all(load, tmp_path):
    drop_ins = {
        "20-b.toml": "\ufeff[http]\r\nport = 3\r\nallow_hosts = ['b.example']",
        "10-a.toml": "[http]\nport = 2\npath = '/a'\nidle_seconds = 2".encode("utf-16"),
    }
    main = "[http]\nport = 1\nallow_hosts = ['a.example']\nallow_network = true"
    loaded = load(main, drop_ins, {"FASTLYMCPD_HTTP_IDLE_SECONDS": "4"})
    http = loaded.settings.http
    assert (http.allow_network, http.path, http.port, http.idle_seconds) == (True, "/a", 3, 4)
    assert (http.allow_hosts, loaded.warnings) == (["b.example"], ())
    assert [file.name for file in loaded.files] == ["config.toml", "10-a.toml", "20-b.toml"]
    origins = [loaded.origins[f"http.{key}"] for key in ("allow_network", "path", "port", "idle_seconds")]
    assert origins == [*map(str, loaded.files), "FASTLYMCPD_HTTP_IDLE_SECONDS"]


def test_rules_add_up(load):
    loaded = load(RULE.format("a"), {"1.toml": RULE.format("b") + RULE.format("c"), "2.toml": RULE.format("d")})
    assert [rule.tokens for rule in loaded.settings.policy.rules] == [("a",), ("b",), ("c",), ("d",)]


@pytest.mark.parametrize(("later", "warned"), [("['b.*']", True), ("[]", True), ("['b.*', 'a.*']", False)])
def test_dropping_an_entry_that_forbids_something_is_warned_of(load, later, warned):
    warnings = load("policy.deny = ['a.*']", {"x.toml": f"policy.deny = {later}"}).warnings
    assert ["x.toml: policy.deny: replaces the list in" in each for each in warnings] == [True] * warned


def test_only_toml_files_are_read_and_a_likely_misnaming_is_warned_of(load):
    quiet, misnamed = [".#a.toml", "a.toml~", "a.toml.dpkg-old", "a.toml.disabled"], ["a.TOML", "a.conf", "a.toml.txt"]
    loaded = load("", dict.fromkeys(quiet + misnamed, "policy.read_only = true"))
    assert not loaded.settings.policy.read_only
    assert [each.partition(" is not read")[0].rpartition("/")[2] for each in loaded.warnings] == misnamed


@pytest.mark.parametrize(
    ("main", "drop_in", "words"),
    [
        ("http.port = 1", "http.prot = 1", r"^\S+/x.toml: http.prot: unknown key"),
        ("http.prot = 1", "http.port = 1", r"^\S+/config.toml: http.prot: unknown key"),
        ("", "[htpp]", r"^\S+/x.toml: htpp: unknown key"),
        ("", "port = ", r"^\S+/x.toml: not valid TOML"),
        ("", "a" + ".a" * 2000 + " = 1", r"^\S+/x.toml: "),
        (RULE.format("a"), RULE.format("a b"), r"^\S+/x.toml: policy.rules\[1\].tokens\[0\]: "),
        (RULE.format("a b"), RULE.format("a"), r"^\S+/config.toml: policy.rules\[0\].tokens\[0\]: "),
        ("audit.sink = 'stdout'", "audit.file = '/a'", r"^\S+/config.toml and \S+/x.toml: audit: "),
        ("[policy.rules]\ntokens = ['a']", RULE.format("b"), r"x.toml: policy.rules: .* but a \[table\] in \S+/config"),
        (RULE.format("a"), "policy.rules = []", r"x.toml: policy.rules: is a value here"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_that_has_it(load, main, drop_in, words):
    with pytest.raises(ConfigError, match=words):
        load(main, {"x.toml": drop_in})


@pytest.mark.parametrize("name", ["conf.d", "conf.d/x.toml"])
def test_a_broken_link_is_not_skipped(load, tmp_path, name):
    if name == "conf.d":
        (tmp_path / name).rmdir()
    (tmp_path / name).symlink_to("absent")
    with pytest.raises(ConfigError, match=f"{name}: No such file"):
        load()


def test_drop_ins_apply_without_the_default_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "DEFAULT_PATH", tmp_path / "config.toml")
    assert load_config(None, {}).files == ()
    (tmp_path / "conf.d").mkdir()
    (tmp_path / "conf.d/x.toml").write_text("policy.read_only = true")
    assert load_config(None, {}).settings.policy.read_only
    with pytest.raises(ConfigError, match="No such file"):
        load_config(tmp_path / "config.toml", {})


@needs_root
def test_a_strangers_directory_beside_the_config_is_refused(load, tmp_path):
    os.chown(tmp_path / "conf.d", 64001, -1)
    with pytest.raises(ConfigError, match="belongs to uid 64001"):
        load()
    os.chown(tmp_path / "config.toml", 64001, -1)
    assert load("", {"x.toml": "http.port = 1"}).settings.http.port == 1


@needs_root
@pytest.mark.parametrize("name", ["conf.d", "conf.d/x.toml"])
def test_root_refuses_what_others_can_change(load, tmp_path, monkeypatch, name):
    load("", {"x.toml": "http.port = 1"})
    (tmp_path / "config.toml").unlink()
    for module in (files, source):
        monkeypatch.setattr(module, "DEFAULT_PATH", tmp_path / "config.toml")
    assert ConfigSource.for_inspection(None, {}, ()).settings().http.port == 1
    (tmp_path / name).chmod(0o775)
    with pytest.raises(ConfigError, match=f"chmod go-w {tmp_path / name}$"):
        ConfigSource.for_inspection(None, {}, ()).settings()
