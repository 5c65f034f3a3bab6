"""Sets up the input directory, with all that is the server's own kept out of it."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl

from pydantic import BaseModel

from fastlymcpd.app.options import RunOptions
from fastlymcpd.broker.files.directory import InputDirectory
from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.changes.store.location import state_directory
from fastlymcpd.config.changes import SERVICE_STATE_DIRECTORY
from fastlymcpd.config.credentials import Credentials
from fastlymcpd.config.files import DEFAULT_PATH
from fastlymcpd.config.settings import Settings

log = logging.getLogger(__name__)


def open_input_directory(
    settings: Settings, credentials: Credentials, options: RunOptions, environ: Mapping[str, str]
) -> InputDirectory | None:
    """Raises ConfigError."""
    if settings.inputs.directory is None:
        return None
    if options.multi_user:
        log.warning("inputs.directory is ignored in remote mode, whose callers may not read this host's files")
        return None
    # A copy can be anywhere, such as in a `.env` file or an MCP client's settings.
    key = credentials.encrypt_key.hex() if credentials.encrypt_key else ""
    secrets = [credentials.api_token or "", *credentials.deployment_tokens, key, key.upper()]
    excluded = [*settings.inputs.exclude, *_own_paths(settings, environ)]
    return InputDirectory(settings.inputs.directory, excluded, secrets)


def _own_paths(settings: Settings, environ: Mapping[str, str]) -> Iterator[Path]:
    yield from (DEFAULT_PATH, DEFAULT_PATH.parent, SERVICE_STATE_DIRECTORY)
    yield from (path for path in _named_files(settings) if path != settings.api.ca_file)
    yield from (Path(value) for name, value in parse_qsl(settings.changes.store.partition("?")[2]) if name == "sslkey")
    if named := environ.get("CREDENTIALS_DIRECTORY"):
        yield Path(named)
    with suppress(Unusable):
        yield state_directory(environ)


def _named_files(value: object, name: str = "") -> Iterator[Path]:
    """The value of every setting that is called `file` or `*_file`, so that a new one is covered too."""
    if isinstance(value, BaseModel):
        for field, inner in value:
            yield from _named_files(inner, field)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _named_files(item, name)
    elif isinstance(value, Path) and name.rpartition("_")[2] == "file":
        yield value
