from ipaddress import IPv4Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastlymcpd.auth.address import ClientAddress, Proxies
from fastlymcpd.auth.refusal import Category, Refusal
from fastlymcpd.config.http import HttpSettings

TRUSTED = ["10.0.0.0/8", "fd00::/8"]
PROXY = ("10.0.0.1", 5000)
proxies = Proxies(TRUSTED)

trusted = st.one_of(*(st.ip_addresses(network=network) for network in TRUSTED))
untrusted = st.ip_addresses().filter(
    lambda ip: not getattr(ip, "ipv4_mapped", None) and not any(ip in ip_network(network) for network in TRUSTED)
)


@st.composite
def spelled(draw, addresses):
    """An address, and one of the ways in which a proxy might write it."""
    ip = draw(addresses)
    if isinstance(ip, IPv4Address):
        others = [f"::ffff:{ip}", f"{ip}:51008", f"[::ffff:{ip}]:443"]
    else:
        others = [ip.exploded.upper(), f"[{ip}]", f"[{ip}]:51008"]
    text = draw(st.sampled_from([str(ip), *others]))
    return ip, draw(st.sampled_from(["", " ", "\t "])) + text + draw(st.sampled_from(["", " "]))


@given(
    st.lists(st.text(max_size=20).map(lambda text: text.replace(",", "")), max_size=5),
    spelled(untrusted),
    st.lists(spelled(trusted), max_size=5),
    st.data(),
)
def test_nothing_that_a_client_writes_changes_its_address(forged, client, hops, data):
    entries = [*forged, client[1], *(text for _, text in hops)]
    cut = data.draw(st.integers(0, len(entries)))
    fields = [",".join(part) for part in (entries[:cut], entries[cut:]) if part]
    assert proxies.client(PROXY, fields).ip == str(client[0])


@given(untrusted, st.lists(st.text()))
def test_an_untrusted_peer_is_the_client_whatever_it_forwards(peer, fields):
    assert proxies.client((str(peer), 1), fields).ip == str(peer)


@given(st.lists(st.text("0123456789abcdef.:,%[] \t\u0661"), min_size=1, max_size=3))
def test_any_chain_gives_a_canonical_address_or_a_refusal(fields):
    try:
        ip = proxies.client(PROXY, fields).ip
    except Refusal as refusal:
        assert refusal.category is Category.CHAIN_MALFORMED
    else:
        assert str(ip_address(ip)) == ip


@given(st.lists(spelled(trusted), min_size=1, max_size=8))
def test_when_every_hop_is_trusted_the_leftmost_is_the_client(hops):
    assert proxies.client(PROXY, [text for _, text in hops]).ip == str(hops[0][0])


@pytest.mark.parametrize(
    "chain",
    [
        "",
        "192.0.2.1:",
        "192.0.2.1:http",
        "192.0.2.1:80:80",
        "[192.0.2.1]",
        "[2001:db8::1",
        "[fe80::1%eth0]:80",
        "fe80::1%eth0",
        "unknown",
        "192.0.2.1,",
        "192.0.2.01",
        "1.1.1.1," * 32 + "1.1.1.1",
        " " * 1024 + "1.1.1.1",
    ],
    ids=lambda chain: chain[:16],
)
def test_malformed_chains(chain):
    with pytest.raises(Refusal, match="X-Forwarded-For"):
        proxies.client(PROXY, [chain])


def test_peers():
    assert proxies.peer(("::ffff:192.0.2.1", 1, 0, 0)) == ClientAddress("192.0.2.1", "192.0.2.1")
    assert proxies.peer(("2001:db8:0:1::9", 1, 0, 0)) == ClientAddress("2001:db8:0:1::9", "2001:db8:0:1::/64")
    assert proxies.peer(("fe80::1%eth0", 1, 0, 2)).ip == "fe80::1"
    assert proxies.peer("").ip is None
    assert proxies.client("", ["192.0.2.1"]).ip == "192.0.2.1"


def test_a_proxy_may_be_named_in_its_mapped_form():
    mapped = Proxies(HttpSettings(trusted_proxies=["::ffff:10.0.0.0/104"]).trusted_proxies)
    assert mapped.client(PROXY, ["192.0.2.1"]).ip == "192.0.2.1"
