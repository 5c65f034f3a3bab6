"""The nftables table that keeps the service user away from the clouds' metadata services."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from ipaddress import IPv4Network, IPv6Network, collapse_addresses, ip_address, ip_network

from fastlymcpd.config.hardening import Layer, Protection
from fastlymcpd.config.supervisor import SupervisorSettings
from fastlymcpd.linux.nftables import Nftables, NftablesError, NftablesMissing
from fastlymcpd.supervisor.root.saved_ruleset import TABLE, TABLE_NAMES, SavedCopy, unsaved_name

METADATA_NETWORKS = (
    "169.254.0.0/16",  # Link-local: every cloud's 169.254.169.254, ECS, EKS, Scaleway
    "100.100.100.200",  # Alibaba
    "168.63.129.16",  # Azure's WireServer
    "192.0.0.192",  # Oracle, legacy
    "fe80::/10",  # Link-local: OpenStack, Hetzner
    "fd00:ec2::/32",  # AWS, EKS
    "fd20:ce::254",  # GCP
    "fd00:100::100:200",  # Alibaba
    "fd00:c1::a9fe:a9fe",  # Oracle
    "fd00:a9fe:a9fe::1",  # Akamai
    "fd00:42::42",  # Scaleway
    "64:ff9b::a9fe:0/112",  # 169.254.0.0/16 through NAT64
)

# Port 53 stays open because GCP, Azure and Oracle resolve names at these addresses. Of TCP, only the opening SYN is
# rejected, so that health checks which come from them are still answered. The hooks run ahead of any DNAT (-100).
_RULESET = """
table {table} {{
    flags owner
    comment "Leave this table out of a saved ruleset, or the file will not load. See fastlymcpd(8)."
    set blocked4 {{ type ipv4_addr; flags interval; elements = {{ {blocked4} }}; }}
    set blocked6 {{ type ipv6_addr; flags interval; elements = {{ {blocked6} }}; }}
    chain refuse {{
        udp dport 53 accept
        tcp dport 53 accept
        tcp flags & (syn | ack) != syn accept
        meta l4proto tcp counter reject with tcp reset
        counter reject
    }}
    chain output {{
        type filter hook output priority -150; policy accept;
        {database}
        meta skuid {uid} ip daddr @blocked4 jump refuse
        meta skuid {uid} ip6 daddr @blocked6 jump refuse
    }}
    {forward}
}}
"""
_FORWARD = """chain forward {
        type filter hook forward priority -150; policy accept;
        ip daddr @blocked4 jump refuse
        ip6 daddr @blocked6 jump refuse
    }"""

_INSTALL = "Install the nftables package, and allow the service AF_NETLINK."
_UPGRADE = (
    "Start as root with CAP_NET_ADMIN, on Linux 5.12 and nftables 0.9.9 or newer, "
    f"with no other table {TABLE} loaded. In a container, block the addresses on its host."
)


def ruleset(
    settings: SupervisorSettings, uid: int, database: Sequence[tuple[str, int]] = (), table: str = TABLE
) -> str:
    networks = [ip_network(text) for text in (*METADATA_NETWORKS, *settings.blocked_addresses)]
    # An interval set refuses elements that overlap.
    blocked4 = collapse_addresses(network for network in networks if isinstance(network, IPv4Network))
    blocked6 = collapse_addresses(network for network in networks if isinstance(network, IPv6Network))
    return _RULESET.format(
        table=table,
        uid=uid,
        blocked4=", ".join(map(str, blocked4)),
        blocked6=", ".join(map(str, blocked6)),
        forward=_FORWARD if settings.block_forwarded else "",
        database="\n".join(rule for host, port in database for rule in _database_rules(host, port)),
    )


def _database_rules(host: str, port: int) -> Iterator[str]:
    """Lets the store's database through `blocked_addresses`, but never through the block on metadata services.

    A name opens its port at every address, since root asks no resolver, and a failover can move the name.
    """
    try:
        address = ip_address(host.partition("%")[0])
    except ValueError:
        address = None
    for version, family in ((4, "ip"), (6, "ip6")):
        if address is None or address.version == version:
            metadata = ", ".join(text for text in METADATA_NETWORKS if ip_network(text).version == version)
            only = f"{family} daddr {address} " if address else ""
            yield f"{only}{family} daddr != {{ {metadata} }} tcp dport {port} accept"


def load(
    settings: SupervisorSettings, uid: int, database: Sequence[tuple[str, int]] = (), saved: Sequence[SavedCopy] = ()
) -> Protection:
    """Needs CAP_NET_ADMIN. The table's socket is never closed: the kernel removes the table when this process ends.

    There is no falling back to a table without an owner: a firewall's reload would erase it, and nothing would after
    the service stops.
    """
    table = unsaved_name(saved)
    try:
        nftables = Nftables()
        nftables.run(ruleset(settings, uid, database, table))
        return _check_listing(table, nftables.run(f"list table {table}"), uid)
    except NftablesError as error:
        fix = _INSTALL if isinstance(error, NftablesMissing) else _UPGRADE
        return Protection(Layer.NFTABLES, False, f"table {table} can't be loaded: {error}", fix)


def check_host_support() -> Protection | None:
    """Returns the layer as off, with the reason, if this host can't provide it. Otherwise returns None."""
    try:
        Nftables().close()
    except NftablesMissing as error:
        return Protection(Layer.NFTABLES, False, f"nftables can't be used: {error}", _INSTALL)
    return None


def read_back(uid: int) -> Protection | None:
    """The table as the kernel has it now, or None if this process may not look."""
    try:
        with closing(Nftables()) as nftables:
            tables = re.findall(rf"^table ({TABLE_NAMES})$", nftables.run("list tables"), re.MULTILINE)
            found = (_check_listing(table, nftables.run(f"list table {table}"), uid) for table in tables)
            return next((each for each in found if each.on), _check_listing(TABLE, "", uid))
    except NftablesError:
        return None


def table_in_use(protections: Iterable[Protection]) -> str | None:
    """Read from the layer's reason, since that is all that a service's record has, in any release."""
    reasons = " ".join(each.reason for each in protections if each.layer is Layer.NFTABLES and each.on)
    return found[0] if (found := re.search(TABLE_NAMES, reasons)) else None


def _check_listing(table: str, listing: str, uid: int) -> Protection:
    if "flags owner" not in listing or f"meta skuid {uid} " not in listing:
        reason = f"the ruleset has no owned table {table} with rules for uid {uid}"
        return Protection(Layer.NFTABLES, False, reason, "Restart the service.")
    whose = f"uid {uid} and forwarded traffic" if "hook forward" in listing else f"uid {uid}"
    return Protection(Layer.NFTABLES, True, f"table {table} rejects the blocked addresses for {whose}")
