"""Reads the settings and the credentials, from files that only root can change."""

import logging
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fastlymcpd.config.credentials import (
    PLACEHOLDER,
    STORE_KEY,
    STORE_PASSWORD,
    UNIT_CREDENTIALS,
    CredentialName,
    Credentials,
    StoreSecrets,
    read_credentials,
    read_held_tokens,
    read_store_secrets,
)
from fastlymcpd.config.files import DEFAULT_PATH, config_path
from fastlymcpd.config.load import LoadedConfig, load_config
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.supervisor.root.ownership import require_root_only

UNIT_TOKEN_FILE = UNIT_CREDENTIALS / CredentialName.DEPLOYMENT_TOKEN

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ConfigSource:
    config: Path | None
    environ: Mapping[str, str]
    overrides: Sequence[Override]
    # False for an ordinary user: whoever can write the config then has no root privileges to gain by it.
    root_only: bool

    @staticmethod
    def for_inspection(
        config: Path | None, environ: Mapping[str, str], overrides: Sequence[Override]
    ) -> "ConfigSource":
        """For `doctor` and `check-config`: as root, check who owns the default config, as `supervise` does."""
        is_service_config = os.geteuid() == 0 and config_path(config, environ) == DEFAULT_PATH
        return ConfigSource(config, environ, overrides, root_only=is_service_config)

    def load(self) -> LoadedConfig:
        loaded = load_config(self.config, self.environ, self.overrides, self.check_owner)
        for warning in loaded.warnings:
            log.warning("%s", warning)
        return loaded

    def settings(self) -> Settings:
        return self.load().settings

    def credentials(self, settings: Settings) -> Credentials:
        """Deployment tokens and the store's secrets."""
        _warn_of_unused_files(settings)
        environ = dict(self.environ)
        given = Path(environ.get("CREDENTIALS_DIRECTORY", "")) / CredentialName.DEPLOYMENT_TOKEN
        from_systemd = "CREDENTIALS_DIRECTORY" in environ and given.is_file() and given.read_bytes() != PLACEHOLDER
        file = settings.http.auth_token_file or (UNIT_TOKEN_FILE if os.path.lexists(UNIT_TOKEN_FILE) else None)
        self.check_owner(file)
        if file and file.is_file() and file.stat().st_mode & stat.S_IROTH:
            log.warning("every user can read the deployment token. Run: chmod 600 %s", file)
        if not from_systemd:
            # Read the file ourselves, as in a container. If it exists but can't be read, the start fails.
            environ.pop("CREDENTIALS_DIRECTORY", None)
            settings = settings.model_copy(update={"http": settings.http.model_copy(update={"auth_token_file": file})})
        tokens = read_credentials(settings, environ, [CredentialName.DEPLOYMENT_TOKEN])
        return replace(tokens, store=self.store_secrets(settings), tls=read_tls_files(settings.http, self.check_owner))

    def with_held_tokens(self, credentials: Credentials, settings: Settings, *, files_only: bool) -> Credentials:
        """`files_only` is for a command outside the unit, which has none of its systemd credentials."""
        grants = [grant for grant in settings.identity.grants if grant.token_file or not files_only]
        return replace(credentials, held_tokens=read_held_tokens(grants, self.environ, self.check_owner))

    def deployment_token_file(self, settings: Settings) -> Path | None:
        """The file that the deployment tokens came from, directly or through the unit's LoadCredential=."""
        if settings.http.auth_token_file or not os.access(UNIT_TOKEN_FILE, os.R_OK):
            return settings.http.auth_token_file
        given = Path(self.environ.get("CREDENTIALS_DIRECTORY") or UNIT_CREDENTIALS, CredentialName.DEPLOYMENT_TOKEN)
        from_elsewhere = given.is_file() and given.read_bytes() not in (PLACEHOLDER, UNIT_TOKEN_FILE.read_bytes())
        return None if from_elsewhere else UNIT_TOKEN_FILE

    def store_secrets(self, settings: Settings) -> StoreSecrets:
        from_systemd = [Path(named)] if (named := self.environ.get("CREDENTIALS_DIRECTORY")) else []

        def check(file: Path) -> None:
            origin = UNIT_CREDENTIALS / file.name if file.parent in from_systemd else file
            if os.path.lexists(origin):
                self.check_owner(origin)
                if origin.is_file() and origin.stat().st_mode & stat.S_IROTH:
                    log.warning("every user can read a secret of the store. Run: chmod 600 %s", origin)

        return read_store_secrets(settings.changes, [*from_systemd, UNIT_CREDENTIALS], check)

    def check_owner(self, file: Path | None) -> None:
        if file and self.root_only:
            require_root_only(file)


def _warn_of_unused_files(settings: Settings) -> None:
    """A misnamed credential counts as absent, and an absent deployment token turns its check off."""
    try:
        files = sorted(file for file in UNIT_CREDENTIALS.iterdir() if not file.is_dir())
    except OSError:
        return
    loaded = (CredentialName.DEPLOYMENT_TOKEN, STORE_KEY, STORE_PASSWORD)
    used = {os.path.realpath(path) for path in _paths(settings.model_dump())}
    used |= {os.path.realpath(UNIT_CREDENTIALS / name) for name in loaded}
    for_grants = {grant.token_credential for grant in settings.identity.grants}
    for file in files:
        if os.path.realpath(file) not in used and file.name.removesuffix(".cred") not in for_grants:
            log.warning("no setting names %a, and the unit loads only %s from there", str(file), ", ".join(loaded))


def _paths(value: object) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _paths(each)
