"""Outages and clocks that step."""

from datetime import timedelta

import pytest

from tests.behaviour.steps import (
    act,
    advance_to,
    decisions,
    fired,
    jump,
    outage,
    outcomes,
    statuses,
    t,
    without_a_clock,
)
from tests.support.world import HOURLY, START, every
from timekept.domain.calendar.calendars import Interval
from timekept.domain.values import rfc3339

MINUTELY = {"kind": "cron", "expression": "* * * * *"}
TEN_YEARS_ON = "2037-03-01T01:10:00Z"


def clock_report(team):
    status = team.admin.get("/v1/status")
    return status["schedules_ahead"], status["clock_behind_seconds"]


def test_after_78_minutes_asleep_a_minutely_schedule_fires_once_and_records_one_span(quick):
    schedule = quick.schedule(MINUTELY)
    outage(quick, t("01:48:20"))
    span, firing = quick.occurrences(schedule)
    assert (span["outcome"], span["due_at"], span["until"]) == ("missed", t("00:31"), t("01:47"))
    assert (firing["outcome"], firing["due_at"]) == ("fired", t("01:48"))
    assert quick.show(schedule)["next_due_at"] == t("01:49")
    assert len(quick.agent.calls()) == 1


@pytest.mark.parametrize("count", [2, 101, 10_000_000])
def test_the_work_is_bounded_however_many_times_were_missed(quick, monkeypatch, count):
    schedule = quick.schedule(every(60))
    steps, next_after = [], Interval.next_after
    monkeypatch.setattr(Interval, "next_after", lambda *args: steps.append(1) or next_after(*args))
    last = START + timedelta(minutes=count)
    outage(quick, rfc3339(last + timedelta(seconds=5)))
    assert len(steps) < 150
    advance_to(quick, rfc3339(last + timedelta(minutes=1)))
    assert outcomes(quick, schedule) == ["missed", "fired", "fired"]
    assert quick.occurrences(schedule)[0]["until"] == rfc3339(last - timedelta(minutes=1))
    assert fired(quick, schedule) == [rfc3339(last), rfc3339(last + timedelta(minutes=1))]


def test_a_clock_that_steps_back_fires_nothing_twice(quick):
    schedule = quick.schedule(HOURLY)
    advance_to(quick, "01:00", "01:00", "00:45", "01:00", "02:00")
    assert decisions(quick, schedule) == [(t("01:00"), "fired", "due"), (t("02:00"), "fired", "due")]


def test_a_node_without_the_clock_role_reports_that_the_clock_is_behind_the_log(quick):
    quick.schedule(HOURLY)
    jump(quick, "02:30")
    assert clock_report(quick) == (0, 0)
    without_a_clock(quick, t("00:31"))
    ahead, seconds = clock_report(quick)
    assert (ahead, round(seconds / 3600)) == (1, 2)


def test_a_resume_corrects_a_schedule_that_no_clock_has_corrected_yet(quick):
    schedule = quick.schedule(HOURLY)
    jump(quick, TEN_YEARS_ON)
    without_a_clock(quick, t("00:32"))
    act(quick, schedule, "pause")
    assert act(quick, schedule, "resume")["next_due_at"] == t("01:00")
    [correction] = quick.events("schedule.corrected")
    assert correction["data"]["already_fired"] == ["2037-03-01T01:00:00Z"]


def test_a_time_already_fired_never_fires_again_after_many_corrections(quick):
    schedule = quick.schedule(HOURLY)

    def correct(time):
        jump(quick, time)
        return quick.show(schedule)["next_due_at"]

    jump(quick, "03:00")
    correct("00:31")
    advance_to(quick, "01:00")
    jump(quick, "06:00")
    correct("03:30")
    assert correct("02:30") == t("04:00")


def test_an_outage_that_ends_on_a_time_already_fired_still_fires_the_latest_time_it_missed(quick):
    schedule = quick.schedule(HOURLY)
    jump(quick, "04:00")
    jump(quick, "00:31")
    outage(quick, t("04:30"))
    assert [run["due_at"] for run in quick.runs()] == [t("04:00"), t("03:00")]
    assert quick.show(schedule)["next_due_at"] == t("05:00")


def test_a_run_declared_by_a_clock_that_ran_ahead_still_times_out(team):
    team.schedule(HOURLY, timeout_seconds=600)
    jump(team, TEN_YEARS_ON)
    jump(team, "00:32")
    advance_to(team, "00:43")
    assert statuses(team) == ["timed_out"]
