"""[supervisor]: what `fastlymcpd supervise` does to the host before it drops root."""

from fastlymcpd.config.base import Section


class SupervisorSettings(Section):
    user: str = "fastlymcpd"
