"""Who a tool call is for."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Caller:
    """The ids are Fastly's word on the token, and None where it was not asked or would not say."""

    request_id: str
    token: str | None = field(repr=False)
    token_id: str | None = None
    user_id: str | None = None
    customer_id: str | None = None
    read_only: bool = False
