"""Reads the caller's token, the deployment token and the read-only flag from a request's headers."""

import hashlib
import hmac
import re
from collections.abc import Sequence
from itertools import zip_longest

from multidict import CIMultiDictProxy

from fastlymcpd.auth.keys import is_key
from fastlymcpd.auth.refusal import Category, Refusal

MAX_KEY_CHARACTERS = 4096

Headers = CIMultiDictProxy[str]

_KEY = re.compile(r"[\x21-\x2b\x2d-\x7e]+")  # visible ASCII, less the comma with which proxies join repeats
# ${TOKEN}, $TOKEN, ${env:TOKEN}, {env:TOKEN}, {{TOKEN}}, $(command), %TOKEN%, <TOKEN>
_PLACEHOLDER = re.compile(r"\$.+|\{.+\}|%.+%|<.+>")
_UNEXPANDED = (
    "holds a variable or a placeholder that was not expanded. "
    "Set the variable where the MCP client starts, and check the client's syntax for variables."
)


def fastly_key(headers: Headers, *, from_bearer: bool) -> str:
    """The caller's Fastly token, from the first of the headers that has one."""
    for name in ("Fastly-Key", "Authorization", "X-API-Key") if from_bearer else ("Fastly-Key", "X-API-Key"):
        values = headers.getall(name, ())
        if len(values) > 1:
            raise Refusal(Category.KEY_DUPLICATED, f"The {name} header is repeated. Send it once.")
        if values and (key := _bearer(values[0]) if name == "Authorization" else values[0].strip(" \t")):
            return _well_formed(key, name)
    other_way = ", or as Authorization: Bearer TOKEN" if from_bearer else ""
    raise Refusal(Category.KEY_MISSING, f"Send your Fastly API token in the Fastly-Key header{other_way}.")


def _well_formed(key: str, header: str) -> str:
    if len(key) > MAX_KEY_CHARACTERS:
        raise Refusal(Category.KEY_TOO_LONG, f"The {header} header is too long to be a Fastly API token.")
    if _PLACEHOLDER.fullmatch(key):
        raise Refusal(Category.KEY_UNEXPANDED, f"The {header} header {_UNEXPANDED}")
    if is_key(key):
        message = "That is a fastlymcpd key, and this server takes none: it has no identity.grants."
        raise Refusal(Category.KEY_MALFORMED, message)
    if not _KEY.fullmatch(key):
        message = f"The {header} header must hold one Fastly API token, with no space, comma or non-ASCII character."
        raise Refusal(Category.KEY_MALFORMED, message)
    return key


def bearer_token(headers: Headers) -> str:
    """The caller's key or access token, or "" if it sent none."""
    values = headers.getall("Authorization", ())
    if len(values) > 1:
        raise Refusal(Category.KEY_DUPLICATED, "The Authorization header is repeated. Send it once.")
    token = _bearer(values[0]) if values else ""
    if _PLACEHOLDER.fullmatch(token):
        raise Refusal(Category.KEY_UNEXPANDED, f"The Authorization header {_UNEXPANDED}")
    if token and not _KEY.fullmatch(token):
        message = "The Authorization header must hold one token, with no space, comma or non-ASCII character."
        raise Refusal(Category.KEY_MALFORMED, message)
    return token


def _bearer(authorization: str) -> str:
    scheme, _, token = authorization.partition(" ")
    return token.strip(" \t") if scheme.lower() == "bearer" else ""


class DeploymentTokens:
    """The operator's own bearer tokens. Any one of them will do, so that they can be rotated."""

    def __init__(self, tokens: Sequence[str], names: Sequence[str | None] = ()) -> None:
        self._known = [(_digest(token or ""), name) for token, name in zip_longest(tokens, names)]
        self.required = bool(tokens)

    def check(self, headers: Headers) -> str | None:
        """The name of the token that was sent, if it has one."""
        if not self.required:
            return None
        values = headers.getall("Authorization", ())
        offered = _bearer(values[0]) if len(values) == 1 else ""
        digest = _digest(offered)
        if names := [name for known, name in self._known if hmac.compare_digest(digest, known)]:
            return names[0]
        if _PLACEHOLDER.fullmatch(offered):
            raise Refusal(Category.DEPLOYMENT_TOKEN, f"The Authorization header {_UNEXPANDED}")
        message = "Send this server's deployment token as Authorization: Bearer TOKEN. It is not your Fastly token."
        raise Refusal(Category.DEPLOYMENT_TOKEN, f"{message} Ask the server's operator for it.")


def _digest(token: str) -> bytes:
    """Digests have a fixed length, so comparing them does not leak a token's length."""
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def wants_read_only(headers: Headers) -> bool:
    values = {value.strip(" \t").lower() for value in headers.getall("Fastly-MCP-Read-Only", ())}
    if values - {"true", "false"}:
        # Refuse a typo: treating it as false would allow writes that the caller meant to forbid.
        raise Refusal(Category.READ_ONLY_MALFORMED, "Fastly-MCP-Read-Only must be true or false.")
    return "true" in values
