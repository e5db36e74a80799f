from collections import defaultdict

import pytest

from tests.behaviour.steps import publish, save_policy
from tests.support.log import decoded, notifications
from timekept.domain.audit.rules import Rules


@pytest.fixture
def make_world(make_world):
    """Whatever a story does, the audit's replay of the rules must accept the history that it leaves."""
    worlds = []

    def make(**settings):
        worlds.append(make_world(**settings))
        return worlds[-1]

    yield make
    if not hasattr(worlds[0], "was_tampered_with"):
        rules = defaultdict(Rules)
        for event in map(decoded, notifications(worlds[0].service.app.database)):
            rules[event.workspace].check(event)


@pytest.fixture
def metered(world):
    """A team with the trial's three runs."""
    return world.team(metered=True)


@pytest.fixture
def quick(team):
    """A team whose agent completes each job within its start reply."""
    team.agent.starts_as = "completed"
    return team


@pytest.fixture
def graded(team):
    """A team with version 1 of the suite `smoke` and the policy `p1`."""
    publish(team)
    save_policy(team)
    return team


@pytest.fixture
def sqlite_team(sqlite_world):
    """A metered team, for long tables of cases that the kind of database cannot affect."""
    return sqlite_world.team(metered=True)
