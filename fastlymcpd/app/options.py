"""The ways of running, each as the options that set it apart."""

from dataclasses import dataclass
from typing import Literal

from fastlymcpd.config.credentials import CredentialName


@dataclass(frozen=True, slots=True, kw_only=True)
class RunOptions:
    multi_user: bool = False  # each request brings its token, and capacity is shared fairly
    serves_http: bool = False
    long_running: bool = True  # so it is worth keeping children ready and building the search index
    result_files: bool = False  # an oversized result goes to a file, even if no directory is set
    needs_node: bool = True  # otherwise it starts without one, and a snippet's caller is told what to install
    stdout: Literal["free", "output", "mcp"] = "free"  # what else is written there

    @property
    def credentials(self) -> set[CredentialName]:
        """Those that it has a use for. A multi-user server has no Fastly token at all."""
        own = set() if self.multi_user else {CredentialName.API_TOKEN, CredentialName.ENCRYPT_KEY}
        return own | ({CredentialName.DEPLOYMENT_TOKEN} if self.serves_http else set())


REMOTE = RunOptions(multi_user=True, serves_http=True)
ONE_TOKEN_HTTP = RunOptions(serves_http=True, result_files=True)
STDIO = RunOptions(result_files=True, needs_node=False, stdout="mcp")
SHELL = RunOptions(long_running=False, stdout="output")
