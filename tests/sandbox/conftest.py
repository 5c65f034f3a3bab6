import pytest
import pytest_asyncio

from tests.support.nodes import NODES, node_path
from tests.support.sandbox import open_sandbox


@pytest.fixture(scope="session", params=NODES)
def node(request):
    return node_path(request.param)


@pytest_asyncio.fixture(scope="module")
async def sandbox(node):
    """Shared by a module's tests, once for each Node. Use it with tests.support.sandbox.run."""
    async with open_sandbox(node) as opened:
        yield opened
