"""Reads while the views are far behind the log, as they are during a burst."""

import pytest

from timekept.adapters.loops import projector

BATCH = 10


@pytest.fixture
def behind(world, team, monkeypatch):
    """A schedule of `team` that has fired in another workspace's burst, with the views standing still."""
    id, busy = team.schedule(), world.team("acme-2", schedule_limit=30)
    for _ in range(30):
        busy.schedule()
    world.wait(2)
    monkeypatch.setattr(projector, "_BATCH", BATCH)
    monkeypatch.setattr(type(world.service.rush), "is_on", True)
    world.go_to("2027-03-01T06:00Z")
    return id, busy


def positions(world):
    return [view.position for view in world.run(world.service.views.status())]


def test_a_caller_reads_its_write_without_folding_the_burst_of_another(world, team, behind):
    id, _ = behind
    before = positions(world)
    team.manager.post(f"schedules/{id}/pause")
    new = team.schedule()

    listed = team.manager.items("schedules")

    assert [(each["id"], each["status"]) for each in listed] == [(new, "active"), (id, "paused")]
    assert [run["status"] for run in team.runs()] == ["running"]
    assert team.manager.get(f"schedules/{id}/why", at="2027-03-01T06:00:00Z")["outcome"] == "fired"
    assert positions(world) == before
    assert world.run(world.service.views.database.read(lambda sql: sql.all("SELECT id FROM runs"))) == []


def test_a_workspace_with_a_burst_of_its_own_waits_for_the_views(world, behind):
    _, busy = behind
    before = positions(world)
    busy.admin.post("grants", {"runs": 1})
    assert len(busy.runs()) == 30
    assert min(positions(world)) > max(before)
