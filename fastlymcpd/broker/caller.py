"""Who a tool call is for, and which Fastly token acts for them. `auth/` makes every caller."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Principal:
    """Who is asking. Limits, policy, wrappers and audit records go by this."""

    id: str  # opaque, the same on every replica, and not a secret
    wrapper_secret: str | None = field(repr=False)  # what the keys of this principal's wrappers are derived from
    # Ids from `/tokens/self`. They are None if Fastly was not asked, or did not say.
    token_id: str | None = None
    user_id: str | None = None
    customer_id: str | None = None
    narrow_scope: bool = False  # its token may only read or purge


@dataclass(frozen=True, slots=True)
class Credential:
    """The Fastly API token that calls are sent with."""

    token: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Caller:
    request_id: str
    principal: Principal
    credential: Credential | None
    read_only: bool = False
    operator: bool = False  # root on the host, who sees every change
