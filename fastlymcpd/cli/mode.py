"""The ways of running, which differ in whose token is used and where output may go."""

from enum import Enum, auto
from typing import Literal

from fastlymcpd.config.credentials import Credential


class Mode(Enum):
    REMOTE = auto()
    ONE_TOKEN_HTTP = auto()
    STDIO = auto()
    SHELL = auto()

    @property
    def serves_http(self) -> bool:
        return self in (Mode.REMOTE, Mode.ONE_TOKEN_HTTP)

    @property
    def stdout(self) -> Literal["free", "output", "mcp"]:
        return "free" if self.serves_http else "mcp" if self is Mode.STDIO else "output"

    @property
    def credentials(self) -> set[Credential]:
        """Those that it has a use for. In remote mode the server has no Fastly token at all."""
        own = set() if self is Mode.REMOTE else {Credential.API_TOKEN, Credential.ENCRYPT_KEY}
        return own | ({Credential.DEPLOYMENT_TOKEN} if self.serves_http else set())
