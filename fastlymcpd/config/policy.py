"""[policy]: which Fastly calls callers may make."""

from fastlymcpd.config.base import Section


class PolicySettings(Section):
    read_only: bool = False
