"""Callers of a server that holds the Fastly tokens: people with an access token, and holders of a named key.

Such a caller's `Authorization: Bearer` value is checked here and goes no further.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

from fastlymcpd.auth.access_tokens import AccessTokens, metadata_url
from fastlymcpd.auth.address import ClientAddress
from fastlymcpd.auth.buckets import Clock
from fastlymcpd.auth.callers import RemoteCallers, RequestContext
from fastlymcpd.auth.grants import Grants
from fastlymcpd.auth.headers import Headers, bearer_token
from fastlymcpd.auth.keys import is_key, is_sign_in_token, key_hash, names_by_hash
from fastlymcpd.auth.principals import signed_in_principal, wrapper_secret
from fastlymcpd.auth.provider import ProviderKeys
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.auth.token_cache import FAMILIAR_SECONDS, ExpiringCache
from fastlymcpd.broker.caller import Caller, Principal
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.credentials import HeldToken
from fastlymcpd.config.identity import Finding, IdentitySettings

# A signing key that the provider withdraws, or a held token that goes bad while unused, is noticed within this time.
RECHECK_SECONDS = 300


class SignInCallers:
    def __init__(
        self,
        settings: IdentitySettings,
        held_tokens: Mapping[str, HeldToken],
        wrapper_key: bytes | None,
        own_tokens: RemoteCallers,
        client: FastlyClient,
        clock: Clock,
        provider_keys: str,
    ) -> None:
        """`own_tokens` takes the callers who may bring a Fastly token. Raises ConfigError."""
        self._settings = settings
        self._wrapper_key = wrapper_key
        self._own_tokens = own_tokens
        self._limits = own_tokens.limits
        self._clock = clock
        self._key_names = names_by_hash(settings.keys)
        self._grants = Grants(settings, held_tokens, client, clock)
        self._familiar = ExpiringCache[str](clock)  # the principal's id for each token that was recently let in
        self._provider: ProviderKeys | None = None
        self._access_tokens: AccessTokens | None = None
        if settings.oidc:
            self._provider = ProviderKeys(settings.oidc.issuer, client.tls, settings.lookup_seconds, clock)
            self._provider.inherit(provider_keys)
            self._access_tokens = AccessTokens(settings.oidc, self._provider)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Checks the held tokens and fetches the provider's keys, first and then regularly. Raises ConfigError."""
        rechecks = asyncio.create_task(self._recheck())
        try:
            await asyncio.gather(self._grants.check_at_start(), self._refresh_keys())
            yield
        finally:
            rechecks.cancel()
            await self._grants.close()
            if self._provider:
                await self._provider.close()

    @property
    def findings(self) -> list[Finding]:
        return self._grants.findings + ([self._provider.finding] if self._provider else [])

    @property
    def provider_keys(self) -> str:
        return self._provider.exported if self._provider else ""

    def needs_deployment_token(self, headers: Headers) -> bool:
        """Only beside a Fastly token: other callers have their own credential in the Authorization header."""
        return self._brings_fastly_token(headers)

    def charge(self, headers: Headers, source: ClientAddress) -> None:
        if self._brings_fastly_token(headers):
            self._own_tokens.charge(headers, source)
            return
        digest = _digest(token) if (token := _offered(headers)) else None
        principal_id = self._familiar.get(digest) if digest else None
        self._limits.charge(principal_id or digest, source, is_familiar=principal_id is not None)

    @asynccontextmanager
    async def authenticate(
        self, request_id: str, headers: Headers, source: ClientAddress
    ) -> AsyncIterator[RequestContext]:
        if self._brings_fastly_token(headers):
            async with self._own_tokens.authenticate(request_id, headers, source) as context:
                yield context
            return
        token = bearer_token(headers)
        principal = None
        try:
            principal = await self._identify(token, headers)
            held, credential = self._grants.choose(principal)
        except Refusal as refusal:
            self._familiar.forget(_digest(token))
            refusal.challenge, refusal.principal = self._challenge(refusal.category), principal
            raise
        self._familiar.put(_digest(token), principal.id, until=self._clock() + FAMILIAR_SECONDS)
        with _naming(principal), self._limits.in_flight(principal.id):
            identity, cache_use = await held.identify()
            # The token's user is left out: that is who made the token, and not who is calling.
            principal = replace(
                principal,
                wrapper_secret=wrapper_secret(self._wrapper_key or credential.token.encode(), principal.name),
                token_id=identity.token_id,
                customer_id=identity.customer_id,
            )
            yield RequestContext(Caller(request_id, principal, credential), source.ip, cache_use, held.evict)

    def _brings_fastly_token(self, headers: Headers) -> bool:
        offered = headers.get("Fastly-Key", "").strip(" \t")
        signs_in = is_sign_in_token(offered) or is_sign_in_token(_offered(headers))
        return self._settings.allow_fastly_tokens and bool(offered) and not signs_in

    async def _identify(self, token: str, headers: Headers) -> Principal:
        if not token:
            raise self._missing(headers)
        if name := self._key_names.get(digest := key_hash(token)):
            return replace(signed_in_principal(key=name), key_hash=digest)
        if is_key(token):
            raise Refusal(Category.NAMED_KEY_REJECTED, "This key is mistyped or revoked. Ask the server's operator.")
        if self._access_tokens is None:
            raise Refusal(Category.NAMED_KEY_REJECTED, f"That is not a key of this server. {self._advice()}")
        return await self._access_tokens.identify(token)

    def _missing(self, headers: Headers) -> Refusal:
        offered = [value.strip(" \t") for name in ("Fastly-Key", "X-API-Key") for value in headers.getall(name, ())]
        if any(map(is_sign_in_token, offered)):
            return Refusal(Category.SIGN_IN_REQUIRED, "Send a key or an access token as Authorization: Bearer TOKEN.")
        if any(offered) and not self._settings.allow_fastly_tokens:
            message = f"This server holds its own Fastly tokens, and takes none from callers. {self._advice()}"
            return Refusal(Category.FASTLY_TOKEN_REFUSED, message)
        return Refusal(Category.SIGN_IN_REQUIRED, self._advice())

    def _advice(self) -> str:
        ways = (
            ("sign in with OAuth", self._settings.oidc),
            ("send a key from the server's operator as Authorization: Bearer KEY", self._settings.keys),
            ("send your Fastly API token in the Fastly-Key header", self._settings.allow_fastly_tokens),
        )
        return f"To use this server, {', or '.join(way for way, is_open in ways if is_open) or 'ask its operator'}."

    def _challenge(self, category: Category) -> str | None:
        """RFC 6750's. A request with no bearer token gets no error code, and a caller with no grant no challenge."""
        fields = {}
        if category is Category.SCOPE_MISSING:
            fields["error"] = "insufficient_scope"
        elif category.status != 401:
            return None
        elif category not in (Category.SIGN_IN_REQUIRED, Category.FASTLY_TOKEN_REFUSED):
            fields["error"] = "invalid_token"
        if oidc := self._settings.oidc:
            fields |= {"resource_metadata": metadata_url(oidc), "scope": " ".join(oidc.scopes)}
        return "Bearer " + (", ".join(f'{name}="{text}"' for name, text in fields.items() if text) or 'realm="mcp"')

    async def _refresh_keys(self) -> None:
        if self._provider:
            await self._provider.refresh()

    async def _recheck(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            await asyncio.gather(self._grants.check(), self._refresh_keys())


@contextmanager
def _naming(principal: Principal) -> Iterator[None]:
    """So that the record of a refusal says who was refused."""
    try:
        yield
    except Refusal as refusal:
        refusal.principal = principal
        raise


def _offered(headers: Headers) -> str:
    """The bearer token, or "" for a malformed one, which `authenticate` reports after the other guards."""
    try:
        return bearer_token(headers)
    except Refusal:
        return ""


def _digest(token: str) -> bytes:
    return key_hash(token).encode()
