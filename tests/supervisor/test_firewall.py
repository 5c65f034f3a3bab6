"""Traffic goes only to stand-in addresses, on a private network. The real ones are checked by reading the ruleset."""

import errno
import os
import re
import socket
import subprocess
from contextlib import closing
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
from pydantic import ValidationError

from fastlymcpd.config.supervisor import SupervisorSettings
from fastlymcpd.linux.nftables import Nftables
from fastlymcpd.supervisor.root import firewall
from tests.support.knock import knock
from tests.support.namespaces import private_network

UID, OTHER_UID = 64001, 64002
STAND_IN = "127.0.0.77"
BOTH = ["tcp", "udp"]


@pytest.fixture
def nftables():
    with private_network():
        if lacking := firewall.check_host_support():
            pytest.skip(lacking.reason)
        with closing(Nftables()) as context:
            yield context


def block(nftables, *addresses, **settings):
    nftables.run(firewall.ruleset(SupervisorSettings(blocked_addresses=list(addresses), **settings), UID))


@pytest.mark.parametrize("address", [STAND_IN, "::1"])
def test_only_the_service_user_is_rejected_and_dns_stays_open(nftables, address):
    assert knock(UID, address, 80) == BOTH
    block(nftables, address)
    assert knock(UID, address, 80) == []
    assert knock(UID, address, 53) == BOTH
    assert knock(OTHER_UID, address, 80) == BOTH
    assert knock(UID, "127.0.0.78", 80) == BOTH


@pytest.mark.parametrize(
    ("host", "open_at"), [(STAND_IN, {STAND_IN}), ("::1", {"::1"}), ("db.example.com", {STAND_IN, "127.0.0.78", "::1"})]
)
def test_the_stores_database_is_let_through_but_not_at_a_metadata_address(nftables, monkeypatch, host, open_at):
    monkeypatch.setattr(firewall, "METADATA_NETWORKS", ("127.0.0.79", "2001:db8::1"))
    settings = SupervisorSettings(blocked_addresses=["127.0.0.64/26", "::1"])
    nftables.run(firewall.ruleset(settings, UID, [(host, 5432), ("127.0.0.79", 5432)]))
    for address in (STAND_IN, "127.0.0.78", "127.0.0.79", "::1"):
        assert knock(UID, address, 5432) == (["tcp"] if address in open_at else [])
        assert knock(UID, address, 80) == []


def test_the_rules_for_a_database_load_with_the_real_networks(nftables):
    nftables.run(firewall.ruleset(SupervisorSettings(), UID, [("db.example.com", 5432), ("fd00::5", 6432)]))
    assert nftables.run(f"list table {firewall.TABLE}").count("432 accept") == 3


def test_a_health_check_from_a_blocked_address_is_answered(nftables):
    block(nftables, STAND_IN)
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname(), 30, (STAND_IN, 0)) as checker,
    ):
        os.seteuid(UID)
        try:
            accepted, _ = server.accept()
        finally:
            os.seteuid(0)
        with accepted:
            accepted.sendall(b"ok")
            assert checker.recv(2) == b"ok"


@pytest.mark.parametrize("block_forwarded", [False, True])
def test_forwarded_traffic_is_rejected_only_on_request(nftables, block_forwarded):
    """This namespace routes between two others: a container, and a host with a documentation address."""

    def ip(commands):
        subprocess.run(["ip", "-batch", "-"], input=commands, text=True, check=True)

    block(nftables, "192.0.2.2", block_forwarded=block_forwarded)
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    with Path("/proc/thread-self/ns/net").open() as router:
        ends = {}
        for name, subnet in (("target", "192.0.2"), ("container", "198.51.100")):
            with private_network():
                peer = f"{name} netns /proc/{os.getpid()}/fd/{router.fileno()}"
                ip(f"link add eth0 type veth peer name {peer}\naddress add {subnet}.2/24 dev eth0\nlink set eth0 up")
                ip(f"route add default via {subnet}.1")
                ends[name] = socket.socket()
            ip(f"address add {subnet}.1/24 dev {name}\nlink set {name} up")
    with ends["target"] as target, ends["container"] as container:
        target.bind(("192.0.2.2", 80))
        target.listen()
        container.settimeout(30)
        assert container.connect_ex(("192.0.2.2", 80)) == (errno.ECONNREFUSED if block_forwarded else 0)


def test_the_loaded_sets_hold_every_clouds_metadata_address(nftables):
    block(nftables, "169.254.1.0/24")  # Overlaps a built-in network.
    elements = re.findall(r"elements = \{(.*?)\}", nftables.run(f"list table {firewall.TABLE}"), re.DOTALL)
    loaded = [ip_network(element.strip()) for element in ",".join(elements).split(",")]

    def is_blocked(address):
        return any(ip_address(address) in network for network in loaded)

    metadata = """
        169.254.169.254 169.254.170.2 169.254.170.23 169.254.42.42 168.63.129.16 100.100.100.200 192.0.0.192
        fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:100::100:200 fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1 fd00:42::42
        fe80::a9fe:a9fe 64:ff9b::169.254.169.254
    """
    assert [address for address in metadata.split() if not is_blocked(address)] == []
    assert not any(map(is_blocked, ["127.0.0.1", "10.0.0.2", "100.100.2.136", "203.0.113.1", "::1", "2001:db8::1"]))


def test_the_verdict_is_read_from_the_ruleset(nftables):
    assert not firewall.read_back(UID).on
    nftables.run(firewall.ruleset(SupervisorSettings(), UID).replace("flags owner", ""))
    assert not firewall.read_back(UID).on
    nftables.run("flush ruleset")
    block(nftables)
    assert firewall.read_back(UID).on
    assert not firewall.read_back(OTHER_UID).on


def test_a_table_that_cannot_be_loaded_is_off_with_a_fix(nftables):
    block(nftables)
    protection = firewall.load(SupervisorSettings(), UID)
    assert not protection.on
    assert "not permitted" in protection.reason
    assert "CAP_NET_ADMIN" in protection.fix


@pytest.mark.parametrize("text", ["example.com", "10.0.0.1/8", "", "::1%lo }; flush ruleset", "1.2.3.4; flush ruleset"])
def test_a_blocked_address_is_nothing_but_an_address(text):
    with pytest.raises(ValidationError):
        SupervisorSettings(blocked_addresses=[text])
