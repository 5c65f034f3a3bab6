"""Lets a reload replace tokens that the supervisor can no longer read.

At the start, root notes which files it read. `fastlymcpd reload` runs as root too: it reads them again, and sends the
tokens down the control socket. The service user can change neither the note nor the config, so it can't choose a file.
"""

import os
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credentials, read_deployment_tokens
from fastlymcpd.config.files import config_path
from fastlymcpd.config.settings import Settings
from fastlymcpd.supervisor.root.ownership import require_root_only
from fastlymcpd.supervisor.root.source import ConfigSource

TOKEN_SOURCES = "token-sources.json"


class TokenSources(BaseModel, frozen=True):
    config: Path | None
    deployment_token_file: Path | None  # None if there is no token, or a drop-in loads it from elsewhere

    @classmethod
    def of(cls, source: ConfigSource, settings: Settings) -> "TokenSources":
        config = config_path(source.config, source.environ)
        return cls(config=config and config.absolute(), deployment_token_file=source.deployment_token_file(settings))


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
        return FreshTokens(credentials=source.with_held_tokens(deployment, settings, files_only=True))
    except ConfigError as error:
        return FreshTokens(error=str(error))
