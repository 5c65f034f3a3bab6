"""Named keys: random bearer tokens for CI and for teams with no provider. The config holds only their hashes."""

import hashlib
import re
import secrets
from collections.abc import Mapping, Sequence

KEY_PREFIX = "fastlymcpd_"

_JWT = re.compile(r"eyJ[\w-]*\.[\w-]*\.[\w.-]*", re.ASCII)  # an encrypted one has five parts


def new_key() -> str:
    return KEY_PREFIX + secrets.token_hex(32)


def key_hash(key: str) -> str:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


def is_key(token: str) -> bool:
    return token.startswith(KEY_PREFIX)


def is_sign_in_token(token: str) -> bool:
    """Whether it has the shape of a key or an access token, and so can't be Fastly's."""
    return is_key(token) or bool(_JWT.fullmatch(token))


def names_by_hash(keys: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A lookup's timing could tell of a hash, but that does not help to find a key."""
    return {digest: name for name, digests in keys.items() for digest in digests}
