"""The ways of running, which differ in whose token is used and where output may go."""

from enum import Enum

from fastlymcpd.config.credentials import Credential


class Mode(Enum):
    REMOTE = "remote http"
    ONE_TOKEN_HTTP = "one-token http"
    STDIO = "stdio"
    SHELL = "shell"

    @property
    def serves_http(self) -> bool:
        return self in (Mode.REMOTE, Mode.ONE_TOKEN_HTTP)

    @property
    def credentials(self) -> set[Credential]:
        """Those that it has a use for. In remote mode the server has no Fastly token at all."""
        own = set() if self is Mode.REMOTE else {Credential.API_TOKEN, Credential.ENCRYPT_KEY}
        return own | ({Credential.DEPLOYMENT_TOKEN} if self.serves_http else set())
