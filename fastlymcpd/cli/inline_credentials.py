"""The credentials that fastly/mcp takes in flags and variables, where other processes can read them."""

import os
from argparse import Namespace
from dataclasses import dataclass

from fastlymcpd.config.credentials import CredentialName, RawCredential
from fastlymcpd.linux import proc


@dataclass(frozen=True, slots=True)
class _Inline:
    variable: str
    flag: str | None
    instead: str


INLINE = {
    CredentialName.API_TOKEN: _Inline("FASTLY_API_TOKEN", None, "--token-file"),
    CredentialName.DEPLOYMENT_TOKEN: _Inline(
        "FASTLY_MCP_HTTP_AUTH_TOKEN", "--http-auth-token", "--http-auth-token-file"
    ),
    CredentialName.ENCRYPT_KEY: _Inline("FASTLY_MCP_ENCRYPT_KEY", "--encrypt-key", "secrets.key_file"),
}


def take_inline_credentials(args: Namespace) -> dict[CredentialName, RawCredential]:
    """Takes them out of the environment, and out of what /proc and `ps` show of this process."""
    taken = {}
    for name, inline in INLINE.items():
        flag_value = getattr(args, inline.flag[2:].replace("-", "_"), None) if inline.flag else None
        for source, text in ((inline.variable, os.environ.pop(inline.variable, None)), (inline.flag, flag_value)):
            if source and text is not None:
                taken[name] = RawCredential(text, source)
                proc.wipe(text)
    return taken
