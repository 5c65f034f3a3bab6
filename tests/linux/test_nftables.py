from contextlib import closing

import pytest

from fastlymcpd.linux import nftables as binding
from fastlymcpd.linux.nftables import Nftables, NftablesError, NftablesMissing
from tests.support.namespaces import private_network

OWNED = "table inet example { flags owner; }"


@pytest.fixture
def nftables():
    with private_network():
        try:
            context = Nftables()
        except NftablesMissing as error:
            pytest.skip(str(error))
        with closing(context):
            yield context


def test_each_command_returns_only_its_own_output(nftables):
    assert nftables.run("add table inet example") == ""
    assert nftables.run("list tables") == "table inet example\n"
    assert nftables.run("delete table inet example") == ""
    assert nftables.run("list tables") == ""


def test_a_failed_transaction_says_why_and_changes_nothing(nftables):
    with pytest.raises(NftablesError, match="No such file or directory"):
        nftables.run("add table inet example; add chain inet absent output")
    assert nftables.run("list tables") == ""


def test_an_owned_table_survives_a_flush_and_ends_with_its_owner(nftables):
    with closing(Nftables()) as owner:
        owner.run(f"{OWNED}\ntable inet ordinary {{ }}")
        nftables.run("flush ruleset")
        assert nftables.run("list tables") == "table inet example\n"
        with pytest.raises(NftablesError, match="not permitted"):
            nftables.run("delete table inet example")
    assert nftables.run("list tables") == ""


def test_a_missing_library_is_told_apart(monkeypatch):
    monkeypatch.setattr(binding, "LIBRARY", "libnftables.so.0.absent")
    with pytest.raises(NftablesMissing, match="libnftables"):
        Nftables()
