"""Schedules come back by themselves from a clock that ran ahead."""

from datetime import timedelta

import pytest

from tests.behaviour.steps import (
    act,
    advance_to,
    fired,
    jump,
    once,
    outage,
    outcomes,
    send_job_event,
    state,
    t,
)
from tests.support.world import DAILY, HOURLY, every
from timekept.application.workers import corrector

NEXT_YEAR = "2028-03-01T01:10:00Z"


def due_times_sent(team):
    return [run["due_at"] for run in team.runs()]


def schedules_ahead(team):
    return team.admin.get("/v1/status")["schedules_ahead"]


def reset_clock(team, time="00:32"):
    jump(team, time)
    team.world.wait(2)


@pytest.mark.parametrize(
    ("calendar", "next_time"), [(HOURLY, "01:00"), (every(3600), "01:30"), (DAILY, "06:00")]
)
def test_a_schedule_returns_to_its_real_next_time_by_a_recorded_correction(quick, calendar, next_time):
    schedule = quick.schedule(calendar)
    jump(quick, NEXT_YEAR)
    reset_clock(quick)
    [correction] = quick.events("schedule.corrected")
    assert correction["data"]["already_fired"] == due_times_sent(quick)
    assert correction["data"]["next_due_at"] == quick.show(schedule)["next_due_at"] == t(next_time)
    assert schedules_ahead(quick) == 0
    advance_to(quick, next_time)
    assert len(quick.agent.calls()) == 2


def test_a_clock_that_was_put_right_while_the_service_was_down_is_noticed_at_the_start(quick):
    schedule = quick.schedule(HOURLY)
    jump(quick, NEXT_YEAR)
    outage(quick, t("00:32"))
    advance_to(quick, "01:00")
    assert t("01:00") in fired(quick, schedule)


def test_the_time_that_the_wrong_clock_fired_does_not_fire_again_when_it_comes(quick):
    quick.schedule(HOURLY)
    jump(quick, "02:30")
    reset_clock(quick)
    advance_to(quick, "01:00", "02:00", "03:00")
    assert due_times_sent(quick) == [t("02:00"), t("01:00"), t("03:00")]


@pytest.mark.parametrize("replaced_at", ["02:40", "00:32"])
def test_a_schedule_replaced_meanwhile_returns_too_and_fires_nothing_twice(quick, replaced_at):
    schedule = quick.schedule(HOURLY)
    jump(quick, "02:30")
    outage(quick, t(replaced_at), roles="api")
    successor = act(quick, schedule, "replace", {"name": "renamed"})["id"]
    outage(quick, t("00:33"), roles="api,clock,dispatcher")
    advance_to(quick, "01:00", "02:00", "03:00")
    assert due_times_sent(quick) == [t("02:00"), t("01:00"), t("03:00")]
    answer = quick.viewer.get(f"schedules/{successor}/why", at=t("02:00"))
    assert answer["see_schedule_id"] == schedule


def test_a_schedule_made_or_resumed_meanwhile_returns_too(quick):
    resumed = quick.schedule(HOURLY)
    act(quick, resumed, "pause")
    jump(quick, NEXT_YEAR)
    act(quick, resumed, "resume")
    made = quick.schedule(HOURLY)
    reset_clock(quick)
    assert quick.viewer.get(f"schedules/{made}/why", at=t("01:00"))["outcome"] == "upcoming"
    assert quick.viewer.get(f"schedules/{resumed}/why", at=t("01:00"))["outcome"] == "upcoming"
    advance_to(quick, "01:00")
    assert fired(quick, made) == fired(quick, resumed) == [t("01:00")]


def test_a_schedule_paused_meanwhile_stays_paused_and_resumes_at_its_real_next_time(quick):
    schedule = quick.schedule(HOURLY)
    jump(quick, NEXT_YEAR)
    act(quick, schedule, "pause")
    reset_clock(quick)
    assert (state(quick, schedule), schedules_ahead(quick)) == (("paused", "manual"), 0)
    assert act(quick, schedule, "resume")["next_due_at"] == t("01:00")


def test_a_schedule_whose_end_the_wrong_clock_passed_comes_back_paused_and_a_webhook_says_so(quick):
    webhook = quick.manager.post("webhooks", {"url": "http://127.0.0.1:10999/hook"})["id"]
    schedule = quick.schedule(HOURLY, ends_at=t("03:00"))
    jump(quick, NEXT_YEAR)
    assert state(quick, schedule) == ("completed", None)
    reset_clock(quick)
    assert quick.manager.items("schedules")[0]["pause_reason"] == "completed_by_wrong_clock"
    assert [each["topic"] for each in quick.manager.items(f"webhooks/{webhook}/deliveries")] == [
        "schedule.paused"
    ]
    assert quick.manager.get("")["slots_left"] == 4
    act(quick, schedule, "resume")
    advance_to(quick, "01:00", "02:00", "03:00")
    assert due_times_sent(quick) == [t("03:00"), t("01:00"), t("02:00")]
    assert (state(quick, schedule), quick.manager.get("")["slots_left"]) == (("completed", None), 5)


def test_a_once_that_a_resume_completed_under_the_wrong_clock_comes_back(quick):
    schedule = quick.schedule(HOURLY, max_runs=3)
    advance_to(quick, "01:00")
    successor = act(quick, schedule, "replace", {"calendar": once(t("05:00"))})["id"]
    act(quick, successor, "pause")
    jump(quick, NEXT_YEAR)
    act(quick, successor, "resume")
    reset_clock(quick, "01:10")
    assert act(quick, successor, "resume")["next_due_at"] == t("05:00")


def test_a_schedule_that_the_wrong_clock_completed_waits_for_a_slot_and_is_reported_until_then(world):
    team = world.team(schedule_limit=1)
    schedule = team.schedule(HOURLY, ends_at=t("03:00"))
    jump(team, NEXT_YEAR)
    other = team.schedule()
    reset_clock(team)
    assert (state(team, schedule), schedules_ahead(team)) == (("completed", None), 1)
    act(team, other, "cancel")
    world.wait(corrector.RETRY_SECONDS + 2)
    assert (state(team, schedule), schedules_ahead(team)) == (("paused", "completed_by_wrong_clock"), 0)


def test_a_schedule_that_has_had_all_its_runs_stays_completed(quick):
    schedules = quick.schedule(once(t("03:00"))), quick.schedule(HOURLY, max_runs=1)
    jump(quick, NEXT_YEAR)
    reset_clock(quick)
    advance_to(quick, "01:00", "03:00")
    assert [state(quick, each) for each in schedules] == [("completed", None)] * 2
    assert (len(quick.agent.calls()), schedules_ahead(quick)) == (2, 0)


def test_a_clock_set_back_over_a_long_history_is_reported_and_not_followed(quick, monkeypatch):
    monkeypatch.setattr(corrector, "MAX_FIRINGS_AHEAD", 2)
    schedule = quick.schedule(HOURLY)
    advance_to(quick, "01:00", "02:00", "03:00")
    reset_clock(quick, "2027-01-01T00:30:00Z")
    advance_to(quick, "2027-01-01T01:00:00Z")
    assert (outcomes(quick, schedule), schedules_ahead(quick)) == (["fired"] * 3, 1)


def test_a_clock_reset_to_a_past_decade_is_reported_and_not_followed(quick):
    schedule = quick.schedule(HOURLY)
    reset_clock(quick, "2000-01-01T00:30:00Z")
    advance_to(quick, "2000-01-01T01:00:00Z")
    assert schedules_ahead(quick) == 1
    advance_to(quick, "01:00")
    assert (outcomes(quick, schedule), schedules_ahead(quick)) == (["fired"], 0)


def test_more_schedules_than_a_batch_are_all_corrected(world, monkeypatch):
    monkeypatch.setattr(corrector, "_BATCH", 2)
    team = world.team()
    schedules = [team.schedule(HOURLY) for _ in range(5)]
    jump(team, NEXT_YEAR)
    reset_clock(team)
    assert [team.show(each)["next_due_at"] for each in schedules] == [t("01:00")] * 5


def step_back_for_a_moment(team, time):
    now = team.world.clock()
    reset_clock(team, time)
    reset_clock(team, (now + timedelta(seconds=4)).isoformat())


def why(team, schedule, at):
    return team.viewer.get(f"schedules/{schedule}/why", at=at)["outcome"]


def test_a_clock_that_was_behind_for_a_moment_runs_nothing_from_before_the_creation(quick):
    schedule = quick.schedule(DAILY)
    step_back_for_a_moment(quick, "2027-02-26T00:30:00Z")
    assert (outcomes(quick, schedule), quick.show(schedule)["next_due_at"]) == ([], t("06:00"))
    assert why(quick, schedule, "2027-02-28T06:00:00Z") == "before_creation"


def test_a_clock_that_was_behind_for_a_moment_runs_no_time_that_passed_in_a_pause(quick):
    schedule = quick.schedule(DAILY)
    act(quick, schedule, "pause")
    jump(quick, "06:30")
    act(quick, schedule, "resume")
    step_back_for_a_moment(quick, "05:30")
    assert (outcomes(quick, schedule), why(quick, schedule, t("06:00"))) == ([], "during_pause")


def test_a_clock_that_was_behind_for_a_moment_runs_no_time_that_was_skipped(team):
    schedule = team.schedule(HOURLY, timeout_seconds=86400)
    advance_to(team, "01:00", "02:00")
    send_job_event(team, team.runs()[0]["id"])
    jump(team, "02:30")
    step_back_for_a_moment(team, "01:30")
    advance_to(team, "03:00")
    assert (outcomes(team, schedule), why(team, schedule, t("02:00"))) == (
        ["fired", "skipped", "fired"],
        "skipped",
    )


def test_a_clock_that_was_behind_for_a_moment_leaves_an_earlier_correction_standing(quick):
    schedule = quick.schedule(HOURLY)
    jump(quick, NEXT_YEAR)
    reset_clock(quick)
    step_back_for_a_moment(quick, "2027-02-28T22:30:00Z")
    assert (why(quick, schedule, t("01:00")), quick.show(schedule)["next_due_at"]) == ("upcoming", t("01:00"))
