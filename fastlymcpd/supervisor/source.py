"""Where the settings and the credentials come from, and which changes to them a reload can't apply."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import Credential, Credentials, read_credentials
from fastlymcpd.config.load import config_path, load_settings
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


@dataclass(frozen=True, slots=True)
class Source:
    config: Path | None
    environ: Mapping[str, str]
    overrides: Sequence[Override]
    # Started by an ordinary user, the supervisor has no privilege for the config's writer to gain.
    root_only: bool

    def settings(self) -> Settings:
        path = config_path(self.config, self.environ)
        self._check(path)
        return load_settings(path, self.environ, self.overrides)

    def credentials(self, settings: Settings) -> Credentials:
        """Only deployment tokens: each request brings its own Fastly token, and the key is derived from that."""
        self._check(settings.http.auth_token_file)
        environ = dict(self.environ)
        given = Path(environ.get("CREDENTIALS_DIRECTORY", "")) / Credential.DEPLOYMENT_TOKEN
        if "CREDENTIALS_DIRECTORY" in environ and given.is_file() and given.read_bytes() == PLACEHOLDER:
            if _stamp(UNIT_TOKEN_FILE):
                raise ConfigError(f"systemd could not load a token from {UNIT_TOKEN_FILE}. Correct it or remove it.")
            del environ["CREDENTIALS_DIRECTORY"]
        return read_credentials(settings, environ, [Credential.DEPLOYMENT_TOKEN])

    def stamps(self, settings: Settings) -> Stamps:
        """The service user can't read a credential's file, but can usually see that it was replaced or edited."""
        files = [settings.http.auth_token_file, UNIT_TOKEN_FILE if "CREDENTIALS_DIRECTORY" in self.environ else None]
        return {file: _stamp(file) for file in files if file}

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
