"""No run blocks its schedule unseen."""

import pytest

from tests.behaviour.steps import (
    advance_to,
    decisions,
    ending,
    outcomes,
    run_of,
    send_job_event,
    start_now,
    state,
    statuses,
    t,
)
from tests.support import wire
from tests.support.fake_agent import reply
from tests.support.world import HOURLY


def first_run(team, **body):
    """An hourly schedule and its run of 01:00."""
    schedule = team.schedule(HOURLY, **body)
    advance_to(team, "01:00")
    return schedule, team.runs()[0]["id"]


@pytest.mark.parametrize(
    ("schedules", "agents", "deadline"), [(300, 600, "01:05"), (None, 600, "01:10"), (None, None, "02:00")]
)
def test_the_timeout_is_the_schedules_else_the_agents_else_an_hour(team, schedules, agents, deadline):
    registration = wire.registration(team.agent.url, timeout=agents)
    del registration["details"]["agents"][0]["max_execution_time"]
    team.agent_key.post(team.sdk_events, registration)
    _, run = first_run(team, timeout_seconds=schedules)
    assert run_of(team, run)["deadline_at"] == t(deadline)


def test_at_its_timeout_and_not_before_a_job_is_stopped_and_the_run_times_out(team):
    _, run = first_run(team, timeout_seconds=600)
    advance_to(team, "01:09:58")
    assert team.agent.calls("job.stop") == []
    team.world.wait(2)
    assert ending(team, run) == ("timed_out", "timeout")
    assert [call["job_id"] for call in team.agent.calls("job.stop")] == [run]


def test_a_run_times_out_even_if_the_agents_event_of_the_stop_outruns_its_reply(team):
    _, run = first_run(team, timeout_seconds=600)
    team.agent.delays["job.stop"] = 2
    advance_to(team, "01:10")
    send_job_event(team, run, "cancelled")
    team.world.wait(3)
    assert ending(team, run) == ("timed_out", "timeout")


def test_a_job_that_the_agent_still_reports_running_stays_open_and_shows_as_overdue(team):
    team.agent.obeys_stop = False
    schedule, run = first_run(team, timeout_seconds=600)
    advance_to(team, "01:10", "01:30", "02:00")
    for shown in (run_of(team, run), team.runs()[0]):
        assert (shown["status"], shown["overdue"]) == ("running", True)
    assert outcomes(team, schedule) == ["fired", "skipped"]
    assert len(team.agent.calls("job.stop")) == len(team.events("run.overdue")) == 1


def test_an_agent_that_is_slow_to_report_a_job_running_still_gets_no_second_one(team):
    team.agent.obeys_stop = False
    schedule, run = first_run(team)
    advance_to(team, "01:59:50")
    team.agent.delays.update({"job.sync": 2, "job.stop": 2})
    team.world.wait(20)
    assert outcomes(team, schedule) == ["fired", "skipped"]
    assert run_of(team, run)["overdue"] is True


def test_no_stop_is_sent_where_none_is_declared(team):
    team.register(actions=["job.start", "job.sync"])
    _, run = first_run(team, timeout_seconds=600)
    advance_to(team, "01:10")
    assert (run_of(team, run)["overdue"], team.agent.calls("job.stop")) == (True, [])


def test_an_overdue_run_ends_as_the_agent_later_says(team):
    team.agent.obeys_stop = False
    _, run = first_run(team, timeout_seconds=600)
    advance_to(team, "01:10")
    team.agent.finish(run)
    advance_to(team, "01:11")
    assert (run_of(team, run)["status"], run_of(team, run)["overdue"]) == ("completed", False)


def test_a_manager_ends_an_overdue_run_and_the_next_firing_records_the_doubt(team):
    team.agent.obeys_stop = False
    schedule, run = first_run(team, timeout_seconds=600)
    advance_to(team, "01:10")
    team.manager.post(f"runs/{run}/cancel")
    advance_to(team, "02:00")
    assert decisions(team, schedule)[1] == (t("02:00"), "fired", "previous_run_unconfirmed")


def test_an_agent_that_accepts_a_job_and_disappears_blocks_only_until_the_timeout(team):
    schedule, run = first_run(team, timeout_seconds=9000)
    team.agent.online = False
    advance_to(team, "02:00", "03:00", "03:30", "04:00")
    assert ending(team, run) == ("timed_out", "timeout")
    assert [(each["reason"], each["run_id"] == run) for each in team.occurrences(schedule)[1:]] == [
        ("previous_run_active", True),
        ("previous_run_active", True),
        ("previous_run_unconfirmed", False),
    ]
    assert team.events("schedule.fired")[1]["data"]["unconfirmed_run_id"] == run


def test_a_timeout_is_settled_before_the_overlap_check(team):
    schedule, run = first_run(team)
    advance_to(team, "02:00")
    assert decisions(team, schedule)[1] == (t("02:00"), "fired", "due")
    assert statuses(team) == ["timed_out", "running"]
    [stop] = team.agent.calls("job.stop")
    assert stop["job_id"] == run
    assert team.agent.requests.index(stop) < team.agent.requests.index(team.agent.calls()[1])


def test_a_timeout_is_settled_before_the_overlap_check_even_if_the_agent_hangs(team):
    schedule, _ = first_run(team)
    team.agent.delays.update({"job.sync": 600, "job.stop": 600})
    advance_to(team, "02:00")
    team.world.wait(5)
    assert decisions(team, schedule)[1] == (t("02:00"), "fired", "previous_run_unconfirmed")


@pytest.mark.parametrize("actions", [["job.start"], ["job.start", "job.stop"]])
def test_with_no_way_to_learn_the_outcome_an_hourly_schedule_fires_hourly_and_nothing_fails(team, actions):
    team.register(actions=actions)
    team.agent.scripted["job.stop"].extend([reply(wire.captured("job.start.ok-bare")["body"])] * 3)
    schedule, _ = first_run(team, on_failure="pause")
    advance_to(team, "02:00", "03:00", "04:00")
    assert statuses(team) == ["unconfirmed"] * 3 + ["running"]
    assert [reason for _, _, reason in decisions(team, schedule)] == ["due"] + [
        "previous_run_unconfirmed"
    ] * 3
    assert state(team, schedule) == ("active", None)


def test_a_run_started_by_hand_times_out_too(team):
    run = start_now(team)
    advance_to(team, "01:30")
    assert ending(team, run) == ("timed_out", "timeout")
