"""The field wrapper, `{ENCRYPTED:siv:base64url}`: any text, under AES-SIV."""

import base64
import binascii
import re
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from fastlymcpd.shield.keys import field_key, token_bytes
from fastlymcpd.shield.shapes import OPENER

FIELD_OPENER = OPENER + "siv:"
FIELD_WRAPPER = re.compile(re.escape(FIELD_OPENER) + r"[0-9A-Za-z_-]{23,}+\}")

# Goes before the text. It also keeps the plaintext from being empty, which OpenSSL before 3.5 refuses.
_VERSION = b"\x01"


class FieldCipher:
    """Derives its key only when it is first used."""

    def __init__(self, secret: bytes) -> None:
        self._secret = secret
        self._cipher: AESSIV | None = None

    @classmethod
    def for_token(cls, token: str) -> Self:
        return cls(token_bytes(token))

    def seal(self, text: str) -> str:
        sealed = self._siv().encrypt(_VERSION + text.encode("utf-8", "surrogatepass"), None)
        return FIELD_OPENER + _encode(sealed) + "}"

    def try_open(self, wrapper: str) -> str | None:
        """None unless the whole of `wrapper` is what `seal` returned under this key."""
        if not FIELD_WRAPPER.fullmatch(wrapper):
            return None
        payload = wrapper[len(FIELD_OPENER) : -1]
        try:
            sealed = base64.urlsafe_b64decode(payload + "==")
            plain = self._siv().decrypt(sealed, None)
        except (binascii.Error, InvalidTag):
            return None
        # The last character has spare bits, and a second spelling would let a changed wrapper pass.
        if _encode(sealed) != payload or not plain.startswith(_VERSION):
            return None
        return plain.removeprefix(_VERSION).decode("utf-8", "surrogatepass")

    def looks_damaged(self, text: str) -> bool:
        """Whether `text` holds a wrapper of either kind, whole, cut or re-encoded, or is one's bare payload."""
        if any(trace in text for trace in _TRACES):
            return True
        return self.try_open(FIELD_OPENER + text.strip().rstrip("}").rpartition(":")[2] + "}") is not None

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
