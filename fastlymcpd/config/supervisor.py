"""[supervisor]: what `fastlymcpd supervise` does to the host before it drops root, and its timeouts for a listener."""

from ipaddress import ip_network
from typing import Annotated

from pydantic import AfterValidator, Field

from fastlymcpd.config.base import Seconds, Section


def _network(text: str) -> str:
    # ip_network takes any text after a "%" as a zone, and this value goes into an nftables command.
    if "%" in text:
        raise ValueError("must be an address or a network without a zone, such as 10.0.0.0/8")
    return str(ip_network(text))


class SupervisorSettings(Section):
    user: Annotated[str, Field(pattern=r"^[^\x00]+$")] = "fastlymcpd"
    blocked_addresses: list[Annotated[str, AfterValidator(_network)]] = Field(default_factory=list)
    block_forwarded: bool = False
    start_seconds: Seconds = 120
    # A listener reports once a second.
    hang_seconds: Annotated[float, Field(ge=2)] = 30
