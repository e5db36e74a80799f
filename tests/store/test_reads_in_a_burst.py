"""Reads while the views stand still, as they do during a burst."""

import pytest

from timekept.application.workers.loop import Burst


@pytest.fixture
def busy(world, team, monkeypatch):
    """Another team, whose thirty schedules have fired in a burst that does not end."""
    team.schedule({"kind": "daily", "hour": 7})
    busy = world.team("acme-2", schedule_limit=30)
    for _ in range(30):
        busy.schedule()
    world.wait(2)
    monkeypatch.setattr(Burst, "is_on", True)
    world.go_to("2027-03-01T06:00Z")
    return busy


def events_not_in_the_views(world):
    return {each["name"]: each["behind"] for each in world.admin.get("/v1/status")["readers"]}["runs"]


def test_a_workspace_does_not_wait_for_the_burst_of_another(world, team, busy):
    assert len(team.manager.items("schedules")) == 1
    assert events_not_in_the_views(world) >= 90


def test_a_read_shows_all_that_has_happened_in_its_workspace(world, team, busy):
    assert [run["status"] for run in busy.runs()] == ["running"] * 30
    new = team.schedule()
    assert team.manager.items("schedules")[0]["id"] == new


def test_events_are_served_before_they_are_sealed(world, busy):
    assert len(busy.events("schedule.fired")) == 30
    assert world.sql("SELECT count(*) > 0 FROM commit_macs") == [(1,)]


def test_a_read_fails_rather_than_fold_the_views_itself(world, busy, monkeypatch):
    async def stuck():
        return 1

    monkeypatch.setattr(world.service.views.loop, "_step", stuck)
    assert busy.manager.refused("runs", method="GET", status=503)["code"] == "unavailable"
    assert events_not_in_the_views(world) >= 90
