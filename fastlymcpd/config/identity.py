"""[identity]: whose tokens are accepted, and how much a caller may ask."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from fastlymcpd.config.base import Count, Seconds, Section

FASTLY_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")


def _customer_id(text: str) -> str:
    if not FASTLY_ID.fullmatch(text):
        raise ValueError("must be a Fastly customer id: letters, digits, _ and -")
    return text


class IdentitySettings(Section):
    """A rate per second allows a burst of ten seconds' worth; a rate per minute, of one minute's."""

    allowed_customers: list[Annotated[str, AfterValidator(_customer_id)]] = Field(default_factory=list)
    cache_seconds: Annotated[float, Field(gt=0, le=60)] = 60
    lookup_seconds: Seconds = 5
    max_lookups: Count = 64
    max_waiting_lookups: Annotated[int, Field(ge=0)] = 256
    token_requests_per_second: Count = 200
    address_requests_per_second: Count = 500
    total_requests_per_second: Count = 2000
    address_failures_per_minute: Count = 60
    address_lookups_per_minute: Count = 600
    total_lookups_per_minute: Count = 3000
