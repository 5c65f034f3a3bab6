"""The server's own secrets, from files or systemd credentials. No message quotes one."""

import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.text import read_text
from fastlymcpd.config.tls import TlsFiles

# The unit's LoadCredential= reads from this directory. Its SetCredential= gives the placeholder for an absent file.
UNIT_CREDENTIALS = Path("/etc/fastlymcpd/credentials")
PLACEHOLDER = b"# unset"
STORE_KEY, STORE_PASSWORD = "store-key", "store-password"

_TOKEN = re.compile(r"[\x21-\x7e]{1,4096}")
_NOT_A_BARE_TOKEN = re.compile(r"""["'].*|\$[{(A-Z_].*|\{env:.*|[A-Z_]*(TOKEN|KEY)=.+""")


class CredentialName(StrEnum):
    """The values are the names used in systemd's LoadCredential=."""

    API_TOKEN = "fastly-api-token"
    DEPLOYMENT_TOKEN = "deployment-token"
    ENCRYPT_KEY = "encrypt-key"


@dataclass(frozen=True, slots=True)
class StoreSecrets:
    key: str | None = field(default=None, repr=False)  # 64 hex digits
    password: str | None = field(default=None, repr=False)  # PostgreSQL's
    error: str = ""  # why they could not be read, which makes the store unusable but does not stop a server


@dataclass(frozen=True, slots=True)
class Credentials:
    api_token: str | None = field(default=None, repr=False)
    deployment_tokens: tuple[str, ...] = field(default=(), repr=False)
    encrypt_key: bytes | None = field(default=None, repr=False)
    store: StoreSecrets | None = None  # set by the supervisor; otherwise the store reads them on first use
    tls: TlsFiles | None = None  # read only where HTTP is served


@dataclass(frozen=True, slots=True)
class RawCredential:
    """A credential's text, and where it came from."""

    text: str = field(repr=False)
    source: str


def read_credentials(
    settings: Settings,
    environ: Mapping[str, str],
    wanted: Collection[CredentialName] = frozenset(CredentialName),
    inline: Mapping[CredentialName, RawCredential] | None = None,
) -> Credentials:
    """A file named in the settings comes first, then a systemd credential, then one given `inline`."""
    files = {
        CredentialName.API_TOKEN: settings.api.token_file,
        CredentialName.DEPLOYMENT_TOKEN: settings.http.auth_token_file,
        CredentialName.ENCRYPT_KEY: settings.secrets.key_file,
    }
    directory = environ.get("CREDENTIALS_DIRECTORY")
    found = {name: given for name, given in (inline or {}).items() if name in wanted}
    for name in wanted:
        path = files[name]
        if path is None and directory and Path(directory, name).exists():
            path = Path(directory, name)
        if path is not None:
            found[name] = RawCredential(read_text(path, f"the {name} file"), str(path))
    token, deployment, key = (found.get(name) for name in CredentialName)
    return Credentials(
        api_token=_single_value(token) if token else None,
        deployment_tokens=_tokens(deployment) if deployment else (),
        encrypt_key=_key(key) if key else None,
    )


def read_store_secrets(
    settings: ChangesSettings, directories: Sequence[Path], check_file: Callable[[Path], None] = lambda _: None
) -> StoreSecrets:
    """A file named in the settings comes first, then a credential in each directory. `check_file` may refuse one."""

    def read(name: str, configured: Path | None) -> RawCredential | None:
        offered = (directory / name for directory in directories if os.path.lexists(directory / name))
        for path in [configured] if configured else offered:
            check_file(path)
            text = read_text(path, f"the {name} file")
            if configured or text != PLACEHOLDER.decode():
                return RawCredential(text, str(path))
        return None

    try:
        key, password = read(STORE_KEY, settings.key_file), read(STORE_PASSWORD, settings.password_file)
        return StoreSecrets(parse_store_key(key) if key else None, _password(password) if password else None)
    except ConfigError as error:
        return StoreSecrets(error=str(error))


def parse_store_key(given: RawCredential) -> str:
    if not re.fullmatch("[0-9A-Fa-f]{64}", text := _single_value(given)):
        raise ConfigError(f"{given.source}: the store key must be 64 hex digits; `openssl rand -hex 32` makes one")
    return text


def _password(given: RawCredential) -> str:
    lines = given.text.strip("\r\n").split("\n")
    if len(lines) > 1 or not lines[0]:
        raise ConfigError(f"{given.source}: must hold the password alone, on one line")
    return lines[0]


def _tokens(given: RawCredential) -> tuple[str, ...]:
    """One to a line. Blank lines, `#` comments and the space around a token don't count."""
    tokens = []
    for number, line in enumerate(given.text.split("\n"), start=1):
        token = line.strip().strip("\u200b\ufeff")
        if not token or token == "#" or token.startswith("# "):
            continue
        if not _TOKEN.fullmatch(token) or _NOT_A_BARE_TOKEN.fullmatch(token) or token.startswith("#"):
            raise ConfigError(
                f"{given.source}: line {number} is not a token. Give the token alone: no quotes, spaces, NAME= or"
                ' unexpanded variable. A comment starts with "# ".'
            )
        tokens.append(token)
    if not tokens:
        raise ConfigError(f"{given.source}: holds no token")
    return tuple(tokens)


def _single_value(given: RawCredential) -> str:
    first, *others = _tokens(given)
    if others:
        raise ConfigError(f"{given.source}: must hold one value, and has {len(others) + 1}")
    return first


def _key(given: RawCredential) -> bytes:
    text = _single_value(given)
    if not re.fullmatch("[0-9A-Fa-f]{32}", text):
        raise ConfigError(f"{given.source}: the encryption key must be 32 hex digits; `openssl rand -hex 16` makes one")
    return bytes.fromhex(text)
