"""One stand-in and one server for each module. A module sets CONFIG for settings of its own."""

import pytest

from tests.support.fastly import StandIn
from tests.support.server import Server


@pytest.fixture(scope="module")
def api():
    with StandIn() as stand_in:
        yield stand_in


@pytest.fixture(scope="module")
def server(api, request):
    with Server(api, config=getattr(request.module, "CONFIG", "")) as server:
        yield server
        assert server.stop() == 0
        # Whatever the tests sent, it was a client's mistake and not the server's.
        assert server.records("internal_error") == []
        assert "error: " not in server.stderr


@pytest.fixture
def token(api):
    """Of an account of its own, so that tests don't see each other's data or records."""
    return api.add_token(api.add_customer())
