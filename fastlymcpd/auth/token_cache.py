"""Validates callers' tokens: a short-lived cache of Fastly's answers, and rate limits on lookups.

Tokens are known here by a keyed hash only. One that was recently valid is *familiar*. That grants no access. It only
exempts the token from the shared rate limits, so that nobody at the same address can lock its holder out.
"""

import asyncio
import hmac
import secrets
import time
from collections import OrderedDict
from typing import Generic, Literal, TypeVar

from fastlymcpd.auth.address import ClientAddress
from fastlymcpd.auth.buckets import Buckets, Clock, take
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.auth.token_lookup import Identity, look_up
from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.identity import IdentitySettings

MAX_TOKENS = 10_000
REFUSAL_SECONDS = 10
FAMILIAR_SECONDS = 3600

CacheUse = Literal["hit", "miss", "coalesced"]
T = TypeVar("T")


class ExpiringCache(Generic[T]):
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: OrderedDict[bytes, tuple[T, float]] = OrderedDict()

    def get(self, digest: bytes) -> T | None:
        entry = self._entries.get(digest)
        return entry[0] if entry and self._clock() < entry[1] else None

    def put(self, digest: bytes, value: T, *, until: float) -> None:
        self.forget(digest)
        self._entries[digest] = (value, until)
        if len(self._entries) > MAX_TOKENS:
            self._entries.popitem(last=False)

    def forget(self, digest: bytes) -> None:
        self._entries.pop(digest, None)


class Identities:
    def __init__(
        self, settings: IdentitySettings, client: FastlyClient, clock: Clock, wall_clock: Clock = time.time
    ) -> None:
        self._settings = settings
        self._client = client
        self._clock = clock
        self._wall_clock = wall_clock
        self._hash_key = secrets.token_bytes(32)
        # The caches are separate, so that a stream of bad tokens can't evict good ones.
        self._valid = ExpiringCache[Identity](clock)
        self._refused = ExpiringCache[Refusal](clock)
        self._familiar = ExpiringCache[bool](clock)
        self._lookups: dict[bytes, asyncio.Task[Identity | Refusal]] = {}
        self._slots = asyncio.Semaphore(settings.max_lookups)
        self._address_failures, self._address_lookups, self._total_lookups = (
            Buckets(burst=count, per_second=count / 60, clock=clock)
            for count in (
                settings.address_failures_per_minute,
                settings.address_lookups_per_minute,
                settings.total_lookups_per_minute,
            )
        )

    def digest(self, token: str) -> bytes:
        return hmac.digest(self._hash_key, token.encode(), "sha256")

    def is_familiar(self, digest: bytes) -> bool:
        return bool(self._familiar.get(digest))

    def evict(self, digest: bytes) -> None:
        self._valid.forget(digest)

    async def identify(self, token: str, digest: bytes, source: ClientAddress) -> tuple[Identity, CacheUse]:
        """Raises Refusal."""
        use: CacheUse = "hit"
        answer = self._valid.get(digest) or self._refused.get(digest)
        if answer is None:
            use = "coalesced" if digest in self._lookups else "miss"
            # Shielded: one caller hanging up must not fail the others who wait for this token.
            answer = await asyncio.shield(self._lookups.get(digest) or self._start_lookup(token, digest, source))
        if isinstance(answer, Refusal):
            raise answer.copy()
        return answer, use

    async def close(self) -> None:
        for lookup in self._lookups.values():
            lookup.cancel()
        await asyncio.gather(*self._lookups.values(), return_exceptions=True)

    def _start_lookup(self, token: str, digest: bytes, source: ClientAddress) -> asyncio.Task[Identity | Refusal]:
        if len(self._lookups) >= self._settings.max_lookups + self._settings.max_waiting_lookups:
            raise _queue_full()
        if not self.is_familiar(digest):
            _refuse_for(self._address_failures.wait_seconds(source.network))
            _refuse_for(take((self._address_lookups, source.network), (self._total_lookups, None)))
        lookup = self._lookups[digest] = asyncio.create_task(self._validate(token, digest, source))
        lookup.add_done_callback(lambda _: self._lookups.pop(digest))
        return lookup

    async def _validate(self, token: str, digest: bytes, source: ClientAddress) -> Identity | Refusal:
        # Counted from before Fastly is asked, so that a slow answer can't keep a revoked token in for longer.
        until = self._clock() + self._settings.cache_seconds
        try:
            identity = await self._ask_fastly(token, digest, source)
            self._check(identity)
        except Refusal as refusal:
            self._remember_refusal(refusal.copy(), digest, source)
            return refusal
        now = self._clock()
        self._valid.put(digest, identity, until=min(until, now + identity.expires_at - self._wall_clock()))
        self._familiar.put(digest, True, until=now + FAMILIAR_SECONDS)
        return identity

    async def _ask_fastly(self, token: str, digest: bytes, source: ClientAddress) -> Identity:
        try:
            async with asyncio.timeout(self._settings.lookup_seconds):
                await self._slots.acquire()
        except TimeoutError:
            raise _queue_full() from None
        try:
            # Check the failure limit again: guesses that arrive together are all queued before the first fails.
            if not self.is_familiar(digest):
                _refuse_for(self._address_failures.wait_seconds(source.network))
            return await look_up(self._client, token, self._settings.lookup_seconds)
        finally:
            self._slots.release()

    def _check(self, identity: Identity) -> None:
        if identity.expires_at <= self._wall_clock():
            raise Refusal(Category.KEY_EXPIRED, "This Fastly API token has expired. Put a new one in Fastly-Key.")
        allowed = self._settings.allowed_customers
        if allowed and identity.customer_id not in allowed:
            message = (
                "This server does not serve that token's Fastly account. Use a token of an account that it serves."
            )
            raise Refusal(Category.CUSTOMER_NOT_ALLOWED, message)

    def _remember_refusal(self, refusal: Refusal, digest: bytes, source: ClientAddress) -> None:
        if refusal.category in (Category.KEY_REJECTED, Category.KEY_EXPIRED, Category.CUSTOMER_NOT_ALLOWED):
            self._familiar.forget(digest)
            self._address_failures.spend(source.network)
        elif refusal.category is not Category.VALIDATION_RATE_LIMITED:
            return  # an outage says nothing about the token
        seconds = min(refusal.retry_after_seconds or REFUSAL_SECONDS, REFUSAL_SECONDS, self._settings.cache_seconds)
        self._refused.put(digest, refusal, until=self._clock() + seconds)


def _queue_full() -> Refusal:
    message = "Too many tokens are waiting to be checked with Fastly. Try again in a second."
    return Refusal(Category.VALIDATION_QUEUE, message, retry_after_seconds=1)


def _refuse_for(seconds: int) -> None:
    if seconds:
        message = f"Too many new or invalid tokens have been tried. Check yours, and try again in {seconds} s."
        raise Refusal(Category.VALIDATION_BUDGET, message, retry_after_seconds=seconds)
