"""The client is the rightmost untrusted address, as the C library reads it, and an untrusted peer is never believed."""

import socket

from fastlymcpd.auth.address import MAX_CHAIN_CHARACTERS, MAX_CHAIN_ENTRIES, Proxies
from fastlymcpd.auth.refusal import Refusal

SEEDS = [
    b"192.0.2.1",
    b"192.0.2.1, 10.0.0.2\n10.0.0.3",
    b"2001:db8::1,\tfd00::2",
    b"::ffff:10.0.0.1",
    b"[::1]:80",
    b"192.0.2.1:51008, 10.0.0.2:1",
]
WORDS = [b",", b"::", b"::ffff:", b"10.0.0.1", b"fd00:", b"%eth0", b"/8", b"0x", "\u0661".encode(), b"\xc2\xa0"]

_PROXIES = Proxies(["10.0.0.0/8", "fd00::/8"])
_MAPPED = bytes(10) + b"\xff\xff"


def check(data):
    """Each line is one X-Forwarded-For field."""
    fields = data.decode(errors="surrogateescape").split("\n")
    assert _PROXIES.client(("192.0.2.9", 1), fields).ip == "192.0.2.9"
    expected = _client(",".join(fields))
    try:
        source = _PROXIES.client(("10.0.0.1", 1), fields)
    except Refusal:
        assert expected is None
        return False
    assert _packed(source.ip) == expected
    assert _packed(source.network.removesuffix("/64")) == expected[:8].ljust(len(expected), b"\0")
    assert _PROXIES.client(("10.0.0.1", 1), [source.ip]) == source
    return True


def _client(chain):
    if len(chain) > MAX_CHAIN_CHARACTERS or chain.count(",") >= MAX_CHAIN_ENTRIES:
        return None
    for entry in reversed(chain.split(",")):
        address = _packed(_host(entry.strip(" \t")))
        if address is None or (len(address), address[0]) not in ((4, 10), (16, 0xFD)):
            break
    return address


def _host(entry):
    """Of `IPV4:PORT`, `[IPV6]` and `[IPV6]:PORT`, the address."""
    host, _, port = entry.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5):
        host = entry
    if host.startswith("[") and host.endswith("]") and ":" in host:
        return host[1:-1]
    return entry if ":" in host else host


def _packed(text):
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in text else socket.AF_INET, text).removeprefix(_MAPPED)
    except (OSError, ValueError):
        return None
