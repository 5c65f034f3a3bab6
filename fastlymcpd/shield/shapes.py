"""The shape wrapper, `{ENCRYPTED:payload}`, byte for byte as fastly/mcp writes it.

The payload is the secret and eight `0` symbols, under the FAST cipher over the 67 symbols `0-9A-Za-z+/-_.`. Those
eight are a check of 48.5 bits, not authentication. keys.py derives the key. The tests hold the format to the value that
fastly/mcp pins and to known answers from its cipher library, not to a running fastly/mcp.
"""

import hmac
import re
from collections.abc import Callable

from fastlymcpd.shield.fast import ALPHABET, Fast, pack, prf

OPENER = "{ENCRYPTED:"
MIN_SECRET_CHARS = 2
MAX_SECRET_CHARS = 512
_CHECK = ALPHABET[0] * 8

SYMBOL = f"[{re.escape(ALPHABET)}]"
SHAPE_WRAPPER = re.compile(
    rf"{re.escape(OPENER)}{SYMBOL}{{{MIN_SECRET_CHARS + len(_CHECK)},{MAX_SECRET_CHARS + len(_CHECK)}}}+\}}"
)


class ShapeCipher:
    """Derives its key and builds its tables on first use, since most tool calls have no secret to encrypt."""

    def __init__(self, key: Callable[[], bytes], tweak: bytes) -> None:
        self._key = key
        self._tweak = tweak
        self._cipher: Fast | None = None

    def wrap(self, secret: str) -> str:
        """`secret` has 2 to 512 characters, all in the alphabet."""
        return OPENER + self._fast().encrypt(secret + _CHECK) + "}"

    def unwrap(self, wrapper: str) -> str | None:
        """`wrapper` matches SHAPE_WRAPPER. None if it fails the check."""
        word = self._fast().decrypt(wrapper[len(OPENER) : -1])
        return word[: -len(_CHECK)] if hmac.compare_digest(word[-len(_CHECK) :], _CHECK) else None

    def _fast(self) -> Fast:
        if self._cipher is None:
            key = prf(self._key(), pack(b"fast-cipher/tokens/wrapped/v1/key"), 1)
            self._cipher = Fast(key, pack(b"fast-cipher/tokens/wrapped/v1/tweak", self._tweak))
        return self._cipher
