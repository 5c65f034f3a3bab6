"""Derives the key for each kind of wrapper from a secret, usually the caller's API token."""

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

SHAPE_KEY_BYTES = 16
FIELD_KEY_BYTES = 64


def token_bytes(token: str) -> bytes:
    return token.encode("utf-8", "surrogateescape")


def shape_key(token: str) -> bytes:
    """The labels are fastly/mcp's, so that each server opens the other's wrappers."""
    return HKDF(SHA256(), SHAPE_KEY_BYTES, b"@fastly/mcp/remote-secrets/v1", b"fast-cipher/tokens").derive(
        token_bytes(token)
    )


def field_key(secret: bytes) -> bytes:
    return HKDF(SHA256(), FIELD_KEY_BYTES, b"fastlymcpd/field-secrets/v1", b"aes-siv").derive(secret)
