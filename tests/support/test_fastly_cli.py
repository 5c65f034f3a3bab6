"""Fastly's own client accepts the stand-in, so the stand-in is not only what our broker expects."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from tests.support.fastly import Purge, StandIn
from tests.support.fastly_cli import open_cli

pytestmark = pytest.mark.slow


@pytest.fixture
def cli(tmp_path):
    with open_cli(tmp_path) as opened:
        yield opened


@pytest.fixture
def fastly(cli):
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def run(cli, fastly, token):
    return partial(cli.run, fastly.url, token)


def test_services_versions_and_backends(fastly, run):
    run("service", "create", "--name", "shop")
    [listed] = json.loads(run("service", "list", "--json"))
    service, chosen = fastly.customer.services[listed["ServiceID"]], ("--service-id", listed["ServiceID"])
    service.version(1).add("domain", name="shop.example.com")
    run("service", "backend", "create", *chosen, "--version=1", "--name=a", "--address=a.example.com", "--port=443")
    run("service", "version", "activate", *chosen, "--version=1")
    with pytest.raises(RuntimeError, match="version 1"):
        run("service", "backend", "delete", *chosen, "--version=1", "--name=a")
    run("service", "backend", "update", *chosen, "--version=active", "--autoclone", "--name=a", "--new-name=b")
    [backend] = json.loads(run("service", "backend", "list", *chosen, "--version=2", "--json"))
    assert (backend["Name"], backend["Port"], list(service.active.resources["backend"])) == ("b", 443, ["a"])
    run("service", "version", "stage", *chosen, "--version=2")
    assert (service.active.number, service.staged.number) == (1, 2)
    assert json.loads(run("service", "describe", *chosen, "--json"))["ActiveVersion"]["Number"] == 1
    run("service", "delete", *chosen, "--force")
    assert fastly.customer.services == {}


def test_dictionaries_and_acls(fastly, run):
    service = fastly.add_service(active=False)
    chosen = ("--service-id", service.id)
    run("service", "dictionary", "create", *chosen, "--version=1", "--name=flags")
    dictionary = ("--dictionary-id", service.version(1).resources["dictionary"]["flags"]["id"])
    run("service", "dictionary-entry", "create", *chosen, *dictionary, "--key=/a", "--value=1")
    run("service", "dictionary-entry", "update", *chosen, *dictionary, "--key=/a", "--value=2")
    described = json.loads(run("service", "dictionary", "describe", *chosen, "--version=1", "--name=flags", "--json"))
    assert [(item["ItemKey"], item["ItemValue"]) for item in described["Items"]] == [("/a", "2")]

    run("service", "acl", "create", *chosen, "--version=1", "--name=office")
    acl = ("--acl-id", service.version(1).resources["acl"]["office"]["id"])
    run("service", "acl-entry", "create", *chosen, *acl, "--ip=192.0.2.0", "--subnet=24", "--negated")
    [entry] = json.loads(run("service", "acl-entry", "list", *chosen, *acl, "--json"))
    assert (entry["IP"], entry["Subnet"], entry["Negated"]) == ("192.0.2.0", 24, True)


def test_kv_stores(fastly, run, tmp_path):
    store_id = json.loads(run("kv-store", "create", "--name=pages", "--json"))["StoreID"]
    chosen, batch = ("--store-id", store_id), tmp_path / "batch.ndjson"
    batch.write_text('{"key": "b", "value": "Mg=="}\n')
    run("kv-store-entry", "create", *chosen, "--key=a/1", "--value=one")
    run("kv-store-entry", "create", *chosen, "--file", batch)
    assert json.loads(run("kv-store-entry", "list", *chosen, "--json")) == ["a/1", "b"]
    assert run("kv-store-entry", "get", *chosen, "--key=a/1").strip() == "one"
    run("kv-store-entry", "delete", *chosen, "--key=a/1")
    assert fastly.customer.kv_stores[store_id].values == {"b": b"2"}


def test_purges(fastly, run):
    service = fastly.add_service()
    for arguments in (["--key=a", "--soft"], ["--url=https://shop.example.com/a"], ["--all"]):
        run("service", "purge", "--service-id", service.id, *arguments)
    assert fastly.customer.purges == [
        Purge("key", service.id, "a", soft=True),
        Purge("url", None, "https://shop.example.com/a"),
        Purge("all", service.id, None),
    ]


def test_the_launcher_refuses_outside_its_namespace(tmp_path):
    with open_cli(tmp_path) as cli:
        harmless = replace(cli, binary=Path("/bin/echo"))
        assert harmless.run("", "", "inside").endswith("inside\n")
    with pytest.raises(RuntimeError, match="only inside"):
        harmless.run("", "", "outside")
