import pytest

from fastlymcpd.broker import retries
from tests.support.audit import AuditTrail
from tests.support.broker import Brokers


@pytest.fixture
def trail(tmp_path):
    with AuditTrail(tmp_path) as trail:
        yield trail


@pytest.fixture
async def brokers(fastly, trail, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.002)
    async with Brokers(fastly, trail.log) as brokers:
        yield brokers


@pytest.fixture
async def run(brokers):
    """An execution under the default settings, with sealing on."""
    return await brokers.run()


@pytest.fixture
def service(fastly):
    return fastly.add_service("shop", active=False)


@pytest.fixture
def draft(service):
    """The options that name an unlocked version."""
    return {"service_id": service.id, "version_id": 1}
