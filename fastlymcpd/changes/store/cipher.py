"""Encrypts the parts of a change, and hashes the values that the store searches by."""

import hmac
import json
import os
from typing import TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from pydantic import BaseModel

from fastlymcpd.changes.store.errors import StoreError

_NONCE_BYTES = 12
_Model = TypeVar("_Model", bound=BaseModel)


class StoreCipher:
    """A part is stored as a random nonce and its JSON under AES-256-GCM, with its row's key as associated data."""

    def __init__(self, key: bytes) -> None:
        self._aead = AESGCM(hmac.digest(key, b"fastlymcpd store contents", "sha256"))
        self._index_key = hmac.digest(key, b"fastlymcpd store index", "sha256")
        self.wrapper_key = hmac.digest(key, b"fastlymcpd wrappers of callers who sign in", "sha256")
        self.key_check = hmac.digest(key, b"fastlymcpd store key check", "sha256").hex()

    def index(self, value: str) -> str:
        """A keyed hash. Even a service id is a snippet's text, which could hold a secret."""
        return hmac.digest(self._index_key, value.encode(errors="surrogatepass"), "sha256")[:16].hex()

    def encrypt(self, change_id: str, part: int, content: BaseModel) -> bytes:
        try:
            # Pydantic's own JSON refuses the lone surrogates of JavaScript's strings, and its warnings quote values.
            plain = json.dumps(content.model_dump(warnings=False), separators=(",", ":")).encode()
            type(content).model_validate(json.loads(plain))  # never store what can't be read back
        except (ValueError, TypeError, RecursionError):
            raise StoreError(f"Change {change_id} has a value that is nested too deeply or is not JSON.") from None
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._aead.encrypt(nonce, plain, _row(change_id, part))

    def decrypt(self, change_id: str, part: int, stored: bytes, model: type[_Model]) -> _Model:
        try:
            plain = self._aead.decrypt(stored[:_NONCE_BYTES], stored[_NONCE_BYTES:], _row(change_id, part))
        except (InvalidTag, ValueError, TypeError):
            raise StoreError(f"Change {change_id} was damaged or altered in the store, and can't be read.") from None
        try:
            return model.model_validate(json.loads(plain))
        except ValueError:  # its message would quote the contents
            raise StoreError(f"Change {change_id} is in a form that this version of fastlymcpd can't read.") from None


def _row(change_id: str, part: int) -> bytes:
    return f"{change_id}/{part}".encode()
