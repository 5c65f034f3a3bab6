"""A deployment token that the operator has put in place is used, or stops the start. It is never done without."""

import os

import pytest

from fastlymcpd.config import load
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.root import source
from fastlymcpd.supervisor.root.source import PLACEHOLDER, ConfigSource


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
    for module in (load, source):
        monkeypatch.setattr(module, "DEFAULT_PATH", config)
    with pytest.raises(ConfigError, match="chmod go-w"):
        ConfigSource.for_inspection(None, {}, ()).settings()
