"""Whether failure stops future runs."""

from tests.behaviour.steps import SMOKE, act, decisions, results, start_now, state, statuses, t, tell, visit
from tests.support.fake_agent import captured_reply
from tests.support.world import HOURLY

ACTIVE, PAUSED = ("active", None), ("paused", "too_many_failures")


def runs_end(team, *endings):
    """Fire the next hours, with jobs that end so."""
    for status in endings:
        team.agent.starts_as = status
        visit(team, f"{team.world.clock().hour + 1:02}:00")


def test_by_default_failures_stop_nothing(team):
    schedule = team.schedule(HOURLY)
    runs_end(team, "failed", "failed", "failed")
    assert (statuses(team), state(team, schedule)) == (["failed"] * 3, ACTIVE)


def test_pause_on_failure_pauses_after_one_by_default(team):
    schedule = team.schedule(HOURLY, on_failure="pause")
    runs_end(team, "failed", "failed")
    assert (statuses(team), state(team, schedule)) == (["failed"], PAUSED)


def test_only_failures_in_a_row_pause_because_a_completed_run_resets_the_count(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=3)
    runs_end(team, "failed", "failed", "completed", "failed", "failed")
    assert state(team, schedule) == ACTIVE
    runs_end(team, "failed")
    assert state(team, schedule) == PAUSED


def test_failed_and_failed_to_start_and_timed_out_all_count(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=3, timeout_seconds=60)
    team.agent.scripted["job.start"].append(captured_reply("error.http-404"))
    runs_end(team, "failed", "failed", "in_progress")
    assert state(team, schedule) == ACTIVE
    visit(team, "03:01")
    assert (statuses(team), state(team, schedule)) == (["failed_to_start", "failed", "timed_out"], PAUSED)


def test_a_cancelled_run_neither_counts_nor_resets(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=2)
    runs_end(team, "failed", "cancelled")
    assert state(team, schedule) == ACTIVE
    runs_end(team, "failed")
    assert state(team, schedule) == PAUSED


def test_a_failed_start_now_does_not_count_against_a_schedule(team):
    schedule = team.schedule(HOURLY, on_failure="pause")
    team.agent.starts_as = "failed"
    act(team, schedule, "run")
    start_now(team)
    assert (statuses(team), state(team, schedule)) == (["failed"] * 2, ACTIVE)


def test_failing_verdicts_in_a_completed_run_are_not_a_failed_run(graded):
    schedule = graded.schedule(HOURLY, suite=SMOKE, on_failure="pause")
    visit(graded, "01:00")
    graded.agent_key.post(
        f"runs/{graded.runs()[0]['id']}/results", results("completed", greet="fail", close="error")
    )
    assert (statuses(graded), state(graded, schedule)) == (["completed"], ACTIVE)


def test_resuming_after_too_many_failures_starts_the_count_afresh(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=2)
    runs_end(team, "failed", "failed")
    act(team, schedule, "resume")
    runs_end(team, "failed")
    assert state(team, schedule) == ACTIVE


def test_a_maintenance_pause_does_not_forget_failures_in_a_row(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=2)
    runs_end(team, "failed")
    team.manager.post("schedules/pause")
    team.manager.post("schedules/resume")
    runs_end(team, "failed")
    assert state(team, schedule) == PAUSED


def test_a_timeout_that_is_settled_at_the_next_time_pauses_at_that_occurrence(team):
    schedule = team.schedule(HOURLY, on_failure="pause")
    visit(team, "01:00", "02:00")
    assert (statuses(team), state(team, schedule)) == (["timed_out"], PAUSED)
    assert decisions(team, schedule)[1:] == [(t("02:00"), "paused", "too_many_failures")]


def test_the_failure_of_a_run_that_was_carried_over_pauses_the_successor(team):
    old = team.schedule(HOURLY, on_failure="pause")
    visit(team, "01:00")
    new = act(team, old, "replace", {"name": "new"})["id"]
    tell(team, team.runs()[0]["id"], "failed")
    assert (state(team, old), state(team, new)) == (("cancelled", None), PAUSED)
