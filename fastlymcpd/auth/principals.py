"""Makes callers. Every transport gets its callers from here."""

import hashlib
import hmac
from dataclasses import replace

from fastlymcpd.auth.token_lookup import Identity
from fastlymcpd.broker.caller import Caller, Credential, Principal


def token_caller(request_id: str, token: str | None, identity: Identity | None = None) -> Caller:
    """A caller known by a Fastly token, which is then both its principal and its credential."""
    digest = hashlib.sha256(b"fastlymcpd principal\0" + (token or "").encode(errors="replace")).hexdigest()
    ids = (identity.token_id, identity.user_id, identity.customer_id, identity.narrow_scope) if identity else ()
    return Caller(request_id, Principal(digest, token, *ids), Credential(token) if token else None)


def signed_in_principal(
    *, subject: str | None = None, login: str | None = None, groups: tuple[str, ...] = (), key: str | None = None
) -> Principal:
    """A person or a key. Its id stays the same whichever access token it sends, and whichever held token acts."""
    principal = Principal("", None, subject=subject, login=login, groups=groups, key=key)
    return replace(principal, id=hashlib.sha256(f"fastlymcpd signed in\0{principal.name}".encode()).hexdigest())


def wrapper_secret(server_key: bytes, principal_name: str) -> str:
    """What stands in for a Fastly token of their own when a signed-in principal's wrapper keys are derived."""
    return hmac.digest(server_key, f"fastlymcpd wrappers\0{principal_name}".encode(), "sha256").hex()
