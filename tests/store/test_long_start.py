"""A node that must rebuild its due times answers for its health meanwhile."""

from tests.support.world import HOURLY
from timekept.application.workers.projector import Projector


def test_a_node_is_alive_but_not_ready_until_it_has_rebuilt_the_due_times(world, monkeypatch):
    team = world.team(schedule_limit=20)
    for _ in range(20):
        team.schedule(HOURLY)
    world.sql("UPDATE views SET version = 'older' WHERE name = 'due_times'")
    world.crash()
    monkeypatch.setattr(Projector, "batch_size", 1)
    world.start()
    assert team.admin.get("/healthz") == {"status": "ok"}
    for path in ("/readyz", "schedules"):
        assert team.admin.refused(path, method="GET", status=503)["code"] == "starting"
    world.go_to("2027-03-01T01:00Z")
    assert (team.admin.get("/readyz"), len(team.agent.calls())) == ({"status": "ready"}, 20)
