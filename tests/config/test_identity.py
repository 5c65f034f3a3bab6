"""The settings of sign-in, and the files of held tokens and named deployment tokens."""

import codecs
import re
import secrets
import tomllib
from pathlib import Path

import pytest

from fastlymcpd.auth.keys import key_hash, new_key
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import read_deployment_tokens, read_held_tokens
from fastlymcpd.config.identity import GrantSettings
from fastlymcpd.config.load import load_settings
from fastlymcpd.config.settings import Settings
from tests.support.grants import grant, named_keys, write_secret

KEY, SECRET = new_key(), secrets.token_hex(16)
GRANT = grant(keys=["ci"], token_file="/held")
OIDC = '[identity.oidc]\nissuer = "https://login.example.com"\nresource = "https://mcp.example.com/mcp"\n'
MISTAKES = {
    "need at least one [[identity.grants]]": OIDC,
    "needs an [identity.oidc] table": grant(groups=["cdn"], token_file="/held"),
    "needs `subjects`, `groups` or `keys`": grant(token_file="/held"),
    "either `token_file` or `token_credential`": GRANT + 'token_credential = "held"',
    "no wildcards": OIDC + grant(groups=["*"], token_file="/held"),
    "identity.oidc.issuer": OIDC.replace("https://login", "http://login") + GRANT,
    "without the /.well-known/ part": OIDC.replace('com"', 'com/.well-known/openid-configuration"') + GRANT,
    "identity.oidc.resource: is required": OIDC.partition("resource")[0] + GRANT,
    "never the key itself": f'[identity.keys]\nci = "{KEY}"\n{GRANT}',
    "the same hash": named_keys(ci=KEY, other=KEY) + GRANT,
    "identity.grants[0].token": GRANT + f'token = "{KEY}"',
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_mistake_is_named_and_no_secret_is_quoted(tmp_path, said):
    with pytest.raises(ConfigError, match=re.escape(said)) as raised:
        load_settings(write_secret(tmp_path / "config.toml", MISTAKES[said]), {})
    assert KEY not in str(raised.value)


def test_the_guides_settings_are_valid():
    guide = (Path(__file__).parents[2] / "docs/sign-in.md").read_text().replace("sha256:...", key_hash(KEY))
    blocks = re.findall(r"```toml\n(.*?)```", guide, re.DOTALL)
    assert len(blocks) > 3
    for block in blocks:
        Settings.model_validate(tomllib.loads(block + GRANT))


@pytest.mark.parametrize("saved", ["{}", "{}\r\n", codecs.BOM_UTF8.decode() + "{}\n\n", "# made in May\n {} \n"])
def test_token_files_as_people_save_them(tmp_path, saved):
    file = write_secret(tmp_path / "token", saved.format(SECRET))
    assert read_held_tokens([GrantSettings(keys=("ci",), token_file=file)], {})[str(file)].token == SECRET
    found = read_deployment_tokens(write_secret(file, saved.format(f"laptops: {SECRET}")))
    assert (found.deployment_token_names, found.deployment_tokens) == (("laptops",), (SECRET,))


def test_a_deployment_token_is_not_taken_for_a_name(tmp_path):
    with pytest.raises(ConfigError, match="line 1 is not a token"):
        read_deployment_tokens(write_secret(tmp_path / "token", f"{SECRET}: laptops"))


def test_a_held_token_that_others_can_read_or_that_systemd_did_not_give_is_refused(tmp_path):
    (file := write_secret(tmp_path / "token", SECRET)).chmod(0o640)
    with pytest.raises(ConfigError, match="chmod 600"):
        read_held_tokens([GrantSettings(keys=("ci",), token_file=file)], {})
    for environ in ({}, {"CREDENTIALS_DIRECTORY": str(tmp_path)}):
        with pytest.raises(ConfigError, match="LoadCredential="):
            read_held_tokens([GrantSettings(keys=("ci",), token_credential="absent")], environ)
