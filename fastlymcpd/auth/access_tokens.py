"""Checks an OAuth access token, as the MCP specification asks of a resource server, and says whose it is."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import jwt

from fastlymcpd.auth.principals import signed_in_principal
from fastlymcpd.auth.provider import ALGORITHMS, REFETCH_SECONDS, ProviderKeys
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.caller import Principal
from fastlymcpd.config.identity import OidcSettings

METADATA_PATH = "/.well-known/oauth-protected-resource"
CLOCK_SKEW_SECONDS = 30
MAX_NAME_CHARACTERS = 255  # OpenID Connect's limit on `sub`
LOGIN_CLAIMS = ("email", "preferred_username", "upn")

_Claims = Mapping[str, Any]


def metadata_path(settings: OidcSettings) -> str:
    """RFC 9728 puts the well-known part between the resource's host and its path."""
    return METADATA_PATH + urlsplit(settings.resource).path.rstrip("/")


def metadata_url(settings: OidcSettings) -> str:
    return urlsplit(settings.resource)._replace(path=metadata_path(settings)).geturl()


def resource_metadata(settings: OidcSettings) -> dict[str, object]:
    return {
        "resource": settings.resource,
        "authorization_servers": [settings.issuer],
        "bearer_methods_supported": ["header"],
        "resource_name": "fastlymcpd",
    } | ({"scopes_supported": list(settings.scopes)} if settings.scopes else {})


class AccessTokens:
    def __init__(self, settings: OidcSettings, keys: ProviderKeys) -> None:
        self._settings = settings
        self._keys = keys
        self._audience = settings.audience or settings.resource

    async def identify(self, token: str) -> Principal:
        """Raises Refusal."""
        claims = await self._verify(token)
        if "cnf" in claims:
            raise _invalid("is bound to a client's key (DPoP or mutual TLS), which this server can't check")
        subject = claims.get(self._settings.subject_claim)
        if not _is_name(subject):
            raise _invalid(f"has no usable {self._settings.subject_claim} claim")
        self._check_scopes(claims)
        login = next((claims[name] for name in LOGIN_CLAIMS if _is_name(claims.get(name))), None)
        return signed_in_principal(subject=subject, login=login, groups=self._groups(claims))

    async def _verify(self, token: str) -> _Claims:
        # What is read before the signature is checked can only refuse the token, or choose among the provider's keys.
        try:
            unverified = jwt.decode_complete(token, options={"verify_signature": False})
        except jwt.PyJWTError:
            raise _invalid("is not a signed JWT. Have the provider issue JWT access tokens for this server") from None
        key_id, algorithm = unverified["header"].get("kid"), unverified["header"].get("alg")
        if algorithm not in ALGORITHMS:
            raise _invalid(f"is unsigned, or is not signed with one of {', '.join(ALGORITHMS)}")
        if unverified["payload"].get("iss") != self._settings.issuer:
            message = f"The access token is from another issuer. Sign in at {self._settings.issuer}."
            raise Refusal(Category.ACCESS_TOKEN_ISSUER, message)
        if (claims := self._decode(token, key_id, algorithm)) is None:
            await self._keys.refetch()
            claims = self._decode(token, key_id, algorithm)
        if claims is not None:
            return claims
        if self._keys.error and not self._keys.candidates(key_id, algorithm):
            message = "The access token can't be checked: the provider's keys could not be fetched. Try again shortly."
            raise Refusal(Category.PROVIDER_UNAVAILABLE, message, retry_after_seconds=REFETCH_SECONDS)
        raise _invalid("has a signature that matches none of the provider's keys")

    def _decode(self, token: str, key_id: str | None, algorithm: str) -> _Claims | None:
        """None if no cached key made the signature."""
        try:
            for key in self._keys.candidates(key_id, algorithm):
                with suppress(jwt.InvalidSignatureError):
                    return jwt.decode(
                        token,
                        key,
                        ALGORITHMS,
                        options={"require": ["exp", "iss", "aud"], "enforce_minimum_key_length": True},
                        audience=self._audience,
                        issuer=self._settings.issuer,
                        leeway=CLOCK_SKEW_SECONDS,
                    )
        except jwt.ExpiredSignatureError:
            raise Refusal(Category.ACCESS_TOKEN_EXPIRED, "The access token has expired. Sign in again.") from None
        except jwt.InvalidAudienceError:
            message = f"The access token is for another audience. This server's is {self._audience}."
            raise Refusal(Category.ACCESS_TOKEN_AUDIENCE, message) from None
        except jwt.ImmatureSignatureError:
            raise _invalid("is not valid yet. Check the clocks of the server and the provider") from None
        except jwt.MissingRequiredClaimError as error:
            raise _invalid(f"has no {error.claim} claim") from None
        except jwt.InvalidKeyError:
            raise _invalid("is signed with a key that is too short, or is not of its algorithm") from None
        except jwt.PyJWTError:
            raise _invalid("has a malformed claim") from None
        return None

    def _check_scopes(self, claims: _Claims) -> None:
        granted = {scope for name in ("scope", "scp") for text in _strings(claims.get(name)) for scope in text.split()}
        # Entra is asked for api://APPLICATION/NAME, and puts only NAME in the token.
        if not all(granted & {scope, scope.rpartition("/")[2]} for scope in self._settings.scopes):
            message = f"The access token lacks a scope. Sign in again, and ask for: {' '.join(self._settings.scopes)}."
            raise Refusal(Category.SCOPE_MISSING, message)

    def _groups(self, claims: _Claims) -> tuple[str, ...]:
        name = self._settings.groups_claim
        if name in claims:
            return _strings(claims[name])
        # Taking this for no groups would free the person from the policy's rules for their groups.
        if claims.get("hasgroups") or (isinstance(elsewhere := claims.get("_claim_names"), dict) and name in elsewhere):
            message = "You are in too many groups for the provider to list them in the access token."
            raise Refusal(Category.NO_GRANT, f"{message} Its administrator can have it list only those that matter.")
        value: object = claims
        for part in name.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return _strings(value)


def _strings(claim: object) -> tuple[str, ...]:
    """Providers give a list of one as a bare string."""
    return tuple(item for item in (claim if isinstance(claim, list) else [claim]) if isinstance(item, str))


def _is_name(claim: object) -> bool:
    return isinstance(claim, str) and 0 < len(claim) <= MAX_NAME_CHARACTERS and claim.isprintable()


def _invalid(why: str) -> Refusal:
    return Refusal(Category.ACCESS_TOKEN_INVALID, f"The access token {why}.")
