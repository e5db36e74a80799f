"""When schedules fall due, and what the preview says of it."""

import pytest

from tests.behaviour.steps import (
    SMOKE,
    advance_to,
    cron,
    fired,
    once,
    publish,
    runs_left,
    start_now,
    t,
)
from tests.support.virtual_time import at
from tests.support.world import DAILY, START, every


def preview(team, calendar, **body):
    return team.manager.post("schedules/preview", {"agent": "reporter", "calendar": calendar, **body})


def test_weekly_fires_on_its_day_and_no_other(quick):
    schedule = quick.schedule({"kind": "weekly", "day": "wednesday", "hour": 9})
    advance_to(quick, *(t("09:00", day) for day in (1, 2, 3, 4, 10)))
    assert fired(quick, schedule) == [t("09:00", 3), t("09:00", 10)]


def test_cron_is_in_utc_unless_it_names_a_zone(team):
    plain = team.schedule({"kind": "cron", "expression": "15 9 * * *"})
    zoned = team.schedule(cron("15 9 * * *", "Asia/Tokyo"))
    assert team.show(plain)["next_due_at"] == t("09:15")
    assert team.show(zoned)["next_due_at"] == t("00:15", 2)


def test_a_fixed_local_time_in_a_daylight_saving_gap_fires_once_right_after_it(quick):
    schedule = quick.schedule(cron("30 2 * * *", "Europe/Berlin"), starts_at=t("00:00", 28))
    advance_to(quick, "00:30", "01:00", "01:30", day=28)
    assert fired(quick, schedule) == [t("01:00", 28)]
    assert quick.show(schedule)["next_due_at"] == t("00:30", 29)


@pytest.mark.parametrize(
    ("calendar", "field"),
    [
        (cron("0 0 30 2 *"), "calendar.expression"),
        (cron("0 0 6 * * *"), "calendar.expression"),
        (cron("61 * * * *"), "calendar.expression"),
        (cron("0 6 * * *", "Mars/Olympus"), "calendar.timezone"),
        (once(t("00:29")), "calendar.at"),
        (once("2027-03-02T06:00:00"), ".at"),
        ({"kind": "daily", "hour": 24}, "hour"),
        ({"kind": "daily", "hour": 6.5}, "hour"),
        ({"kind": "daily", "hour": 6, "timezone": "Europe/Berlin"}, "timezone"),
        ({"kind": "weekly", "day": "someday", "hour": 6}, "day"),
        (every(0), "seconds"),
        ({"kind": "monthly"}, "calendar"),
    ],
)
def test_a_calendar_that_never_fires_or_might_be_misread_is_refused_by_field(sqlite_team, calendar, field):
    problem = sqlite_team.manager.refused(
        "schedules", {"agent": "reporter", "calendar": calendar}, status=422
    )
    assert field in problem["detail"]
    assert sqlite_team.manager.items("schedules") == []


def test_a_run_never_starts_before_its_time(team):
    team.schedule(every(10))
    team.world.wait(9.999)
    assert team.agent.requests == []
    team.world.wait(0.1)
    [call] = team.agent.calls()
    assert call["at"] >= at(t("00:30:10"))


def test_slow_starts_make_nothing_drift(quick):
    quick.agent.delays["job.start"] = 1.3
    schedule = quick.schedule(every(3))
    quick.world.wait(31)
    assert [(at(due) - START).total_seconds() for due in fired(quick, schedule)] == list(range(3, 31, 3))


@pytest.mark.parametrize(
    "calendar", [DAILY, cron("10 4 * * 1-5", "America/New_York"), every(5000), once(t("12:34:56"))]
)
def test_the_clock_fires_at_the_times_that_the_preview_showed(quick, calendar):
    shown = preview(quick, calendar)["times"]
    assert len(shown) == (1 if calendar["kind"] == "once" else 5)
    schedule = quick.schedule(calendar)
    advance_to(quick, *shown)
    assert fired(quick, schedule) == shown


def test_the_preview_shows_what_a_run_counts_against_and_whose_key_grades_it(metered):
    shown = preview(metered, DAILY)
    assert (shown["charged_to"], shown["model_key"], shown["warnings"]) == ("trial", "platform", [])
    assert shown["description"] == "Every day at 06:00 UTC"
    metered.admin.ok("PATCH", "", {"metered": False, "own_model_key": True})
    shown = preview(metered, DAILY)
    assert (shown["charged_to"], shown["model_key"]) == ("unmetered", "workspace")


def test_the_preview_saves_and_counts_nothing(metered):
    before = metered.events()
    preview(metered, DAILY)
    assert metered.events() == before
    assert runs_left(metered) == 3


def test_the_preview_warns_of_no_policy_and_of_no_runs_left(metered):
    publish(metered)
    assert "policy" in preview(metered, DAILY, suite=SMOKE)["warnings"][0]
    for _ in range(3):
        start_now(metered)
    shown = preview(metered, DAILY)
    assert shown["charged_to"] is None
    assert "no runs left" in shown["warnings"][0]
