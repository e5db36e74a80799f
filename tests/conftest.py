import pytest

from tests.support.servers import PostgresServer
from tests.support.world import World
from timekept.adapters.store.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    url = postgres.create_database()
    yield url
    postgres.drop_database(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Settings that name an empty store, of each kind in turn."""
    if request.param == "sqlite":
        return {"data": tmp_path / "data"}
    return {"database": request.getfixturevalue("postgres_url")}


@pytest.fixture
def make_world(monkeypatch):
    async def hear_nobody(self, on_growth):
        """A virtual loop watches no sockets. The loops poll as well."""

    monkeypatch.setattr(Postgres, "listen", hear_nobody)
    worlds = []

    def make(**settings):
        worlds.append(World(**settings))
        return worlds[-1]

    yield make
    for world in worlds:
        world.close()


@pytest.fixture
def world(database, make_world):
    return make_world(**database)


@pytest.fixture
def sqlite_world(tmp_path, make_world):
    """For what the kind of database cannot affect."""
    return make_world(data=tmp_path / "data")


@pytest.fixture
def team(world):
    return world.team()
