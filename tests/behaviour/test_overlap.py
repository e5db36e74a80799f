"""Two runs of one schedule never overlap, and nothing else is held up."""

from datetime import timedelta

from tests.behaviour.steps import (
    SMOKE,
    act,
    advance_to,
    decisions,
    outage,
    outcomes,
    results,
    start_now,
    statuses,
    t,
)
from tests.support.fake_agent import RESET
from tests.support.virtual_time import at
from tests.support.world import HOURLY, every

DAY = 86400


def just_before(team, time):
    """Reach the last moment before a time, with the routine poll already behind us."""
    team.world.clock.set(at(t(time)) - timedelta(seconds=3))
    team.world.wait(2.9)


def test_an_occurrence_is_skipped_while_the_previous_run_is_going_and_names_it(team):
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    advance_to(team, "01:00", "02:00", "03:00")
    [run] = team.runs()
    skips = team.occurrences(schedule)[1:]
    assert [(skip["reason"], skip["run_id"]) for skip in skips] == [("previous_run_active", run["id"])] * 2
    assert run["id"] in skips[0]["message"]
    assert len(team.agent.calls()) == 1


def test_a_run_that_ended_since_the_last_poll_causes_no_skip(team):
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    advance_to(team, "01:00")
    just_before(team, "02:00")
    assert statuses(team) == ["running"]
    team.agent.finish(team.runs()[0]["id"])
    team.world.wait()
    assert outcomes(team, schedule) == ["fired", "fired"]


def test_a_run_whose_start_call_broke_off_after_another_update_is_still_asked_about(graded):
    schedule = graded.schedule(HOURLY, timeout_seconds=DAY, suite=SMOKE)
    graded.agent.delays["job.start"] = 3
    graded.agent.scripted["job.start"].append(RESET)
    advance_to(graded, "01:00")
    run = graded.runs()[0]["id"]
    graded.agent.jobs[run] = "in_progress"
    graded.agent_key.post(f"runs/{run}/results", results(greet="pass"))
    graded.world.wait(4)
    just_before(graded, "02:00")
    graded.agent.finish(run)
    graded.world.wait()
    assert outcomes(graded, schedule) == ["fired", "fired"]


def test_a_run_whose_start_call_died_with_its_node_after_another_update_is_still_asked_about(graded):
    schedule = graded.schedule(HOURLY, timeout_seconds=DAY, suite=SMOKE)
    graded.agent.delays["job.start"] = 300
    advance_to(graded, "01:00")
    run = graded.runs()[0]["id"]
    graded.agent_key.post(f"runs/{run}/results", results(greet="pass"))
    outage(graded, t("01:01"))
    just_before(graded, "02:00")
    graded.agent.finish(run)
    graded.world.wait()
    assert outcomes(graded, schedule) == ["fired", "fired"]


def test_the_agent_gets_five_seconds_to_answer_and_holds_up_no_other_schedule(team):
    slow = team.schedule(HOURLY, timeout_seconds=DAY)
    other = team.schedule(HOURLY, starts_at=t("02:00"))
    advance_to(team, "01:00")
    team.agent.delays["job.sync"] = 600
    advance_to(team, "02:00")
    assert (outcomes(team, slow), outcomes(team, other)) == (["fired"], ["fired"])
    team.world.wait(4.7)
    assert decisions(team, slow)[1] == (t("02:00"), "skipped", "previous_run_active")


def test_a_slow_answer_does_not_turn_a_fast_schedules_occurrences_into_misses(team):
    team.agent.delays["job.sync"] = 600
    schedule = team.schedule(every(2))
    team.world.wait(11.9)
    assert outcomes(team, schedule) == ["fired", *["skipped"] * 4]


def test_a_pause_while_the_agent_is_being_asked_holds(team):
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    advance_to(team, "01:00")
    just_before(team, "02:00")
    team.agent.finish(team.runs()[0]["id"])
    team.agent.delays["job.sync"] = 2
    team.world.wait(1)
    act(team, schedule, "pause")
    team.world.wait(3)
    assert decisions(team, schedule)[1:] == [(t("02:00"), "skipped", "schedule_paused")]


def test_a_run_that_is_only_declared_is_still_going_and_is_never_asked_about(team):
    team.agent.delays["job.start"] = 600
    schedule = team.schedule(every(10))
    team.world.wait(31)
    assert outcomes(team, schedule) == ["fired", "skipped", "skipped"]
    assert statuses(team) == ["declared"]
    assert team.agent.calls("job.sync") == []


def test_an_agent_with_no_sync_action_is_not_asked_before_a_skip(team):
    team.register(actions=["job.start"])
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    advance_to(team, "01:00", "02:00")
    assert outcomes(team, schedule) == ["fired", "skipped"]
    assert len(team.agent.requests) == 1


def test_start_now_and_other_schedules_go_ahead_while_a_schedules_run_is_going(team):
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    team.schedule(HOURLY, starts_at=t("02:00"))
    advance_to(team, "01:00")
    start_now(team)
    act(team, schedule, "run")
    advance_to(team, "02:00")
    assert statuses(team) == ["running"] * 4


def test_a_skip_can_be_found_by_schedule_time_and_reason(team):
    schedule = team.schedule(HOURLY, timeout_seconds=DAY)
    advance_to(team, "01:00", "02:00", "03:00")
    query = {"reason": "previous_run_active", "from": t("02:00"), "to": t("02:30")}
    for path in ("occurrences", f"schedules/{schedule}/occurrences"):
        [skip] = team.viewer.items(path, **query)
        assert (skip["schedule_id"], skip["due_at"], skip["outcome"]) == (schedule, t("02:00"), "skipped")
    assert team.viewer.get("agents/reporter")["schedules"][0]["last_skip"]["due_at"] == t("03:00")
