"""Asks Fastly whose a token is."""

import json
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.client import FastlyClient, TransportError
from fastlymcpd.broker.numbers import retry_after
from fastlymcpd.broker.request.call import Request
from fastlymcpd.catalog.model import Origin
from fastlymcpd.config.base import KIB
from fastlymcpd.config.identity import FASTLY_ID

MAX_ANSWER_BYTES = 64 * KIB
DEFAULT_RETRY_SECONDS = 60
MAX_RETRY_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Identity:
    token_id: str
    user_id: str | None  # automation tokens belong to no person
    customer_id: str | None
    expires_at: float  # Unix time; infinite for never


async def look_up(client: FastlyClient, token: str, timeout_seconds: float) -> Identity:
    """Raises Refusal."""
    record = await _get(client, "/tokens/self", token, timeout_seconds)
    if record is None:
        message = "Fastly rejected this API token: it is mistyped, revoked or expired. Put a valid one in Fastly-Key."
        raise Refusal(Category.KEY_REJECTED, message)
    token_id, expires_at = _required_id(record), _expiry(record.get("expires_at"))
    customer_id = _id(record.get("customer_id"))
    if (
        customer_id is None
        and (customer := await _get(client, "/current_customer", token, timeout_seconds)) is not None
    ):
        customer_id = _required_id(customer)
    return Identity(token_id, _id(record.get("user_id")), customer_id, expires_at)


async def _get(client: FastlyClient, path: str, token: str, timeout_seconds: float) -> dict[str, object] | None:
    """None if Fastly refuses the token."""
    request = Request("GET", Origin.API, path, {"Accept": "application/json"}, None)
    try:
        response = await client.send(request, token, timeout_seconds=timeout_seconds, max_bytes=MAX_ANSWER_BYTES)
    except TransportError:
        raise _unavailable("could not be reached, or gave no usable answer in time") from None
    if response.status in (401, 403):
        return None
    if response.status == 429:
        asked = retry_after(response.headers, time.time())
        seconds = DEFAULT_RETRY_SECONDS if asked is None else min(max(asked, 1), MAX_RETRY_SECONDS)
        message = f"Fastly is limiting checks of this token. Try again in {seconds} s."
        raise Refusal(Category.VALIDATION_RATE_LIMITED, message, retry_after_seconds=seconds)
    if response.status != 200:
        raise _unavailable(f"answered HTTP {response.status}")
    try:
        record = json.loads(response.body)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise _unavailable("answered with something other than a JSON object")
    return record


def _id(value: object) -> str | None:
    return value if isinstance(value, str) and FASTLY_ID.fullmatch(value) else None


def _required_id(record: dict[str, object]) -> str:
    if found := _id(record.get("id")):
        return found
    raise _unavailable("answered without a usable id")


def _expiry(value: object) -> float:
    if value is None:
        return math.inf
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        raise _unavailable("answered with an unreadable expiry") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _unavailable(what: str) -> Refusal:
    return Refusal(Category.VALIDATION_UNAVAILABLE, f"The token can't be checked: Fastly {what}. Try again shortly.")
