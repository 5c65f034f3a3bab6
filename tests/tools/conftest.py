import pytest

from tests.support.tools import open_tools


@pytest.fixture
def token(fastly):
    return fastly.add_token().secret


@pytest.fixture
async def tools(fastly, token):
    async with open_tools(fastly, token) as opened:
        yield opened
