"""Making a schedule, and its preview."""

import pytest

from tests.domain.history import (
    INPUT,
    SCHEDULE,
    SMOKE,
    UNKNOWN_ZONE,
    configured,
    created,
    event,
    every,
    fired,
    given,
    once,
    published,
    refused,
    registered,
    revoked,
    schedule,
    spec,
    t,
    then,
    trial,
)
from timekept.domain.schedule import commands
from timekept.domain.schedule.events import ScheduleCreated
from timekept.domain.workspace.events import SlotTaken


def create(uow, wanted):
    commands.create(uow, "acme", SCHEDULE, wanted, INPUT)


def preview(uow, wanted, old=None):
    return commands.preview(uow, "acme", wanted, INPUT, 3, old)


def test_a_new_schedule_takes_a_slot_and_is_due_at_its_first_time_after_now():
    uow = given(now=t("01:00"))
    create(uow, spec())
    then(
        uow,
        event(ScheduleCreated, terms=spec(), next_due_at=t("02:00"), private=INPUT.stored),
        event(SlotTaken, schedule_id=SCHEDULE),
    )


@pytest.mark.parametrize(
    ("wanted", "first"),
    [
        (spec({"kind": "daily", "hour": 6}), t("06:00")),
        (spec({"kind": "weekly", "day": "wednesday", "hour": 9}), t("09:00", day=3)),
        (spec({"kind": "cron", "expression": "15 9 * * *"}), t("09:15")),
        (spec({"kind": "cron", "expression": "15 9 * * *", "timezone": "Asia/Tokyo"}), t("00:15", day=2)),
        (spec(every(900)), t("00:45")),
        (spec(once(t("12:34:56"))), t("12:34:56")),
    ],
)
def test_the_first_time_follows_from_the_calendar(wanted, first):
    uow = given(now=t("00:30"))
    create(uow, wanted)
    then(uow, event(ScheduleCreated, next_due_at=first), event(SlotTaken))


def test_starts_at_is_inclusive():
    uow = given()
    create(uow, spec(starts_at=t("02:00")))
    then(uow, event(ScheduleCreated, next_due_at=t("02:00")), event(SlotTaken))


def test_a_past_starts_at_only_anchors_an_interval():
    uow = given(now=t("00:30"))
    create(uow, spec(every(3600), starts_at="2020-01-01T00:07:00Z"))
    then(uow, event(ScheduleCreated, next_due_at=t("01:07")), event(SlotTaken))


@pytest.mark.parametrize(
    ("wanted", "field"),
    [
        (spec({"kind": "cron", "expression": "0 0 30 2 *"}), "calendar.expression:"),
        (spec(UNKNOWN_ZONE), "calendar.timezone:"),
        (spec(once(t("00:29"))), "calendar.at:"),
        (spec(ends_at=t("00:59")), "ends_at:"),
        (spec(once(t("01:00")), starts_at=t("02:00")), "starts_at:"),
        (spec(exclude={"holidays": "XX"}), "exclude.holidays:"),
        (spec(ends_at=t("23:00"), exclude={"dates": ["2027-03-01"]}), "exclude:"),
    ],
)
def test_a_schedule_that_would_never_run_is_refused_by_field(wanted, field):
    with refused("invalid_input", field):
        create(given(now=t("00:30")), wanted)


def test_an_agent_that_has_not_registered_is_refused():
    with refused("unknown_agent", "nobody"):
        create(given(), spec(agent="nobody"))


def test_a_suite_version_that_is_not_published_is_refused():
    with refused("unknown_suite"):
        create(given(published()), spec(suite={"name": "smoke", "version": "9"}))


def test_an_agent_that_does_not_allow_scheduling_is_refused():
    with refused("not_schedulable", "Set scheduled_start=True"):
        create(given(registered(scheduled_start=False)), spec())


def test_a_v1_agent_is_never_scheduled():
    with refused("not_schedulable", "v1 protocol"):
        create(given(registered(protocol=1, scheduled_start=False)), spec())


def test_a_schedule_over_the_limit_is_refused():
    uow = given(configured(schedule_limit=1), event(SlotTaken, schedule_id="other"))
    with refused("schedule_limit_reached"):
        create(uow, spec())


def test_a_schedule_can_be_made_with_no_runs_left_and_no_policy():
    uow = given(*trial(runs_left=0), published())
    create(uow, spec(suite=SMOKE))
    then(uow, event(ScheduleCreated), event(SlotTaken))


def test_the_preview_shows_the_times_what_a_run_counts_against_and_whose_key_grades_it():
    shown = preview(given(configured(metered=True, own_model_key=True)), spec({"kind": "daily", "hour": 6}))
    assert shown.times == [t("06:00"), t("06:00", day=2), t("06:00", day=3)]
    assert (shown.description, shown.warnings) == ("Every day at 06:00 UTC", [])
    assert (shown.charged_to, shown.runs_left, shown.model_key) == ("trial", 3, "workspace")


@pytest.mark.parametrize("limit", [{"ends_at": t("02:00")}, {"max_runs": 2}])
def test_the_preview_ends_where_the_schedule_would(limit):
    assert preview(given(), spec(**limit)).times == [t("01:00"), t("02:00")]


def test_the_preview_leaves_out_excluded_days():
    assert preview(given(), spec(exclude={"dates": ["2027-03-01"]})).times[0] == t("00:00", day=2)


@pytest.mark.parametrize(
    ("history", "words"),
    [
        ([registered(scheduled_start=False)], "does not allow scheduling"),
        ([revoked()], "is revoked"),
        (trial(runs_left=0), "no runs left"),
        ([configured(schedule_limit=0)], "reached its limit"),
    ],
)
def test_the_preview_warns_of_what_would_keep_the_schedule_from_running(history, words):
    [warning] = preview(given(*history), spec()).warnings
    assert words in warning


def test_the_preview_warns_of_both_no_policy_and_no_runs_left():
    first, second = preview(given(*trial(runs_left=0), published()), spec(suite=SMOKE)).warnings
    assert "needs a policy" in first
    assert "no runs left" in second


def test_the_preview_warns_of_years_for_which_no_holiday_is_listed():
    [warning] = preview(given(), spec(exclude={"holidays": "UA"})).warnings
    assert "for UA in 2027 or 2028" in warning
    assert preview(given(), spec(exclude={"holidays": "DE"})).warnings == []


def test_the_preview_of_a_replacement_needs_no_slot_and_leaves_out_a_time_that_has_fired():
    uow = given(configured(schedule_limit=0), created(), fired(t("01:00"), t("02:00")), now=t("00:59:55"))
    shown = preview(uow, spec(), old=schedule(uow))
    assert (shown.times[0], shown.warnings) == (t("02:00"), [])
