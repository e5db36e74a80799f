"""Whether failure stops future runs."""

from tests.behaviour.steps import advance_to, decisions, state, statuses, t
from tests.support.fake_agent import captured_reply
from tests.support.world import HOURLY

ACTIVE, PAUSED = ("active", None), ("paused", "too_many_failures")


def runs_end(team, *endings):
    """Fire the next hours, with jobs that end so."""
    for status in endings:
        team.agent.starts_as = status
        advance_to(team, f"{team.world.clock().hour + 1:02}:00")


def test_failed_and_failed_to_start_and_timed_out_all_count(team):
    schedule = team.schedule(HOURLY, on_failure="pause", max_failures=3, timeout_seconds=60)
    team.agent.scripted["job.start"].append(captured_reply("error.http-404"))
    runs_end(team, "failed", "failed", "in_progress")
    assert state(team, schedule) == ACTIVE
    advance_to(team, "03:01")
    assert (statuses(team), state(team, schedule)) == (["failed_to_start", "failed", "timed_out"], PAUSED)


def test_a_timeout_that_is_settled_at_the_next_time_pauses_at_that_occurrence(team):
    schedule = team.schedule(HOURLY, on_failure="pause")
    advance_to(team, "01:00", "02:00")
    assert (statuses(team), state(team, schedule)) == (["timed_out"], PAUSED)
    assert decisions(team, schedule)[1:] == [(t("02:00"), "paused", "too_many_failures")]
