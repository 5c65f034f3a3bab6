import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

from fastlymcpd.broker import retries
from tests.support.audit import AuditTrail
from tests.support.broker import Brokers
from tests.support.environment import forget_foreign_variables
from tests.support.fastly import StandIn
from tests.support.postgres import Cluster
from tests.support.tools import open_tools

# The same examples on every run, and no clock: a loaded machine must not fail a property.
settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

# On import, so that fixtures of every scope and the processes that they start are covered.
forget_foreign_variables()


@pytest.fixture(autouse=True)
def own_store(monkeypatch):
    """What a test starts shares a store of changes that no other test sees. It is made on first use."""
    monkeypatch.setenv("STATE_DIRECTORY", f"{os.environ['STATE_DIRECTORY']}/{uuid.uuid4()}")


@pytest.fixture
def fastly():
    """A fresh stand-in Fastly; tests/support/fastly/__init__.py shows how to use it."""
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture
def token(fastly):
    return fastly.add_token().secret


@pytest.fixture
async def tools(fastly, token):
    async with open_tools(fastly, token) as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def trail(tmp_path):
    with AuditTrail(tmp_path) as trail:
        yield trail


@pytest.fixture
async def brokers(fastly, trail, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE_SECONDS", 0.002)
    async with Brokers(fastly, trail.log) as brokers:
        yield brokers
