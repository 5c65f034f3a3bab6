"""Where the settings and the credentials come from, and which changes to them a reload can't apply."""

import logging
import os
import stat
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credential, Credentials, read_credentials
from fastlymcpd.config.load import DEFAULT_PATH, config_path, load_settings
from fastlymcpd.config.settings import Settings
from fastlymcpd.config.sources import Override
from fastlymcpd.supervisor.ownership import require_root_only

# The unit's LoadCredential= reads this file. Its SetCredential= gives the placeholder when the file is absent.
UNIT_TOKEN_FILE = Path("/etc/fastlymcpd/credentials/deployment-token")
PLACEHOLDER = b"# unset"

# Root acted on these, and is gone.
FIXED_SETTINGS = (
    *("http.bind_host", "http.port", "http.socket", "http.socket_mode", "http.auth_token_file"),
    *("metrics.port", "supervisor.user", "supervisor.blocked_addresses", "supervisor.block_forwarded"),
)

Stamps = dict[Path, tuple[int, int] | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ConfigSource:
    config: Path | None
    environ: Mapping[str, str]
    overrides: Sequence[Override]
    # Started by an ordinary user, the supervisor has no privilege for the config's writer to gain.
    root_only: bool

    @staticmethod
    def for_inspection(
        config: Path | None, environ: Mapping[str, str], overrides: Sequence[Override]
    ) -> "ConfigSource":
        """For `doctor` and `check-config`: root holds the service's own config to the supervisor's rules."""
        is_services = os.geteuid() == 0 and config_path(config, environ) == DEFAULT_PATH
        return ConfigSource(config, environ, overrides, root_only=is_services)

    def settings(self) -> Settings:
        path = config_path(self.config, self.environ)
        self._check(path)
        return load_settings(path, self.environ, self.overrides)

    def credentials(self, settings: Settings) -> Credentials:
        """Only deployment tokens: each request brings its own Fastly token, and the key is derived from that."""
        environ = dict(self.environ)
        given = Path(environ.get("CREDENTIALS_DIRECTORY", "")) / Credential.DEPLOYMENT_TOKEN
        from_systemd = "CREDENTIALS_DIRECTORY" in environ and given.is_file() and given.read_bytes() != PLACEHOLDER
        file = settings.http.auth_token_file or (UNIT_TOKEN_FILE if os.path.lexists(UNIT_TOKEN_FILE) else None)
        self._check(file)
        if file and file.is_file() and file.stat().st_mode & stat.S_IROTH:
            log.warning("every user can read the deployment token. Run: chmod 600 %s", file)
        if not from_systemd:
            # As in a container. A token that is there but can't be read stops the start; it is never done without.
            environ.pop("CREDENTIALS_DIRECTORY", None)
            settings = settings.model_copy(update={"http": settings.http.model_copy(update={"auth_token_file": file})})
        return read_credentials(settings, environ, [Credential.DEPLOYMENT_TOKEN])

    def stamps(self, settings: Settings) -> Stamps:
        """The service user can't read a credential's file, but can usually see that it was replaced or edited."""
        return {file: _stamp(file) for file in (settings.http.auth_token_file, UNIT_TOKEN_FILE) if file}

    def reloaded(self, running: Settings, stamps: Stamps) -> Settings:
        """The settings as they are now. Raises ConfigError if they are wrong, or only a restart can apply them."""
        settings = self.settings()
        changes = [
            name.replace("bind_host", "host")
            for name in FIXED_SETTINGS
            if attrgetter(name)(settings) != attrgetter(name)(running)
        ]
        changes += [f"the credential in {file}" for file, stamp in stamps.items() if _stamp(file) != stamp]
        if changes:
            raise ConfigError(f"A change of {' and '.join(changes)} needs a restart: systemctl restart fastlymcpd.")
        return settings

    def _check(self, file: Path | None) -> None:
        if file and self.root_only:
            require_root_only(file)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns
