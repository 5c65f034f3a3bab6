"""[identity]: who may call, which Fastly token acts for them, and how much they may ask."""

import re
from dataclasses import dataclass
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, Strict, model_validator

from fastlymcpd.config.api import origin_url
from fastlymcpd.config.base import Count, Seconds, SecretFile, Section, not_the_secret

FASTLY_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")

_QUOTABLE = re.compile(r"[\x21\x23-\x5b\x5d-\x7e]+")  # can go in quotes in WWW-Authenticate, as it is


@dataclass(frozen=True, slots=True)
class Finding:
    """The state of a held token or of the provider, for the log and for `doctor`. It holds nothing secret."""

    subject: str
    ok: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}"


def _customer_id(text: str) -> str:
    if not FASTLY_ID.fullmatch(text):
        raise ValueError("must be a Fastly customer id: letters, digits, _ and -")
    return text


def secure_url(url: str) -> str:
    """Raises ValueError unless it is HTTPS, or HTTP on loopback."""
    parts = urlsplit(url)
    if not (_QUOTABLE.fullmatch(url) and parts.scheme in ("http", "https") and parts.hostname) or "@" in parts.netloc:
        raise ValueError("must be a URL that starts with https://, in ASCII, with no space or user")
    origin_url(f"{parts.scheme}://{parts.netloc}")
    return url


def _identifier_url(url: str) -> str:
    """It is compared as text, so it is kept as it was written."""
    if "?" in url or "#" in url:
        raise ValueError("must have no query or fragment")
    if "/.well-known/" in url:
        raise ValueError("must be given without the /.well-known/ part")
    return secure_url(url)


def _scope(text: str) -> str:
    if not _QUOTABLE.fullmatch(text):
        raise ValueError("must be one scope, with no space or quote")
    if text == "offline_access":
        raise ValueError("is not a scope of this server: clients ask for offline_access themselves")
    return text


def _name(text: str) -> str:
    if not text or text != text.strip() or not text.isprintable():
        raise ValueError("must be a name, with no space around it")
    if text == "*":
        raise ValueError("must be an exact name: there are no wildcards")
    return text


def key_name(text: str) -> str:
    if not re.fullmatch("[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}", text):
        raise ValueError("must be up to 64 letters, digits and _.@-, and start with a letter or digit")
    return text


def _key_hash(text: str) -> str:
    if not re.fullmatch("sha256:[0-9a-f]{64}", text):
        raise ValueError('must be the "sha256:..." that `fastlymcpd new-key` printed, never the key itself')
    return text


Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[Name, ...], Strict(False)]
KeyName = Annotated[str, AfterValidator(key_name)]
KeyNames = Annotated[tuple[KeyName, ...], Strict(False)]
_KeyHashes = Annotated[
    tuple[Annotated[str, AfterValidator(_key_hash)], ...],
    Strict(False),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]


class OidcSettings(Section):
    issuer: Annotated[str, AfterValidator(_identifier_url)]
    resource: Annotated[str, AfterValidator(_identifier_url)]
    audience: Name | None = None
    scopes: Annotated[tuple[Annotated[str, AfterValidator(_scope)], ...], Strict(False)] = ()
    subject_claim: Name = "sub"
    groups_claim: Name = "groups"


class NamedCallers(Section):
    """The people and keys that a grant, or a rule of the policy, is for."""

    subjects: Names = ()
    groups: Names = ()
    keys: KeyNames = ()

    @property
    def names(self) -> frozenset[str]:
        """In the form of `Principal.names`."""
        kinds = {"subject": self.subjects, "group": self.groups, "key": self.keys}
        return frozenset(f"{kind}:{name}" for kind, names in kinds.items() for name in names)


class GrantSettings(NamedCallers):
    """One [[identity.grants]] table: the Fastly token that acts for the callers that it names."""

    token_file: SecretFile | None = None
    token_credential: Annotated[KeyName, AfterValidator(not_the_secret)] | None = (
        None  # the name of a systemd credential
    )
    manage_access: bool = False

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not self.names:
            raise ValueError("a grant needs `subjects`, `groups` or `keys`, the callers that it is for")
        if (self.token_file is None) == (self.token_credential is None):
            raise ValueError("a grant needs either `token_file` or `token_credential`")
        return self

    @property
    def source(self) -> str:
        """Where its token is, as messages name it."""
        return str(self.token_file or f"systemd credential {self.token_credential}")


class IdentitySettings(Section):
    """A rate per second allows a burst of ten seconds' worth; a rate per minute, of one minute's."""

    allowed_customers: list[Annotated[str, AfterValidator(_customer_id)]] = Field(default_factory=list)
    oidc: OidcSettings | None = None
    keys: dict[KeyName, _KeyHashes] = Field(default_factory=dict)
    grants: Annotated[tuple[GrantSettings, ...], Strict(False)] = ()
    allow_fastly_tokens: bool = False  # once there is a grant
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

    def grant_for(self, names: frozenset[str]) -> GrantSettings | None:
        """The first that has one of a caller's names."""
        return next((grant for grant in self.grants if not grant.names.isdisjoint(names)), None)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.oidc or self.keys) and not self.grants:
            raise ValueError("identity.oidc and identity.keys need at least one [[identity.grants]] table")
        if not self.oidc and any(grant.subjects or grant.groups for grant in self.grants):
            raise ValueError("a grant for `subjects` or `groups` needs an [identity.oidc] table")
        hashes = [digest for digests in self.keys.values() for digest in set(digests)]
        if len(hashes) != len(set(hashes)):
            raise ValueError("two names in identity.keys have the same hash; make a key for each")
        return self
