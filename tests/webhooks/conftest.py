from datetime import datetime

import pytest
import standardwebhooks.webhooks


@pytest.fixture
def team(world, monkeypatch):
    class WorldTime(datetime):
        @classmethod
        def now(cls, tz=None):
            return world.clock()

    monkeypatch.setattr(standardwebhooks.webhooks, "datetime", WorldTime)
    return world.team()
