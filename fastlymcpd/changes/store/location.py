"""Finds the store's directory and secrets. Root's commands use those of the service."""

import os
from collections.abc import Mapping
from pathlib import Path

from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.changes import ChangesSettings
from fastlymcpd.config.credentials import StoreSecrets, read_store_secrets

SERVICE_STATE = Path("/var/lib/fastlymcpd")
SERVICE_CREDENTIALS = Path("/etc/fastlymcpd/credentials")


def state_directory(environ: Mapping[str, str]) -> Path:
    if named := environ.get("STATE_DIRECTORY"):
        return Path(named.partition(":")[0]).absolute()  # systemd joins several with colons
    if Path(environ.get("XDG_STATE_HOME", "")).is_absolute():
        return Path(environ["XDG_STATE_HOME"], "fastlymcpd")
    if os.geteuid() == 0 and SERVICE_STATE.is_dir():
        return SERVICE_STATE
    if Path(environ.get("HOME", "")).is_absolute():
        return Path(environ["HOME"], ".local/state/fastlymcpd")
    raise Unusable("it has no directory; set STATE_DIRECTORY, XDG_STATE_HOME or HOME")


def store_secrets(settings: ChangesSettings, environ: Mapping[str, str]) -> StoreSecrets:
    directory = environ.get("CREDENTIALS_DIRECTORY")
    if not directory and os.geteuid() == 0 and SERVICE_STATE.is_dir() and state_directory(environ) == SERVICE_STATE:
        directory = str(SERVICE_CREDENTIALS)  # where the unit loads them from
    try:
        return read_store_secrets(settings, directory)
    except ConfigError as error:
        raise Unusable(str(error)) from None
