import pytest

from tests.pages.visitor import Visitor


@pytest.fixture
def acme(sqlite_world):
    return sqlite_world.team()


@pytest.fixture
def manager(acme):
    return Visitor(acme.world, acme.manager.key)
