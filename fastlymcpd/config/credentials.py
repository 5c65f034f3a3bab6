"""The server's own secrets, from files or systemd credentials. No message quotes one."""

import os
import re
import stat
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.identity import GrantSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.text import read_text
from fastlymcpd.config.tls import TlsFiles

# The unit's LoadCredential= reads from this directory. Its SetCredential= gives the placeholder for an absent file.
UNIT_CREDENTIALS = Path("/etc/fastlymcpd/credentials")
PLACEHOLDER = b"# unset"
STORE_KEY, STORE_PASSWORD = "store-key", "store-password"

_TOKEN = re.compile(r"[\x21-\x7e]{1,8000}")
# A name goes in the audit trail. It is shorter than a Fastly token or 128 bits in hex, so that a line that is written
# the wrong way round is refused.
_NAMED_TOKEN = re.compile(r"(?P<name>[A-Za-z0-9][A-Za-z0-9_.@-]{0,30}):[ \t]+(?P<token>.+)")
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
class HeldToken:
    token: str = field(repr=False)
    is_new: bool = False  # a reload brings it, and fails if Fastly rejects it


@dataclass(frozen=True, slots=True)
class Credentials:
    api_token: str | None = field(default=None, repr=False)
    deployment_tokens: tuple[str, ...] = field(default=(), repr=False)
    encrypt_key: bytes | None = field(default=None, repr=False)
    store: StoreSecrets | None = None  # set by the supervisor; otherwise the store reads them on first use
    tls: TlsFiles | None = None  # read only where HTTP is served
    deployment_token_names: tuple[str | None, ...] = ()  # in the order of the tokens
    held_tokens: dict[str, HeldToken] = field(default_factory=dict, repr=False)  # by `GrantSettings.source`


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
    named = _named_tokens(deployment) if deployment else []
    return Credentials(
        api_token=_single_value(token) if token else None,
        deployment_tokens=tuple(each for _, each in named),
        deployment_token_names=tuple(name for name, _ in named),
        encrypt_key=_key(key) if key else None,
    )


def require_deployment_token(settings: Settings, credentials: Credentials) -> None:
    if settings.http.require_auth_token and not credentials.deployment_tokens:
        file = UNIT_CREDENTIALS / CredentialName.DEPLOYMENT_TOKEN
        raise ConfigError(
            f"http.require_auth_token is set, but there is no deployment token. Put one in {file} for the service, "
            "or in the file that http.auth_token_file names, and restart."
        )


def read_deployment_tokens(path: Path) -> Credentials:
    settings = Settings.model_validate({"http": {"auth_token_file": path}})
    return read_credentials(settings, {}, [CredentialName.DEPLOYMENT_TOKEN])


def read_held_tokens(
    grants: Sequence[GrantSettings], environ: Mapping[str, str], check_file: Callable[[Path], None] = lambda _: None
) -> dict[str, HeldToken]:
    """Raises ConfigError. `check_file` may refuse a grant's `token_file`."""

    def read(grant: GrantSettings) -> HeldToken:
        if path := grant.token_file:
            check_file(path)
        else:
            directory = environ.get("CREDENTIALS_DIRECTORY", "")
            path = Path(directory, grant.token_credential or "")
            if not (directory and os.path.lexists(path)):
                raise ConfigError(f"a grant needs the {grant.source}. Give it to the unit with LoadCredential=.")
        token = _single_value(RawCredential(read_text(path, "the held token"), grant.source))
        # An ACL shows in the group's bits. systemd guards its own copies.
        if grant.token_file and path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH):
            raise ConfigError(f"the held token {path} can be read by others than its owner. Run: chmod 600 {path}")
        return HeldToken(token)

    return {grant.source: read(grant) for grant in grants}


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


def _named_tokens(given: RawCredential) -> list[tuple[str | None, str]]:
    """One to a line, after an optional `NAME: `. Blank lines, `#` comments and the space around them don't count."""
    tokens = []
    for number, line in enumerate(given.text.split("\n"), start=1):
        token = line.strip().strip("\u200b\ufeff")
        if not token or token == "#" or token.startswith("# "):
            continue
        name, token = named.groups() if (named := _NAMED_TOKEN.fullmatch(token)) else (None, token)
        if not _TOKEN.fullmatch(token) or _NOT_A_BARE_TOKEN.fullmatch(token) or token.startswith("#"):
            raise ConfigError(
                f"{given.source}: line {number} is not a token. Give the token alone: no quotes, spaces, NAME= or"
                ' unexpanded variable. A comment starts with "# ", and a deployment token may follow "NAME: ".'
            )
        tokens.append((name, token))
    if not tokens:
        raise ConfigError(f"{given.source}: holds no token")
    return tokens


def _single_value(given: RawCredential) -> str:
    (name, first), *others = _named_tokens(given)
    if name:
        raise ConfigError(f"{given.source}: must hold the value alone, with no name before it")
    if others:
        raise ConfigError(f"{given.source}: must hold one value, and has {len(others) + 1}")
    return first


def _key(given: RawCredential) -> bytes:
    text = _single_value(given)
    if not re.fullmatch("[0-9A-Fa-f]{32}", text):
        raise ConfigError(f"{given.source}: the encryption key must be 32 hex digits; `openssl rand -hex 16` makes one")
    return bytes.fromhex(text)
