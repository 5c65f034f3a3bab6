"""Makes callers. Every transport gets its callers from here."""

import hashlib

from fastlymcpd.auth.token_lookup import Identity
from fastlymcpd.broker.caller import Caller, Credential, Principal


def token_caller(request_id: str, token: str | None, identity: Identity | None = None) -> Caller:
    """A caller known by a Fastly token, which is then both its principal and its credential."""
    digest = hashlib.sha256(b"fastlymcpd principal\0" + (token or "").encode(errors="replace")).hexdigest()
    ids = (identity.token_id, identity.user_id, identity.customer_id, identity.narrow_scope) if identity else ()
    return Caller(request_id, Principal(digest, token, *ids), Credential(token) if token else None)
