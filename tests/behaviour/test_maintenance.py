"""Pausing and resuming many schedules at once."""

from tests.behaviour.steps import act, advance_to, fired, state, t
from tests.support.world import HOURLY

ACTIVE, MAINTENANCE = ("active", None), ("paused", "maintenance")


def test_a_workspaces_schedules_pause_and_resume_together_and_no_others(world):
    team, other = world.team(), world.team("globex")
    ours, theirs = [team.schedule(HOURLY) for _ in range(2)], other.schedule(HOURLY)
    assert sorted(team.manager.post("schedules/pause")["schedule_ids"]) == sorted(ours)
    assert [state(team, each) for each in ours] == [MAINTENANCE] * 2
    advance_to(team, "01:00")
    assert team.manager.post("schedules/resume")["count"] == 2
    advance_to(team, "02:00")
    assert [fired(team, each) for each in ours] == [[t("02:00")]] * 2
    assert fired(other, theirs)[0] == t("01:00")


def test_one_agents_schedules_pause_and_resume_alone(team):
    team.add_agent("other")
    ours, others = team.schedule(), team.schedule(agent="other")
    team.manager.post("schedules/pause?agent=reporter")
    assert (state(team, ours), state(team, others)) == (MAINTENANCE, ACTIVE)
    team.manager.post("schedules/pause")
    team.manager.post("schedules/resume?agent=reporter")
    assert (state(team, ours), state(team, others)) == (ACTIVE, MAINTENANCE)


def test_a_withdrawal_during_maintenance_keeps_the_schedule_paused(team):
    schedule = team.schedule()
    team.manager.post("schedules/pause")
    team.register(scheduled_start=None)
    team.register()
    assert team.manager.post("schedules/resume")["count"] == 0
    assert state(team, schedule) == ("paused", "capability_withdrawn")


def test_a_replacement_made_during_maintenance_resumes_with_the_rest(team):
    old = team.schedule()
    team.manager.post("schedules/pause")
    new = act(team, old, "replace", {"name": "new"})["id"]
    assert team.manager.post("schedules/resume")["schedule_ids"] == [new]
