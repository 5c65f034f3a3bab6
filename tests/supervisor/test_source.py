"""A deployment token that the operator has put in place is used, or stops the start. It is never done without."""

import os

import pytest
from pydantic import TypeAdapter

from fastlymcpd.config import files
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import PLACEHOLDER, Credentials, StoreSecrets
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.root import source
from fastlymcpd.supervisor.root.source import ConfigSource


@pytest.fixture
def token_file(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "UNIT_TOKEN_FILE", tmp_path / "in-etc")
    return source.UNIT_TOKEN_FILE


def tokens(tmp_path, from_systemd):
    environ = {}
    if from_systemd:
        (tmp_path / "deployment-token").write_bytes(from_systemd)
        environ["CREDENTIALS_DIRECTORY"] = str(tmp_path)
    return ConfigSource(None, environ, (), root_only=False).credentials(Settings()).deployment_tokens


@pytest.mark.parametrize("from_systemd", [None, PLACEHOLDER])
def test_the_file_counts_where_systemd_gave_nothing(tmp_path, token_file, from_systemd):
    assert tokens(tmp_path, from_systemd) == ()
    token_file.symlink_to(tmp_path / "target")
    with pytest.raises(ConfigError, match="No such file"):
        tokens(tmp_path, from_systemd)
    (tmp_path / "target").write_text("direct\n")
    assert tokens(tmp_path, from_systemd) == ("direct",)
    assert tokens(tmp_path, b"loaded") == ("loaded",)


@pytest.mark.parametrize(("mode", "warned"), [(0o600, False), (0o644, True)])
def test_a_token_that_all_can_read_is_warned_of(tmp_path, token_file, caplog, mode, warned):
    token_file.write_text("direct")
    token_file.chmod(mode)
    tokens(tmp_path, None)
    assert ("chmod 600" in caplog.text) is warned


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_inspects_the_services_config_by_the_supervisors_rules(tmp_path, monkeypatch):
    (config := tmp_path / "config.toml").touch()
    config.chmod(0o666)
    assert ConfigSource.for_inspection(config, {}, ()).settings() == Settings()
    for module in (files, source):
        monkeypatch.setattr(module, "DEFAULT_PATH", config)
    with pytest.raises(ConfigError, match="chmod go-w"):
        ConfigSource.for_inspection(None, {}, ()).settings()


def test_the_stores_secrets_reach_a_listener_and_a_bad_one_stops_only_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "UNIT_CREDENTIALS", tmp_path / "etc")
    config = ConfigSource(None, {"CREDENTIALS_DIRECTORY": str(tmp_path)}, (), root_only=False)
    (tmp_path / "store-key").write_text("ab" * 32)
    (tmp_path / "store-password").write_bytes(PLACEHOLDER)
    sent = TypeAdapter(Credentials).dump_json(config.credentials(Settings()))
    assert TypeAdapter(Credentials).validate_json(sent).store == StoreSecrets(key="ab" * 32)
    (tmp_path / "store-key").write_text("short")
    assert "64 hex digits" in config.credentials(Settings()).store.error


def test_root_reads_no_secret_of_the_store_from_a_file_that_others_can_replace(tmp_path):
    (tmp_path / "password").write_text("secret")
    (tmp_path / "password").chmod(0o666)
    settings = Settings.model_validate({"changes": {"password_file": str(tmp_path / "password")}})
    assert ConfigSource(None, {}, (), root_only=False).store_secrets(settings).password == "secret"
    refused = ConfigSource(None, {}, (), root_only=True).store_secrets(settings)
    assert (refused.password, "writable by users other than root" in refused.error) == (None, True)


def test_a_file_among_the_credentials_that_nothing_uses_is_warned_of(tmp_path, token_file, monkeypatch, caplog):
    monkeypatch.setattr(source, "UNIT_CREDENTIALS", tmp_path)
    (tmp_path / "fastly").mkdir()
    for name in ("deployment_token", "store-key", "cdn", "ci.cred"):
        (tmp_path / name).write_text("ab" * 32)
    grants = [{"keys": ["a"], "token_file": str(tmp_path / "cdn")}, {"keys": ["b"], "token_credential": "ci"}]
    ConfigSource(None, {}, (), root_only=False).credentials(Settings.model_validate({"identity": {"grants": grants}}))
    (warning,) = (message for message in caplog.messages if "no setting names" in message)
    assert f"{tmp_path}/deployment_token'" in warning
