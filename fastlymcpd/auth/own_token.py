"""Callers in the modes where the server has one token of its own, with its ids for audit records and policy rules."""

import asyncio
import logging
import time
from dataclasses import replace

from fastlymcpd.auth.buckets import Clock
from fastlymcpd.auth.principals import token_caller
from fastlymcpd.auth.refusal import Refusal
from fastlymcpd.auth.token_lookup import Identity, look_up
from fastlymcpd.broker.caller import Caller
from fastlymcpd.broker.client import FastlyClient

PATIENCE_SECONDS = 2
LOOKUP_SECONDS = 5
RETRY_SECONDS = 60

log = logging.getLogger(__name__)


class OwnToken:
    """Asks Fastly when the ids are first wanted. Calls wait briefly for that first answer, and never for a retry."""

    def __init__(
        self,
        client: FastlyClient,
        token: str | None,
        clock: Clock = time.monotonic,
        patience_seconds: float = PATIENCE_SECONDS,
    ) -> None:
        self._client = client
        self._token = token
        self._clock = clock
        self._patience_seconds = patience_seconds
        self._identity: Identity | None = None
        self._lookup: asyncio.Task[None] | None = None
        self._patient_until = 0.0
        self._retry_at = 0.0

    def caller(self, request_id: str) -> Caller:
        """With the token's ids if they are known already."""
        return token_caller(request_id, self._token, self._identity)

    async def identify(self, caller: Caller) -> Caller:
        """The caller with the token's ids, or as it was if Fastly has not told them."""
        if self._token is None:
            return caller
        if self._identity is None:
            now = self._clock()
            if self._lookup is None:
                self._patient_until = now + self._patience_seconds
            if self._lookup is None or now >= self._retry_at:
                self._retry_at = now + RETRY_SECONDS
                self._lookup = asyncio.create_task(self._look_up(self._token))
            if now < self._patient_until:
                await asyncio.wait([self._lookup], timeout=self._patient_until - now)
        return replace(caller, principal=self.caller(caller.request_id).principal) if self._identity else caller

    async def close(self) -> None:
        if self._lookup:
            self._lookup.cancel()
            await asyncio.wait([self._lookup])

    async def _look_up(self, token: str) -> None:
        try:
            self._identity = await look_up(self._client, token, LOOKUP_SECONDS)
        except Refusal as refusal:
            log.warning("Fastly did not say whose the token is (%s), so audit records lack its ids", refusal.category)
