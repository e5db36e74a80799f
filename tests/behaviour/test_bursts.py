from tests.support.world import HOURLY
from timekept.application.workers.loop import Burst


def test_a_burst_holds_up_routine_polls_but_not_a_timeout(sqlite_world, monkeypatch):
    team = sqlite_world.team()
    team.schedule(HOURLY, timeout_seconds=20)
    sqlite_world.go_to("2027-03-01T01:00Z")
    monkeypatch.setattr(Burst, "is_on", True)

    sqlite_world.wait(18)
    assert team.agent.calls("job.sync") == []
    monkeypatch.undo()
    sqlite_world.wait(1)
    assert len(team.agent.calls("job.sync")) == 1

    monkeypatch.setattr(Burst, "is_on", True)
    sqlite_world.wait(2)
    assert [run["status"] for run in team.runs()] == ["timed_out"]
