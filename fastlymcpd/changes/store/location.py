"""Finds the store's directory and secrets. Root's commands use those of the service."""

import os
from collections.abc import Mapping
from pathlib import Path

from fastlymcpd.changes.store.errors import Unusable
from fastlymcpd.config.changes import SERVICE_STATE_DIRECTORY, ChangesSettings
from fastlymcpd.config.credentials import UNIT_CREDENTIALS, StoreSecrets, read_store_secrets


def _uses_service_store(environ: Mapping[str, str]) -> bool:
    named = Path(environ.get("STATE_DIRECTORY") or SERVICE_STATE_DIRECTORY)
    return os.geteuid() == 0 and named == SERVICE_STATE_DIRECTORY and named.is_dir()


def state_directory(environ: Mapping[str, str]) -> Path:
    if _uses_service_store(environ):
        return SERVICE_STATE_DIRECTORY
    if named := environ.get("STATE_DIRECTORY"):
        return Path(named.partition(":")[0]).absolute()  # systemd joins several with colons
    if Path(environ.get("XDG_STATE_HOME", "")).is_absolute():
        return Path(environ["XDG_STATE_HOME"], "fastlymcpd")
    if Path(environ.get("HOME", "")).is_absolute():
        return Path(environ["HOME"], ".local/state/fastlymcpd")
    raise Unusable("it has no directory; set STATE_DIRECTORY, XDG_STATE_HOME or HOME")


def store_secrets(settings: ChangesSettings, environ: Mapping[str, str]) -> StoreSecrets:
    directories = [Path(named)] if (named := environ.get("CREDENTIALS_DIRECTORY")) else []
    return read_store_secrets(
        settings, [*directories, UNIT_CREDENTIALS] if _uses_service_store(environ) else directories
    )
