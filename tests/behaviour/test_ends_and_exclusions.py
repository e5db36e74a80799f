"""`ends_at`, `max_runs`, excluded days and spread."""

from datetime import timedelta

import pytest

from tests.behaviour.steps import (
    act,
    advance_to,
    cron,
    decisions,
    fired,
    last_run,
    outage,
    outcomes,
    runs_left,
    t,
    with_every_role,
    without_a_clock,
)
from tests.support.virtual_time import at
from tests.support.world import DAILY, HOURLY, every


def preview(team, calendar, **body):
    return team.manager.post("schedules/preview", {"agent": "reporter", "calendar": calendar, **body})[
        "times"
    ]


def test_ends_at_is_inclusive_and_the_schedule_is_then_completed(quick):
    assert preview(quick, HOURLY, ends_at=t("02:00")) == [t("01:00"), t("02:00")]
    schedule = quick.schedule(HOURLY, ends_at=t("02:00"))
    advance_to(quick, "01:00", "02:00", "03:00")
    assert (fired(quick, schedule), quick.show(schedule)["status"]) == ([t("01:00"), t("02:00")], "completed")


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"ends_at": t("05:59")}, "ends_at"),
        ({"starts_at": t("00:00", 9), "ends_at": t("00:00", 5)}, "ends_at"),
        ({"max_runs": 0}, "max_runs"),
        ({"spread_seconds": -1}, "spread_seconds"),
        ({"exclude": {"holidays": "XX"}}, "exclude.holidays"),
        ({"exclude": {"holidays": "DE-XX"}}, "exclude.holidays"),
        ({"exclude": {"dates": ["27.12.2027"]}}, "exclude.dates"),
        ({"exclude": {"dates": ["2027-02-30"]}}, "exclude.dates"),
        ({"exclude": {"dates": ["2027-03-01"]}, "ends_at": t("23:00")}, "exclude"),
        ({"calendar": cron("0 9 25 12 *"), "exclude": {"holidays": "DE"}}, "exclude"),
    ],
)
def test_a_spec_that_could_never_run_is_refused_by_field(sqlite_team, body, field):
    body = {"agent": "reporter", "calendar": DAILY, **body}
    assert field in sqlite_team.manager.refused("schedules", body, status=422)["detail"]


def test_an_excluded_time_is_left_out_of_the_preview_and_recorded_as_a_skip(metered):
    exclude = {"dates": ["2027-03-01", "2027-03-03"]}
    assert preview(metered, DAILY, exclude=exclude)[:2] == [t("06:00", 2), t("06:00", 4)]
    schedule = metered.schedule(DAILY, exclude=exclude)
    assert metered.show(schedule)["next_due_at"] == t("06:00", 2)
    advance_to(metered, t("06:00"), t("06:00", 2))
    assert decisions(metered, schedule) == [
        (t("06:00"), "skipped", "excluded_date"),
        (t("06:00", 2), "fired", "due"),
    ]
    assert runs_left(metered) == 2


def test_a_public_holiday_is_skipped_by_name_and_a_subdivision_has_its_own(quick):
    epiphany = "2028-01-06T06:00:00Z"
    bavaria, germany = (
        quick.schedule(DAILY, starts_at=epiphany, exclude={"holidays": code}) for code in ("DE-BY", "DE")
    )
    advance_to(quick, epiphany)
    [skip] = quick.occurrences(bavaria)
    assert (skip["reason"], outcomes(quick, germany)) == ("public_holiday", ["fired"])
    assert "Epiphany" in skip["message"]


def test_a_spread_run_starts_when_the_preview_said_and_keeps_its_due_time(quick):
    first, second = preview(quick, HOURLY, spread_seconds=1800, name="a")[:2]
    assert at(t("01:00")) <= at(first) < at(t("01:30"))
    assert at(second) - at(first) == timedelta(hours=1)
    schedule = quick.schedule(HOURLY, spread_seconds=1800, name="a")
    assert quick.show(schedule)["next_start_at"] == first
    advance_to(quick, "01:00")
    outage(quick, (at(first) - timedelta(seconds=1)).isoformat())
    quick.world.wait(1)
    [call] = quick.agent.calls()
    assert timedelta(0) <= call["at"] - at(first) < timedelta(seconds=0.1)
    run = last_run(quick)
    assert (run["due_at"], at(run["deadline_at"])) == (t("01:00"), at(second))


def test_a_fleet_with_a_spread_does_not_start_at_once(world):
    team = world.team(schedule_limit=20)
    for number in range(20):
        team.schedule(every(60), spread_seconds=50, name=f"n{number}")
    team.world.wait(111)
    assert len(team.agent.calls()) == 20
    assert len({call["at"].second for call in team.agent.calls()}) > 8


def test_a_spread_longer_than_the_period_never_passes_the_next_time(quick):
    schedules = [quick.schedule(every(5), spread_seconds=3600, name=name) for name in "abc"]
    quick.world.wait(24.9)
    assert [outcomes(quick, each) for each in schedules] == [["fired"] * 4] * 3


def test_a_pause_between_the_due_time_and_the_spread_start_records_a_skip(team):
    schedule = team.schedule(DAILY, spread_seconds=80_000)
    without_a_clock(team, t("06:00"))
    act(team, schedule, "pause")
    with_every_role(team)
    advance_to(team, t("05:59", 2))
    assert decisions(team, schedule) == [(t("06:00"), "skipped", "schedule_paused")]
