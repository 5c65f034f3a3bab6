"""Looks up a token's id, user and customer at Fastly."""

import asyncio
import json
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.broker.client import FastlyClient, Response, TransportError
from fastlymcpd.broker.failures import is_web_page
from fastlymcpd.broker.numbers import retry_after
from fastlymcpd.broker.request.call import Request
from fastlymcpd.catalog.model import Origin
from fastlymcpd.config.base import MIB
from fastlymcpd.config.identity import FASTLY_ID

MAX_ANSWER_BYTES = MIB  # a token lists the services that it is limited to, at 25 bytes each
RETRY_PAUSE_SECONDS = 0.1
DEFAULT_RETRY_SECONDS = 60
MAX_RETRY_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Identity:
    token_id: str | None  # None if only `/current_user` answered
    user_id: str | None  # automation tokens belong to no person
    customer_id: str | None
    expires_at: float  # Unix time; infinite for never
    narrow_scope: bool = False  # Fastly says that it may only read or purge


async def look_up(client: FastlyClient, token: str, timeout_seconds: float) -> Identity:
    """Raises Refusal."""
    response = await _get(client, "/tokens/self", token, timeout_seconds)
    if response.status in (403, 404) or (response.status == 401 and is_web_page(response)):
        # Fastly's CLI, too, accepts a token if either of the two endpoints answers.
        return _user_identity(response, await _get(client, "/current_user", token, timeout_seconds))
    if _refuses_token(response):
        raise _rejected()
    record = _record(response)
    token_id, expires_at = _required_id(record), _expiry(record.get("expires_at"))
    if (customer_id := _id(record.get("customer_id"))) is None:
        response = await _get(client, "/current_customer", token, timeout_seconds)
        customer_id = None if _refuses_token(response) else _required_id(_record(response))
    narrow_scope = isinstance(scope := record.get("scope"), str) and "global" not in scope.split()
    return Identity(token_id, _id(record.get("user_id")), customer_id, expires_at, narrow_scope)


def _user_identity(of_token: Response, of_user: Response) -> Identity:
    # A valid token with a narrow scope gets a 403 from /current_user, so that alone proves nothing.
    if _refuses_token(of_user) and (of_user.status == 401 or _refuses_token(of_token)):
        raise _rejected()
    user = _record(of_user)
    return Identity(None, _required_id(user), _id(user.get("customer_id")), math.inf)


async def _get(client: FastlyClient, path: str, token: str, timeout_seconds: float) -> Response:
    """Tries once more after a 5xx, within the same time."""
    request = Request("GET", Origin.API, path, {"Accept": "application/json"}, None)
    send = partial(client.send, request, token, timeout_seconds=timeout_seconds, max_bytes=MAX_ANSWER_BYTES)
    try:
        async with asyncio.timeout(timeout_seconds):
            if (response := await send()).status >= 500:
                await asyncio.sleep(RETRY_PAUSE_SECONDS)
                response = await send()
    except (TransportError, TimeoutError):
        raise _unavailable("could not be reached, or gave no usable answer in time") from None
    if response.status == 429:
        asked = retry_after(response.headers, time.time())
        seconds = DEFAULT_RETRY_SECONDS if asked is None else min(max(asked, 1), MAX_RETRY_SECONDS)
        message = f"Fastly is limiting checks of this token. Try again in {seconds} s."
        raise Refusal(Category.VALIDATION_RATE_LIMITED, message, retry_after_seconds=seconds)
    return response


def _refuses_token(response: Response) -> bool:
    """An HTML 401 or 403 comes from a proxy or firewall, so it does not mean that the token is bad."""
    return response.status in (401, 403) and not is_web_page(response)


def _record(response: Response) -> dict[str, object]:
    if response.status != 200:
        page = " with a web page, which may come from a proxy or firewall" if is_web_page(response) else ""
        raise _unavailable(f"answered HTTP {response.status}{page}")
    try:
        record = json.loads(response.body)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise _unavailable("answered with something other than a JSON object")
    return record


def _rejected() -> Refusal:
    message = "Fastly rejected this API token: it is mistyped, revoked or expired. Put a valid one in Fastly-Key."
    return Refusal(Category.KEY_REJECTED, message)


def _id(value: object) -> str | None:
    return value if isinstance(value, str) and FASTLY_ID.fullmatch(value) else None


def _required_id(record: dict[str, object]) -> str:
    if found := _id(record.get("id")):
        return found
    raise _unavailable("answered without a usable id")


def _expiry(value: object) -> float:
    if value in (None, ""):
        return math.inf
    try:
        moment = datetime.fromisoformat(value if isinstance(value, str) else "")
    except ValueError:
        raise _unavailable("answered with an unreadable expiry") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _unavailable(what: str) -> Refusal:
    return Refusal(Category.VALIDATION_UNAVAILABLE, f"The token can't be checked: Fastly {what}. Try again shortly.")
