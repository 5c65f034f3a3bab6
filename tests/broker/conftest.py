import pytest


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
