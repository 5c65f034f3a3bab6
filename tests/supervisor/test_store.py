"""The listener gets its store, and the secrets that only root can read, through the supervisor."""

import os

import pytest

from fastlymcpd.changes.store import open_store
from fastlymcpd.config.changes import ChangesSettings
from tests.support.postgres import Cluster
from tests.support.store import make_change
from tests.support.supervised import Supervised

pytestmark = pytest.mark.extended


def purge(service, fastly):
    code = f"await purgeApi.purgeTag({{service_id: '{fastly.add_service('shop').id}', surrogate_key: 'k'}})"
    return service.execute(fastly.add_token(), code).data["change"]


async def test_the_service_uses_the_store_that_root_made(fastly):
    service = Supervised(fastly)
    async with open_store(ChangesSettings(), service.environment) as roots:
        await roots.add(make_change())
        with service:
            assert (await roots.get(purge(service, fastly))).status == "applied"


async def test_the_service_reaches_postgres_with_systemds_credentials(fastly, tmp_path):
    with Cluster() as cluster:  # on the private network
        settings = await cluster.new_database(tmp_path)
        os.link(settings["key_file"], tmp_path / "store-key")
        os.link(settings["password_file"], tmp_path / "store-password")
        config = f'[changes]\nstore = "{settings["store"]}"'
        with Supervised(fastly, config=config, env={"CREDENTIALS_DIRECTORY": str(tmp_path)}) as service:
            change_id = purge(service, fastly)
            assert [path.name for path in service.state.iterdir()] == ["listeners"]
            assert cluster.password not in service.stderr
        async with open_store(ChangesSettings(**settings), {}) as store:
            assert (await store.get(change_id)).status == "applied"
