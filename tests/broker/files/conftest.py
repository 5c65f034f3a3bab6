import pytest

from fastlymcpd.app.options import STDIO
from fastlymcpd.config.credentials import Credentials
from tests.support.fastly.state import Store
from tests.support.tools import open_tools


@pytest.fixture
def folder(tmp_path):
    """The input directory."""
    (path := tmp_path / "in").mkdir()
    return path


@pytest.fixture
def open_local(fastly, token, folder):
    def opened(server=fastly, **sections):
        return open_tools(server, token, STDIO, Credentials(api_token=token), inputs={"directory": folder}, **sections)

    return opened


@pytest.fixture
async def local(open_local):
    async with open_local() as tools:
        yield tools


@pytest.fixture
def shop(fastly):
    """Version 1 is active, with the dictionary `redirects`. Version 2 is a draft."""
    service = fastly.add_service("shop")
    service.dictionary = service.active.add("dictionary", name="redirects")["id"]
    service.clone(1)
    return service


@pytest.fixture
def kv(fastly):
    store = Store("assets")
    fastly.customer.kv_stores[store.id] = store
    return store
