"""Which address a request comes from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from fastlymcpd.auth.refusal import Category, Refusal

MAX_CHAIN_CHARACTERS = 1024
MAX_CHAIN_ENTRIES = 32

# Azure's gateways, IIS and optionally AWS's load balancer add the client's port, and then bracket an IPv6 address.
_WITH_PORT = re.compile(r"\[([^\]]*:[^\]]*)\](?::[0-9]{1,5})?|([0-9.]+):[0-9]{1,5}")


@dataclass(frozen=True, slots=True)
class ClientAddress:
    ip: str | None  # None behind a Unix socket whose peer names no client
    network: str | None  # the rate limits' key; a /64 for IPv6, since one user holds all of it


def parse_ip(text: str) -> IPv4Address | IPv6Address:
    """Raises ValueError."""
    address = ip_address(text)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _without_port(entry: str) -> str:
    return found[1] or found[2] if (found := _WITH_PORT.fullmatch(entry)) else entry


class Proxies:
    """Trusts only the entries of X-Forwarded-For that trusted proxies added."""

    def __init__(self, trusted: Sequence[str]) -> None:
        self._trusted = [ip_network(network, strict=False) for network in trusted]
        self._hop = lru_cache(maxsize=1024)(self._parse_hop)

    def peer(self, peername: object) -> ClientAddress:
        return self.client(peername, ())

    def client(self, peername: object, forwarded_for: Sequence[str]) -> ClientAddress:
        if isinstance(peername, tuple):
            source, trusted = self._hop(peername[0].partition("%")[0])
        else:
            # The mode of a Unix socket decides who may connect, so its peer counts as a trusted proxy.
            source, trusted = ClientAddress(None, None), True
        if not trusted or not forwarded_for:
            return source
        chain = ",".join(forwarded_for)
        entries = chain.split(",")
        if len(chain) > MAX_CHAIN_CHARACTERS or len(entries) > MAX_CHAIN_ENTRIES:
            raise Refusal(Category.CHAIN_MALFORMED, "X-Forwarded-For is too long. Have the proxy overwrite it.")
        for entry in reversed(entries):
            try:
                source, trusted = self._hop(_without_port(entry.strip(" \t")))
            except ValueError:
                message = "X-Forwarded-For must hold IP addresses, each with a port or without. Fix the proxy."
                raise Refusal(Category.CHAIN_MALFORMED, message) from None
            if not trusted:
                break
        return source

    def _parse_hop(self, text: str) -> tuple[ClientAddress, bool]:
        if "%" in text:
            raise ValueError("an address with a zone")
        address = parse_ip(text)
        network = address if address.version == 4 else ip_network((address, 64), strict=False)
        return ClientAddress(str(address), str(network)), any(address in trusted for trusted in self._trusted)
