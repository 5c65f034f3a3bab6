"""Chooses the held Fastly token that acts for a person or a key, and keeps watch on whether Fastly accepts it."""

import asyncio
import logging
import math
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from fastlymcpd.auth.address import ClientAddress
from fastlymcpd.auth.buckets import Clock
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.auth.token_cache import CacheUse, Identities
from fastlymcpd.auth.token_lookup import Identity
from fastlymcpd.broker.caller import Credential, Principal
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.base import ConfigError
from fastlymcpd.config.credentials import HeldToken
from fastlymcpd.config.identity import Finding, IdentitySettings

_BAD_TOKEN = {
    Category.KEY_REJECTED: "Fastly rejects it: it is mistyped, revoked or expired",
    Category.KEY_EXPIRED: "it has expired",
    Category.CUSTOMER_NOT_ALLOWED: "its account is not in identity.allowed_customers",
}

log = logging.getLogger(__name__)


class WatchedToken:
    """One held token. It is looked up as a caller's own would be, in a cache and with budgets that no caller shares."""

    def __init__(self, source: str, held: HeldToken, identities: Identities) -> None:
        self._held = held
        self._identities = identities
        self._digest = identities.digest(held.token)
        self.finding = Finding(f"held token {source}", True, "not checked yet")

    def credential(self, *, manages_access: bool) -> Credential:
        return Credential(self._held.token, manages_access)

    def evict(self) -> None:
        self._identities.evict(self._digest)

    async def identify(self) -> tuple[Identity, CacheUse]:
        """Raises Refusal, and never with a 401: signing in again would not help."""
        try:
            identity, use = await self._identities.identify(self._held.token, self._digest, ClientAddress(None, None))
        except Refusal as refusal:
            self._report(False, _BAD_TOKEN.get(refusal.category) or str(refusal))
            if refusal.category not in _BAD_TOKEN:
                raise
            message = "The Fastly token that this server holds for you can't be used. Tell the server's operator."
            raise Refusal(Category.HELD_TOKEN_REJECTED, message) from None
        if use != "hit":
            expires = math.isfinite(identity.expires_at)
            until = f" until {datetime.fromtimestamp(identity.expires_at, UTC):%Y-%m-%d %H:%M} UTC" if expires else ""
            self._report(True, f"Fastly accepts it{until}")
        return identity, use

    async def check(self) -> None:
        with suppress(Refusal):
            await self.identify()

    async def check_at_start(self) -> None:
        """Raises ConfigError for a bad token that a reload brought, so that the old listener goes on."""
        try:
            await self.identify()
        except Refusal as refusal:
            if self._held.is_new and refusal.category is Category.HELD_TOKEN_REJECTED:
                raise ConfigError(str(self.finding)) from None

    def _report(self, ok: bool, detail: str) -> None:
        before, self.finding = self.finding, Finding(self.finding.subject, ok, detail)
        if self.finding != before and not (ok and before.ok):
            log.log(logging.INFO if ok else logging.ERROR, "%s", self.finding)


class Grants:
    def __init__(
        self, settings: IdentitySettings, held: Mapping[str, HeldToken], client: FastlyClient, clock: Clock
    ) -> None:
        """`held` has a token for each grant's source."""
        self._identities = Identities(settings, client, clock)
        self._tokens = {source: WatchedToken(source, token, self._identities) for source, token in held.items()}
        self._settings = settings

    def choose(self, principal: Principal) -> tuple[WatchedToken, Credential]:
        """The first grant that names the principal decides. Raises Refusal."""
        if grant := self._settings.grant_for(principal.names):
            token = self._tokens[grant.source]
            return token, token.credential(manages_access=grant.manage_access)
        if principal.key:
            message = f"No grant names the key {principal.key}."
        else:
            groups = "any of your groups" if principal.groups else "a group: your access token lists none"
            message = f"You are signed in as {principal.name}, but no grant names you or {groups}."
        raise Refusal(Category.NO_GRANT, f"{message} Ask the server's operator to add one to identity.grants.")

    @property
    def findings(self) -> list[Finding]:
        return [token.finding for token in self._tokens.values()]

    async def check_at_start(self) -> None:
        await asyncio.gather(*(token.check_at_start() for token in self._tokens.values()))

    async def check(self) -> None:
        await asyncio.gather(*(token.check() for token in self._tokens.values()))

    async def close(self) -> None:
        await self._identities.close()
