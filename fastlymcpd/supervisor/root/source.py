"""Reads the settings and the credentials, from files that only root can change."""

import logging
import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastlymcpd.config.credentials import CredentialName, Credentials, read_credentials
from fastlymcpd.config.load import DEFAULT_PATH, config_path, load_settings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override
from fastlymcpd.supervisor.root.ownership import require_root_only

# The unit's LoadCredential= reads this file. Its SetCredential= gives the placeholder when the file is absent.
UNIT_TOKEN_FILE = Path("/etc/fastlymcpd/credentials/deployment-token")
PLACEHOLDER = b"# unset"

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

    def settings(self) -> Settings:
        path = config_path(self.config, self.environ)
        self._check_owner(path)
        return load_settings(path, self.environ, self.overrides)

    def credentials(self, settings: Settings) -> Credentials:
        """Only deployment tokens: each request brings its own Fastly token, and the key is derived from that."""
        environ = dict(self.environ)
        given = Path(environ.get("CREDENTIALS_DIRECTORY", "")) / CredentialName.DEPLOYMENT_TOKEN
        from_systemd = "CREDENTIALS_DIRECTORY" in environ and given.is_file() and given.read_bytes() != PLACEHOLDER
        file = settings.http.auth_token_file or (UNIT_TOKEN_FILE if os.path.lexists(UNIT_TOKEN_FILE) else None)
        self._check_owner(file)
        if file and file.is_file() and file.stat().st_mode & stat.S_IROTH:
            log.warning("every user can read the deployment token. Run: chmod 600 %s", file)
        if not from_systemd:
            # Read the file ourselves, as in a container. If it exists but can't be read, the start fails.
            environ.pop("CREDENTIALS_DIRECTORY", None)
            settings = settings.model_copy(update={"http": settings.http.model_copy(update={"auth_token_file": file})})
        return read_credentials(settings, environ, [CredentialName.DEPLOYMENT_TOKEN])

    def _check_owner(self, file: Path | None) -> None:
        if file and self.root_only:
            require_root_only(file)
