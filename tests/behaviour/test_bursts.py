import pytest

from tests.support.virtual_time import at
from timekept.adapters.loops import clock
from timekept.domain.commands import following


@pytest.mark.parametrize(("due_together", "polls_go_on"), [(2, True), (3, False)])
def test_routine_polls_stop_just_ahead_of_a_burst_and_go_on_after_it(
    sqlite_world, monkeypatch, due_together, polls_go_on
):
    monkeypatch.setattr(clock, "_LARGEST_BATCH", 3)
    monkeypatch.setattr(following, "FIRST_POLL", following.FIRST_POLL / 10)
    monkeypatch.setattr(following, "LONGEST_POLL", following.FIRST_POLL)
    team = sqlite_world.team()
    for _ in range(due_together):
        team.schedule()
    sqlite_world.go_to("2027-03-01T05:59:50Z")
    run = team.manager.post("runs", {"agent": "reporter"})["id"]
    sqlite_world.wait(15)

    polls = [each["at"] for each in team.agent.calls("job.sync") if each["job_id"] == run]
    assert any(at("2027-03-01T05:59:59Z") < each < at("2027-03-01T06:00Z") for each in polls) == polls_go_on
    assert polls[-1] > at("2027-03-01T06:00:03Z")
