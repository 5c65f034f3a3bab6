import secrets

import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.credentials import PLACEHOLDER, StoreSecrets, read_store_secrets
from fastlymcpd.config.load import load_settings


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:{}@db/changes",
        "postgresql://ann:{}/x?y#z@db/changes",
        "postgresql://ann@db/changes?password={}",
        "postgresql://ann@db/changes?%70assword={}",
        "postgresql://ann@db/changes?passfile={}",
        "postgresql://ann:{}",
        "host=db password={}",
    ],
)
def test_a_password_in_the_url_is_refused_and_not_quoted(url, tmp_path):
    password = "p" + secrets.token_hex(8)
    (tmp_path / "config.toml").write_text(f'changes.store = "{url.format(password)}"')
    with pytest.raises(ConfigError, match=r"changes\.store") as caught:
        load_settings(tmp_path / "config.toml", {})
    assert password not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "servers"),
    [
        ("sqlite", []),
        ("postgresql://%2Frun%2Fpostgresql/changes", []),
        ("postgres://ann@db/changes?sslmode=require", [("db", 5432)]),
        ("postgresql://ann@10.0.0.1:6432,[fd00::1]/changes", [("10.0.0.1", 6432), ("fd00::1", 5432)]),
    ],
)
def test_the_servers_of_a_url(url, servers):
    assert ChangesSettings(store=url).tcp_servers == servers


def test_where_the_stores_secrets_come_from(tmp_path):
    key, directories = secrets.token_hex(32), [tmp_path / "systemd", tmp_path]
    directories[0].mkdir()
    assert read_store_secrets(ChangesSettings(), directories) == StoreSecrets()
    (directories[0] / "store-key").write_bytes(PLACEHOLDER)
    (directories[0] / "store-password").write_text('# "a b" \r\n')
    (tmp_path / "store-key").write_text(key + "\n")
    (tmp_path / "store-password").write_text("other")
    assert read_store_secrets(ChangesSettings(), directories) == StoreSecrets(key, '# "a b" ')
    assert (
        read_store_secrets(ChangesSettings(password_file=tmp_path / "store-password"), directories).password == "other"
    )
    assert "can't read" in read_store_secrets(ChangesSettings(key_file=tmp_path / "absent"), directories).error
