"""On PostgreSQL, a node whose clock is far from the server's decides nothing."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.support.world import every
from timekept.adapters import bootstrap


@pytest.fixture
def team(make_world, postgres_url, monkeypatch):
    """On a node that takes the virtual clock for the system's."""
    world = make_world(database=postgres_url)
    team = world.team()
    team.agent.starts_as = "completed"
    team.schedule(every(3600))
    world.crash()
    monkeypatch.setattr(bootstrap, "system_clock", world.clock)
    return team


def start_at(team, error):
    team.world.clock.set(datetime.now(UTC) + error)
    team.world.start()


def readiness(team):
    return team.admin.request("GET", "/readyz")


def events(team):
    return team.world.sql("SELECT count(*) FROM stored_events")


@pytest.mark.parametrize(("days", "words"), [(36_500, "ahead of"), (-1, "behind")])
def test_a_node_that_starts_with_a_wrong_clock_is_alive_and_unready_until_it_is_right(team, days, words):
    start_at(team, timedelta(days=days))
    before = events(team)
    team.world.wait(3)
    assert (readiness(team).status_code, words in readiness(team).json()["detail"]) == (503, True)
    assert (team.admin.get("/healthz"), events(team), team.agent.requests) == ({"status": "ok"}, before, [])
    follow_the_server(team)
    assert readiness(team).status_code == 200


def test_a_running_node_whose_clock_jumps_commits_nothing_from_that_moment(team):
    start_at(team, timedelta())
    follow_the_server(team)
    before, calls = events(team), len(team.agent.requests)
    team.world.clock.set(team.world.clock() + timedelta(days=36_500))
    assert "clock" in team.manager.refused("schedules/pause", status=503)["detail"]
    team.world.wait(3)
    assert (readiness(team).status_code, events(team), len(team.agent.requests)) == (503, before, calls)


def follow_the_server(team):
    """Let the loops run, with the virtual clock kept at the real time."""
    for _ in range(30):
        team.world.clock.set(datetime.now(UTC))
        team.world.wait(0.1)
