"""Who a request is from. In remote mode each brings a token; in one-token mode all use the server's."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Protocol

from fastlymcpd.auth.address import ClientAddress
from fastlymcpd.auth.buckets import Buckets, Clock, take
from fastlymcpd.auth.headers import Headers, fastly_key
from fastlymcpd.auth.own_token import OwnToken
from fastlymcpd.auth.principals import token_caller
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.auth.token_cache import CacheUse, Identities
from fastlymcpd.broker.caller import Caller
from fastlymcpd.config.settings import Settings

BURST_SECONDS = 10


@dataclass(frozen=True, slots=True)
class RequestContext:
    """What is known of a request once it is authenticated."""

    caller: Caller
    source_ip: str | None = None
    cache_use: CacheUse | None = None
    on_token_rejected: Callable[[], None] = lambda: None
    deployment_token_name: str | None = None


class Callers(Protocol):
    """`charge` and `authenticate` raise Refusal."""

    def needs_deployment_token(self, headers: Headers) -> bool:
        """Whether the request must bring one, on a server that has any."""

    def charge(self, headers: Headers, source: ClientAddress) -> None:
        """Counts the request against the rate limits."""

    def authenticate(
        self, request_id: str, headers: Headers, source: ClientAddress
    ) -> AbstractAsyncContextManager[RequestContext]:
        """Identifies the caller, who counts as in flight until the block ends."""


class OneTokenCallers:
    def __init__(self, own_token: OwnToken) -> None:
        self._own_token = own_token

    def needs_deployment_token(self, headers: Headers) -> bool:
        return True

    def charge(self, headers: Headers, source: ClientAddress) -> None:
        """With one user there is no rate limit."""

    @asynccontextmanager
    async def authenticate(
        self, request_id: str, headers: Headers, source: ClientAddress
    ) -> AsyncIterator[RequestContext]:
        yield RequestContext(self._own_token.caller(request_id), source.ip)


class RequestLimits:
    """How fast, and how many at once. A caller is known here by a token's digest or a principal's id."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._in_flight: Counter[Hashable] = Counter()
        self._max_in_flight = min(settings.http.max_in_flight_per_token, max(settings.http.max_in_flight // 2, 1))
        self._token_requests, self._address_requests, self._total_requests = (
            Buckets(burst=rate * BURST_SECONDS, per_second=rate, clock=clock)
            for rate in (
                settings.identity.token_requests_per_second,
                settings.identity.address_requests_per_second,
                settings.identity.total_requests_per_second,
            )
        )

    def charge(self, caller: Hashable, source: ClientAddress, *, is_familiar: bool) -> None:
        """A flood empties its own token's bucket first, so it can't drain the buckets that others share."""
        own = (self._token_requests, caller or source.network)
        if is_familiar:
            seconds = take(own)
        else:
            seconds = take(own, (self._address_requests, source.network), (self._total_requests, None))
        if seconds:
            message = f"Too many requests. Slow down, and try again in {seconds} s."
            raise Refusal(Category.REQUEST_BUDGET, message, retry_after_seconds=seconds)

    @contextmanager
    def in_flight(self, caller: Hashable) -> Iterator[None]:
        if self._in_flight[caller] >= self._max_in_flight:
            message = f"This token has {self._max_in_flight} requests in flight. Wait for some to end."
            raise Refusal(Category.TOKEN_BUSY, message, retry_after_seconds=1)
        self._in_flight[caller] += 1
        try:
            yield
        finally:
            self._in_flight[caller] -= 1
            if not self._in_flight[caller]:
                del self._in_flight[caller]


class RemoteCallers:
    def __init__(self, settings: Settings, identities: Identities, clock: Clock, *, from_bearer: bool) -> None:
        self._identities = identities
        self._from_bearer = from_bearer
        self.limits = RequestLimits(settings, clock)

    def needs_deployment_token(self, headers: Headers) -> bool:
        return True

    def charge(self, headers: Headers, source: ClientAddress) -> None:
        try:
            digest = self._identities.digest(fastly_key(headers, from_bearer=self._from_bearer))
        except Refusal:
            digest = None  # authenticate() reports the bad token, after the other guards
        self.limits.charge(digest, source, is_familiar=bool(digest and self._identities.is_familiar(digest)))

    @asynccontextmanager
    async def authenticate(
        self, request_id: str, headers: Headers, source: ClientAddress
    ) -> AsyncIterator[RequestContext]:
        token = fastly_key(headers, from_bearer=self._from_bearer)
        digest = self._identities.digest(token)
        with self.limits.in_flight(digest):
            identity, cache_use = await self._identities.identify(token, digest, source)
            caller = token_caller(request_id, token, identity)
            yield RequestContext(caller, source.ip, cache_use, lambda: self._identities.evict(digest))
