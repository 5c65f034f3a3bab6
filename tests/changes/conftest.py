import pytest

from fastlymcpd.broker.client import FastlyClient
from fastlymcpd.config.api import ApiSettings
from tests.support.undo import Account


@pytest.fixture
async def broker(brokers):
    return await brokers.broker()


@pytest.fixture
def shop(fastly):
    """Version 3 is active, with the backend `web`, and the dictionary `flags`, which has the item `a`."""
    service = fastly.add_service("shop", versions=3)
    service.active.add("backend", name="web", address="web.example.com", port=80)
    service.flags = service.active.add("dictionary", name="flags")["id"]
    service.items[service.flags]["a"] = "1"
    return service


@pytest.fixture
async def account(fastly):
    async with FastlyClient(ApiSettings(url=fastly.url)) as client:
        yield Account(fastly, client)
