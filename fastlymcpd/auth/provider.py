"""The sign-in provider's public keys: found by discovery, cached, and fetched again when they may have changed."""

import asyncio
import json
import logging
import ssl
from contextlib import suppress
from typing import Any

import aiohttp
import jwt
from yarl import URL

from fastlymcpd import __version__
from fastlymcpd.auth.buckets import Buckets, Clock, take
from fastlymcpd.broker.client import explain_tls, proxy_for
from fastlymcpd.config.base import MIB
from fastlymcpd.config.identity import Finding, secure_url

# Public-key algorithms only: with HS256, whoever has the provider's public key could sign.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
MAX_DOCUMENT_BYTES = MIB
# Anyone can send a token with an unknown key id, so such tokens get a budget of fetches.
REFETCH_BURST = 3
REFETCH_SECONDS = 5
MAX_EXPORT_CHARACTERS = 24000  # room for over thirty 4096-bit keys, within one report to the supervisor
_KEY_FIELDS = ("kty", "kid", "use", "alg", "n", "e", "crv", "x", "y")  # not the certificates, which are large

log = logging.getLogger(__name__)


class _FetchError(Exception):
    pass


class ProviderKeys:
    """A failed fetch keeps the keys of the last good one, for however long the outage lasts."""

    def __init__(self, issuer: str, tls: ssl.SSLContext, timeout_seconds: float, clock: Clock) -> None:
        """Raises ConfigError."""
        self._issuer = issuer
        self._timeout_seconds = timeout_seconds
        self._tls = tls
        proxy_for(URL(self._issuer))  # refuses a malformed HTTPS_PROXY now, and not at each fetch
        self._budget = Buckets(burst=REFETCH_BURST, per_second=1 / REFETCH_SECONDS, clock=clock)
        self._keys: list[jwt.PyJWK] = []
        self._fetch: asyncio.Task[None] | None = None
        self.error: str | None = None  # why the last fetch failed
        self.exported = ""  # for the next listener to inherit

    def inherit(self, exported: str) -> None:
        """Starts with an earlier listener's keys for this issuer, so that a reload in an outage shuts nobody out."""
        if exported and (document := json.loads(exported))["issuer"] == self._issuer:
            self._load(document)

    def candidates(self, key_id: str | None, algorithm: str) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key.algorithm_name == algorithm and key_id in (None, key.key_id)]

    @property
    def finding(self) -> Finding:
        subject = f"provider {self._issuer}"
        if self.error is None:
            return Finding(subject, True, "its signing keys are loaded")
        effect = "the keys that were fetched earlier stay in use" if self._keys else "nobody can sign in"
        return Finding(subject, False, f"{self.error}; {effect}")

    async def refetch(self) -> None:
        """For a token that no cached key fits. Does nothing if the budget is spent."""
        if (self._fetch and not self._fetch.done()) or not take((self._budget, None)):
            await self.refresh()

    async def refresh(self) -> None:
        if self._fetch is None or self._fetch.done():
            self._fetch = asyncio.create_task(self._replace_keys())
        await asyncio.shield(self._fetch)

    async def close(self) -> None:
        if self._fetch:
            self._fetch.cancel()
            await asyncio.wait([self._fetch])

    async def _replace_keys(self) -> None:
        before = self.error
        headers = {"User-Agent": f"fastlymcpd/{__version__}", "Accept": "application/json"}
        try:
            async with asyncio.timeout(self._timeout_seconds), aiohttp.ClientSession(headers=headers) as http:
                self._load(await self._get(http, await self._discover(http)))
            self.error = None
        except TimeoutError:
            self.error = f"it did not answer within {self._timeout_seconds:g} s (identity.lookup_seconds)"
        except _FetchError as error:
            self.error = str(error)
        if self.error != before:
            log.log(logging.WARNING if self.error else logging.INFO, "%s", self.finding)

    def _load(self, document: dict[str, Any]) -> None:
        entries = _public_entries(document)
        self._keys = _signing_keys(entries)
        exported = json.dumps({"issuer": self._issuer, "keys": entries})
        self.exported = exported if len(exported) <= MAX_EXPORT_CHARACTERS else ""

    async def _discover(self, http: aiohttp.ClientSession) -> str:
        """The URL of the keys, from OpenID Connect's discovery document or else from RFC 8414's."""
        issuer = URL(self._issuer)
        try:
            metadata = await self._get(http, f"{self._issuer.rstrip('/')}/.well-known/openid-configuration")
        except _FetchError as first:
            other = f"{issuer.origin()}/.well-known/oauth-authorization-server{issuer.raw_path.rstrip('/')}"
            try:
                metadata = await self._get(http, other)
            except _FetchError:
                raise first from None
        if (named := metadata.get("issuer")) != self._issuer:
            raise _FetchError(f"it calls itself {named!a:.200}, and identity.oidc.issuer must be exactly that")
        with suppress(ValueError):
            if URL(url := secure_url(str(metadata.get("jwks_uri")))).scheme in ("https", issuer.scheme):
                return url
        raise _FetchError("its discovery document has no https jwks_uri")

    async def _get(self, http: aiohttp.ClientSession, url: str) -> dict[str, Any]:
        body = bytearray()
        try:
            async with http.get(url, allow_redirects=False, ssl=self._tls, proxy=proxy_for(URL(url))) as response:
                if response.status != 200:
                    raise _FetchError(f"{url} answered HTTP {response.status}")
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_DOCUMENT_BYTES:
                        raise _FetchError(f"{url} is over {MAX_DOCUMENT_BYTES // MIB} MiB")
        # aiohttp's messages can quote the proxy's password.
        except aiohttp.ClientSSLError as error:
            raise _FetchError(f"{url}: {explain_tls(error)}") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            raise _FetchError(f"{url} could not be reached") from None
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(body), dict):
                return document
        raise _FetchError(f"{url} is not a JSON object")


def _public_entries(document: dict[str, Any]) -> list[dict[str, Any]]:
    listed = document.get("keys")
    return [
        {name: entry[name] for name in _KEY_FIELDS if name in entry}
        for entry in (listed if isinstance(listed, list) else ())
        if isinstance(entry, dict) and entry.get("use", "sig") == "sig" and "d" not in entry
    ]


def _signing_keys(entries: list[dict[str, Any]]) -> list[jwt.PyJWK]:
    """A key that names no algorithm is listed once for each that it can serve. Unusable keys are left out."""
    keys = []
    for entry in entries:
        for algorithm in ALGORITHMS:
            with suppress(jwt.PyJWTError, KeyError):
                if entry.get("alg", algorithm) == algorithm:
                    keys.append(jwt.PyJWK(entry, algorithm))
    if not keys:
        raise _FetchError(f"it publishes no public key for any of {', '.join(ALGORITHMS)}")
    return keys
