"""Who a tool call is for, and which Fastly token acts for them. `auth/` makes every caller."""

from dataclasses import dataclass, field

from fastlymcpd.audit.events import Attribution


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
    # Of a person who signed in, from their access token.
    subject: str | None = None
    login: str | None = None  # an email address or user name; for people to read, since it may change hands
    groups: tuple[str, ...] = ()
    key: str | None = None  # the name of the key that it sent
    key_hash: str | None = field(default=None, repr=False)  # which of that name's keys it was

    @property
    def signed_in(self) -> bool:
        """Whether it is a person or a key. `token_id` is then that of a held token, which others may share."""
        return bool(self.subject or self.key)

    @property
    def name(self) -> str:
        """The one name that stays the same when its Fastly token is replaced."""
        ids = {"subject": self.subject, "key": self.key, "user": self.user_id, "token": self.token_id}
        return next((f"{kind}:{value}" for kind, value in ids.items() if value), f"principal:{self.id}")

    @property
    def names(self) -> frozenset[str]:
        """Each way that an operator can name this principal, such as `group:cdn`."""
        ids = {"user": self.user_id, "token": self.token_id, "subject": self.subject, "key": self.key}
        named = {f"{kind}:{value}" for kind, value in ids.items() if value}
        return frozenset(named | {f"group:{group}" for group in self.groups})

    @property
    def label(self) -> str:
        """What `ps` calls it, in a form that `block` takes; "" if nothing is known of it."""
        if self.login:
            return f"login:{self.login}" if ":" in self.login else self.login
        return self.name if self.names else ""


@dataclass(frozen=True, slots=True)
class Credential:
    """The Fastly API token that calls are sent with."""

    token: str = field(repr=False)
    manages_access: bool = True  # it may make or change tokens, users and sudo; a held token only if its grant says so


@dataclass(frozen=True, slots=True)
class ClientInfo:
    """What the MCP client says of itself and of its request. It is for the audit trail, and decides nothing."""

    name: str | None = None
    version: str | None = None
    request_id: str | None = None
    trace_id: str | None = None


@dataclass(frozen=True, slots=True)
class Caller:
    request_id: str
    principal: Principal
    credential: Credential | None
    read_only: bool = False
    operator: bool = False  # root on the host, who sees every change
    client: ClientInfo = field(default_factory=ClientInfo)

    @property
    def attribution(self) -> Attribution:
        return attribution_of(self.principal, self.client)


def attribution_of(principal: Principal | None, client: ClientInfo) -> Attribution:
    return Attribution(
        subject=principal.subject if principal else None,
        login=principal.login if principal else None,
        key=principal.key if principal else None,
        client_name=client.name,
        client_version=client.version,
        client_request_id=client.request_id,
        trace_id=client.trace_id,
    )
