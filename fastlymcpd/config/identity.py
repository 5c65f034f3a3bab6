"""[identity]: whose tokens are accepted, and how often Fastly is asked about them."""

from pydantic import Field

from fastlymcpd.config.base import Section


class IdentitySettings(Section):
    allowed_customers: list[str] = Field(default_factory=list)
