import pytest

from tests.support.fastly import StandIn
from tests.support.namespaces import private_network


@pytest.fixture
def fastly():
    """The stand-in, on a private network where the supervisor may load its rules."""
    pytest.importorskip("prctl")
    with private_network(), StandIn() as stand_in:
        yield stand_in
