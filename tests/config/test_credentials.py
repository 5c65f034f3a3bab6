import os

import pytest

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import CredentialName, RawCredential, read_credentials
from fastlymcpd.config.settings import Settings
from tests.support.fastly import random_text

TOKEN, OTHER = random_text(32), random_text(32)


def read(tmp_path, section, key, content):
    (file := tmp_path / "secret").write_bytes(content)
    return read_credentials(Settings.model_validate({section: {key: str(file)}}), {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["{}", "{}\n", "{}\r\n", "  {} \t\n\n", "# rotated in May\n{}\n", "{}\xa0"])
def test_a_token_file_reads_the_same_however_it_was_saved(tmp_path, form, encoding):
    assert read(tmp_path, "api", "token_file", form.format(TOKEN).encode(encoding)).api_token == TOKEN


@pytest.mark.parametrize(
    "form", ["", "\n", '"{0}"', "FASTLY_API_TOKEN={0}", "Bearer {0}", "{0}\n{0}", "${{TOKEN}}", "#{0}"]
)
def test_what_is_not_one_token_is_refused_without_being_quoted(tmp_path, form):
    with pytest.raises(ConfigError, match="secret") as mistake:
        read(tmp_path, "api", "token_file", form.format(TOKEN).encode())
    assert TOKEN not in str(mistake.value)


def test_several_deployment_tokens(tmp_path):
    credentials = read(tmp_path, "http", "auth_token_file", f"{TOKEN}\r\n\r\n{OTHER}==".encode())
    assert credentials.deployment_tokens == (TOKEN, OTHER + "==")
    assert TOKEN not in repr(credentials)


def test_the_encryption_key(tmp_path):
    key = os.urandom(16)
    assert read(tmp_path, "secrets", "key_file", key.hex().upper().encode()).encrypt_key == key
    with pytest.raises(ConfigError, match="32 hex digits"):
        read(tmp_path, "secrets", "key_file", key.hex().encode()[1:])


def test_a_systemd_credential_wins_over_a_variable_and_only_what_is_wanted_is_read(tmp_path):
    (tmp_path / "fastly-api-token").write_text(TOKEN)
    inline, environ = (
        {CredentialName.API_TOKEN: RawCredential(OTHER, "a variable")},
        {"CREDENTIALS_DIRECTORY": str(tmp_path)},
    )
    assert read_credentials(Settings(), {}, inline=inline).api_token == OTHER
    assert read_credentials(Settings(), environ, inline=inline).api_token == TOKEN
    assert read_credentials(Settings(), environ, {CredentialName.DEPLOYMENT_TOKEN}, inline).api_token is None
