"""The field wrapper, `{ENCRYPTED:siv:base64url}`: any text, under AES-256-SIV (RFC 5297) with no associated data.

The plaintext is the byte of its `Extent` and then the value in UTF-8. For a part of a text, 16 bytes of a hash of that
text and the place come between the two. The payload is unpadded, and only its canonical spelling opens. keys.py derives
the key, from the token, or from the configured key if there is no token.
"""

import base64
import binascii
import hashlib
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from fastlymcpd.shield.keys import field_key, token_bytes
from fastlymcpd.shield.shapes import OPENER

FIELD_OPENER = OPENER + "siv:"
FIELD_WRAPPER = re.compile(re.escape(FIELD_OPENER) + r"[0-9A-Za-z_-]{23,}+\}")

_NONCE_BYTES = 16


class Extent(Enum):
    """What a wrapper stands for. It is the plaintext's first byte, so that is never empty, which OpenSSL may refuse."""

    FIELD = b"\x01"  # the whole value of a field
    EMBEDDED = b"\x02"  # a whole credential inside a longer text, such as a URL
    EXCERPT = b"\x03"  # some lines of a credential, as a diff shows them


@dataclass(frozen=True, slots=True)
class Plaintext:
    extent: Extent
    text: str = field(repr=False)


class FieldCipher:
    """Derives its key only when it is first used."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._cipher: AESSIV | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._secret,)

    @classmethod
    def for_token(cls, token: str) -> Self:
        return cls(token_bytes(token))

    def seal(self, text: str) -> str:
        return self._wrap(Extent.FIELD.value, text)

    def seal_part(self, part: Plaintext, place: bytes) -> str:
        """Equal parts get equal wrappers only in the same `place`.

        Otherwise a snippet could store thousands of guesses in one text, and look for a credential's wrapper in it.
        """
        return self._wrap(part.extent.value + hashlib.sha256(place).digest()[:_NONCE_BYTES], part.text)

    def try_open(self, wrapper: str) -> str | None:
        plain = self.unwrap(wrapper)
        return plain.text if plain else None

    def unwrap(self, wrapper: str) -> Plaintext | None:
        """None unless the whole of `wrapper` was made under this key."""
        if not FIELD_WRAPPER.fullmatch(wrapper):
            return None
        payload = wrapper[len(FIELD_OPENER) : -1]
        try:
            sealed = base64.urlsafe_b64decode(payload + "==")
            plain = self._siv().decrypt(sealed, None)
        except (binascii.Error, InvalidTag):
            return None
        # The last character has spare bits, and a second spelling would let a changed wrapper pass.
        if _encode(sealed) != payload or plain[:1] not in [extent.value for extent in Extent]:
            return None
        extent = Extent(plain[:1])
        start = 1 if extent is Extent.FIELD else 1 + _NONCE_BYTES
        return Plaintext(extent, plain[start:].decode("utf-8", "surrogatepass"))

    def looks_damaged(self, text: str) -> bool:
        """Whether `text` holds a wrapper of either kind, whole, cut or re-encoded, or is one's bare payload."""
        if any(trace in text for trace in _TRACES):
            return True
        return self.try_open(FIELD_OPENER + text.strip().rstrip("}").rpartition(":")[2] + "}") is not None

    def _wrap(self, header: bytes, text: str) -> str:
        return FIELD_OPENER + _encode(self._siv().encrypt(header + text.encode("utf-8", "surrogatepass"), None)) + "}"

    def _siv(self) -> AESSIV:
        if self._cipher is None:
            self._cipher = AESSIV(field_key(self._secret))
        return self._cipher


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def _traces() -> list[str]:
    """What the opener becomes under the things that a snippet is likely to do to a string."""
    opener = OPENER.encode()
    # Base64 has three spellings, by where the opener falls in a group. Their ends depend on its neighbours.
    in_base64 = [
        base64.b64encode(bytes(shift) + opener).decode()[(4 * shift + 2) // 3 : 4 * (shift + len(opener)) // 3]
        for shift in range(3)
    ]
    marker = FIELD_OPENER[1:]
    spellings = [OPENER, marker, marker.lower(), marker.upper(), "%7BENCRYPTED%3A", opener.hex(), opener.hex().upper()]
    return spellings + in_base64


_TRACES = _traces()
