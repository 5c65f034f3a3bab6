"""Lets a reload replace the tokens and TLS files that the supervisor can no longer read.

At the start, root notes which files it read. `fastlymcpd reload` runs as root too: it reads them again, and sends them
down the control socket. The service user can change neither the note nor the config, so it can't choose a file.
"""

import os
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credentials, read_deployment_tokens
from fastlymcpd.config.files import config_path
from fastlymcpd.config.http import HttpSettings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.tls import read_tls_files
from fastlymcpd.supervisor.root.ownership import require_root_only
from fastlymcpd.supervisor.root.source import ConfigSource

TOKEN_SOURCES = "token-sources.json"


class TokenSources(BaseModel, frozen=True):
    config: Path | None
    deployment_token_file: Path | None  # None if there is no token, or a drop-in loads it from elsewhere
    tls_files: dict[str, Path] = {}  # by setting, since a flag or a variable of the service may have named them

    @classmethod
    def of(cls, source: ConfigSource, settings: Settings) -> "TokenSources":
        config = config_path(source.config, source.environ)
        return cls(
            config=config and config.absolute(),
            deployment_token_file=source.deployment_token_file(settings),
            tls_files={name: path.absolute() for name, path in settings.http if name.startswith("tls_") and path},
        )


class FreshTokens(BaseModel, frozen=True, hide_input_in_errors=True):
    """What `reload` sends."""

    credentials: Credentials = Field(default_factory=Credentials)
    error: str = ""


def read_fresh_tokens(runtime: Path) -> FreshTokens | None:
    """None if there is no note to trust, or the config is wrong. The supervisor then finds what is wrong itself."""
    is_root = os.geteuid() == 0
    try:
        if is_root:
            require_root_only(runtime / TOKEN_SOURCES)
        sources = TokenSources.model_validate_json((runtime / TOKEN_SOURCES).read_bytes())
        source = ConfigSource(sources.config, {}, (), root_only=is_root)
        settings = source.settings()
    except (ConfigError, OSError, ValidationError):
        return None
    try:
        source.check_owner(file := sources.deployment_token_file)
        deployment = read_deployment_tokens(file) if file else Credentials()
        tls = read_tls_files(HttpSettings.model_validate(sources.tls_files), source.check_owner)
        return FreshTokens(credentials=source.with_held_tokens(replace(deployment, tls=tls), settings, files_only=True))
    except ConfigError as error:
        return FreshTokens(error=str(error))
