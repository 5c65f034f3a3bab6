import pytest

from tests.support.store import PostgresPlace, SqlitePlace


@pytest.fixture
def sqlite_place(tmp_path):
    return SqlitePlace(tmp_path / "state")


@pytest.fixture(scope="session")
async def postgres_settings(postgres, tmp_path_factory):
    return await postgres.new_database(tmp_path_factory.mktemp("postgres"))


@pytest.fixture
async def postgres_place(postgres, postgres_settings):
    """Emptying one database is quicker than making a new one."""
    async with postgres.connect(postgres_settings["store"]) as connection:
        await connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return PostgresPlace(postgres, postgres_settings)


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def place(request):
    return request.getfixturevalue(f"{request.param}_place")


@pytest.fixture
async def store(place):
    async with place.open() as opened:
        yield opened


@pytest.fixture
async def replica(place):
    async with place.open() as opened:
        yield opened
