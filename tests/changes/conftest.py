import pytest

from tests.support.audit import AuditTrail
from tests.support.broker import Brokers


@pytest.fixture
async def brokers(fastly, tmp_path):
    with AuditTrail(tmp_path) as trail:
        async with Brokers(fastly, trail.log) as brokers:
            yield brokers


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
