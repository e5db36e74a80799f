"""Holds the plain calendars and the timetable against a walk through time, one minute after another."""

from datetime import UTC, date, datetime, timedelta
from itertools import islice, takewhile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.virtual_time import at
from timekept.domain.calendar.zones import zone
from timekept.domain.errors import Invalid
from timekept.domain.ids import occurrence_run_id
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import TICK, Timetable

MINUTE, DAY = timedelta(minutes=1), timedelta(days=1)
NOW = at("2027-03-24T00:00:00Z")  # Europe's clocks go forward four days later.
WALK = [NOW + minutes * MINUTE for minutes in range(1, 15 * 24 * 60)]
DAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=120)

minutes = st.sampled_from(WALK)
instants = st.builds(
    lambda minute, micro: minute - micro * TICK, minutes, st.sampled_from([0, 1, 31_000_007])
)
hours = st.integers(0, 23)
plain_calendars = st.one_of(
    st.fixed_dictionaries({"kind": st.just("daily"), "hour": hours}),
    st.fixed_dictionaries({"kind": st.just("weekly"), "day": st.sampled_from(DAYS), "hour": hours}),
    st.fixed_dictionaries(
        {"kind": st.just("interval"), "seconds": st.integers(7, 3000).map(lambda n: n * 60)}
    ),
    st.fixed_dictionaries({"kind": st.just("once"), "at": minutes}),
)
crons = st.fixed_dictionaries(
    {
        "kind": st.just("cron"),
        "expression": st.sampled_from(["0,1 */6 * * *", "30 2 * * *", "*/50 0,23 * * *", "0 9 * * 1-5"]),
        "timezone": st.sampled_from(["UTC", "Europe/Berlin", "Pacific/Chatham", "America/Santiago"]),
    }
)
calendars = plain_calendars | crons


def timetable(calendar, offset_ms=0, **more):
    terms = Spec(agent="a", calendar=calendar, **more)
    return Timetable(terms, terms.starts_at or NOW, offset_ms)


def is_due(calendar, minute, anchor_at):
    match calendar["kind"]:
        case "daily":
            return (minute.hour, minute.minute) == (calendar["hour"], 0)
        case "weekly":
            return (DAYS[minute.weekday()], minute.hour, minute.minute) == (
                calendar["day"],
                calendar["hour"],
                0,
            )
        case "interval":
            return (minute - anchor_at).total_seconds() % calendar["seconds"] == 0
    return minute == calendar["at"]


def due_times(table, after=NOW):
    found = []
    while (after := table.next_after(after)) and after <= WALK[-1]:
        found.append(after)
    return found


@seeded
@given(plain_calendars, instants, st.none() | minutes, st.none() | minutes)
def test_due_times_are_those_that_a_plain_walk_finds(calendar, after, starts_at, ends_at):
    first, last = starts_at or NOW, ends_at or WALK[-1]
    walked = [
        each for each in WALK if each > after and first <= each <= last and is_due(calendar, each, first)
    ]
    assert due_times(timetable(calendar, starts_at=starts_at, ends_at=ends_at), after) == walked


@seeded
@given(calendars, instants, st.none() | minutes)
def test_the_last_due_time_is_the_one_that_stepping_through_them_reaches(calendar, until, ends_at):
    table = timetable(calendar, ends_at=ends_at)
    times = [each for each in due_times(table) if each <= until]
    if times:
        assert table.last_due(times[0], until) == table.last_due(times[0], times[-1]) == times[-1]
    if len(times) > 1:
        assert table.last_due(times[0], times[-1] - TICK) == times[-2]


@seeded
@given(calendars, st.sets(minutes.map(datetime.date), max_size=12))
def test_runnable_times_are_the_due_ones_whose_local_day_is_not_excluded(calendar, dates):
    table, local = (
        timetable(calendar, exclude={"dates": sorted(dates)}),
        zone(calendar.get("timezone", "UTC")),
    )
    expected = [each for each in due_times(table) if each.astimezone(local).date() not in dates]
    assert list(takewhile(lambda each: each <= WALK[-1], table.runnable_after(NOW))) == expected


@seeded
@given(calendars, st.integers(1, 7 * 86400), st.text(max_size=5))
def test_a_spread_start_is_never_before_its_time_nor_past_the_spread_or_the_next_time(calendar, spread, seed):
    table = Timetable.new(Spec(agent="a", calendar=calendar, spread_seconds=spread), NOW, seed)
    for due_at in islice(table.runnable_after(NOW), 30):
        limit = due_at + timedelta(seconds=spread)
        assert due_at <= table.start_of(due_at) < min(limit, table.next_after(due_at) or limit)


def test_a_spread_offset_is_the_same_every_day_and_fills_its_window_across_schedules():
    terms = Spec(agent="a", calendar={"kind": "daily", "hour": 6}, spread_seconds=600)
    minutes_used = set()
    for seed in range(200):
        [time] = {start.time() for start in Timetable.new(terms, NOW, str(seed)).starts_after(NOW, 5)}
        minutes_used.add(time.minute)
    assert minutes_used == set(range(10))


def test_an_interval_keeps_its_grid_for_centuries():
    table = timetable({"kind": "interval", "seconds": 7}, starts_at="1970-01-01T00:00:00.250Z")
    due_at = table.next_after(at("2500-01-01T00:00:00Z"))
    assert (due_at - datetime(1970, 1, 1, tzinfo=UTC)) % timedelta(seconds=7) == timedelta(milliseconds=250)


def test_a_once_is_held_in_utc_whatever_offset_it_was_written_with():
    table = timetable({"kind": "once", "at": "2027-06-01T08:00:00+02:00"})
    assert table.next_after(NOW).isoformat() == "2027-06-01T06:00:00+00:00"


def test_a_once_at_this_very_moment_is_in_the_past():
    with pytest.raises(Invalid, match="calendar.at: is in the past"):
        Timetable.new(Spec(agent="a", calendar={"kind": "once", "at": NOW}), NOW)


def test_a_thousand_excluded_days_in_a_row_are_stepped_over_a_day_at_a_time():
    dates = [date(2027, 3, 24) + days * DAY for days in range(1000)]
    table = timetable({"kind": "interval", "seconds": 1}, exclude={"dates": dates})
    assert table.starts_after(NOW, 1) == [NOW + 1000 * DAY]


@pytest.mark.parametrize(
    ("calendar", "more", "words"),
    [
        ({"kind": "weekly", "day": "sunday", "hour": 0}, {}, "Every Sunday at 00:00 UTC"),
        ({"kind": "interval", "seconds": 3600}, {"max_runs": 1}, "Every hour, for one run"),
        ({"kind": "interval", "seconds": 5400}, {"spread_seconds": 0}, "Every 90 minutes"),
        ({"kind": "once", "at": "2027-06-01T06:00:30Z"}, {}, "Once, on Tuesday 1 June 2027 at 06:00:30 UTC"),
        (
            {"kind": "daily", "hour": 6},
            {"exclude": {"holidays": "DE", "dates": ["2027-12-27"]}, "spread_seconds": 60},
            "Every day at 06:00 UTC, except on 2027-12-27 and public holidays in DE, spread over 1 minute",
        ),
    ],
)
def test_a_timetable_describes_itself_in_words(calendar, more, words):
    assert timetable(calendar, **more).describe() == words


def test_an_occurrences_run_id_never_changes_between_releases():
    assert occurrence_run_id("schedule-1", NOW) == "01a474d5-4c00-7c85-8eb4-6a7a5c2f926c"
