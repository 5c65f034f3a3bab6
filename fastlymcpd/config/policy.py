"""[policy]: which Fastly calls callers may make, and which need approval."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, Strict, model_validator

from fastlymcpd.config.base import Section
from fastlymcpd.config.identity import NamedCallers


def _not_empty(entries: tuple[str, ...]) -> tuple[str, ...]:
    if not entries:
        raise ValueError("an empty list could mean all or nothing: leave the setting out, or give it an entry")
    return entries


# TOML has only lists, which strict mode would not accept as tuples.
Patterns = Annotated[tuple[str, ...], Strict(False)]
Ids = Annotated[tuple[Annotated[str, Field(pattern=r"^[^\s,*]+$")], ...], Strict(False)]


class Restrictions(Section):
    read_only: bool = False
    allow: Annotated[Patterns, AfterValidator(_not_empty)] | None = None
    deny: Patterns = ()
    services: Annotated[Ids, AfterValidator(_not_empty)] | None = None
    approve: Patterns = ()  # effects and method patterns
    approve_above_services: Annotated[int, Field(ge=0)] | None = None


class RuleSettings(Restrictions, NamedCallers):
    """One [[policy.rules]] table: further restrictions for the callers that it names."""

    customers: Ids = ()
    tokens: Ids = ()
    users: Ids = ()

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (self.customers or self.tokens or self.users or self.names):
            raise ValueError(
                "a rule needs `customers` or `tokens` or `users`, the ids of the callers that it is for, "
                "or their `subjects`, `groups` or `keys`"
            )
        needs_approval = self.approve or self.approve_above_services is not None
        if not (self.read_only or self.allow or self.deny or self.services or needs_approval):
            raise ValueError(
                "a rule can only narrow, so it needs `read_only = true`, `allow`, `deny`, `services`, `approve` or "
                "`approve_above_services`"
            )
        return self


class PolicySettings(Restrictions):
    rules: Annotated[tuple[RuleSettings, ...], Strict(False)] = ()
