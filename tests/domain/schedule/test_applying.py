"""Making a workspace's schedules match a list, by name."""

import pytest

from tests.domain.history import (
    INPUT,
    SCHEDULE,
    UNKNOWN_ZONE,
    configured,
    created,
    event,
    given,
    once,
    paused,
    refused,
    schedule,
    spec,
    t,
    then,
    then_nothing,
)
from timekept.domain.schedule.applying import Change, Wanted, apply
from timekept.domain.schedule.events import (
    ScheduleCancelled,
    ScheduleCompleted,
    ScheduleCreated,
    SchedulePaused,
)
from timekept.domain.workspace.events import SlotFreed, SlotTaken


def apply_list(uow, *specs, existing=(SCHEDULE,), prune=False, input=INPUT):
    wanted = [Wanted(each, input, f"new-{index}") for index, each in enumerate(specs)]
    return apply(uow, "acme", wanted, [schedule(uow, id) for id in existing], prune=prune)


def cron(expression):
    return {"kind": "cron", "expression": expression}


def test_a_new_name_is_created():
    uow = given()
    [change] = apply_list(uow, spec(once(t("09:00")), name="a"), existing=[])
    then(uow, event(ScheduleCreated, id="new-0"), event(SlotTaken))
    assert (change.action, change.appear) == ("create", [t("09:00")])


@pytest.mark.parametrize(
    ("one_way", "another"),
    [
        ({}, {}),
        ({}, {"spread_seconds": 0, "exclude": {"dates": []}}),
        ({"ends_at": "2028-01-01T00:00:00Z"}, {"ends_at": "2028-01-01T01:00:00+01:00"}),
        (
            {"exclude": {"dates": ["2027-12-24", "2027-12-31"]}},
            {"exclude": {"dates": ["2027-12-31", "2027-12-24"]}},
        ),
        ({"calendar": cron("0 9 * * MON")}, {"calendar": cron("0  9  *  *  1")}),
    ],
)
def test_the_same_schedule_is_left_alone_however_it_is_written(one_way, another):
    uow = given(created(spec(name="a", **one_way)))
    assert apply_list(uow, spec(name="a", **another), prune=True) == [
        Change("a", "unchanged", SCHEDULE, "active")
    ]
    then_nothing(uow)


def test_a_changed_schedule_is_replaced_and_the_change_says_which_times_appear_and_vanish():
    uow = given(created(spec(cron("0 6 * * 1,2"), name="a"), next_due_at=t("06:00")))
    [change] = apply_list(uow, spec(cron("0 6 * * 1,3"), name="a"))
    then(uow, event(ScheduleCancelled, replaced_by="new-0"), event(ScheduleCreated))
    assert (change.action, change.changed) == ("replace", ["calendar"])
    assert change.appear == [t("06:00", day) for day in (3, 10, 17, 24)]
    assert change.vanish == [t("06:00", day) for day in (2, 9, 16, 23, 30)]


def test_a_new_input_replaces_the_schedule_and_moves_no_time():
    uow = given(created(spec(name="a")))
    changes = apply_list(uow, spec(name="a"), input=INPUT.model_copy(update={"fingerprint": "other"}))
    assert changes == [Change("a", "replace", "new-0", "active", changed=["input"])]


def test_a_pause_outlasts_a_change():
    uow = given(created(spec(name="a")), paused())
    apply_list(uow, spec(name="a", max_runs=4))
    then(uow, event(ScheduleCancelled), event(ScheduleCreated), event(SchedulePaused, reason="manual"))


def test_an_unlisted_schedule_stays_without_prune():
    uow = given(created())
    assert apply_list(uow) == []
    then_nothing(uow)


def test_prune_cancels_unlisted_schedules_first_so_that_their_slots_can_be_used():
    uow = given(configured(schedule_limit=1), created(), event(SlotTaken, schedule_id=SCHEDULE))
    apply_list(uow, spec(name="a"), prune=True)
    then(uow, event(ScheduleCancelled), event(SlotFreed), event(ScheduleCreated), event(SlotTaken))


def test_a_schedule_whose_calendar_is_unusable_can_be_pruned():
    uow = given(created(spec(UNKNOWN_ZONE)))
    assert apply_list(uow, prune=True) == [Change(SCHEDULE, "cancel", SCHEDULE, "cancelled")]


@pytest.mark.parametrize(("max_runs", "action"), [(1, "unchanged"), (2, "create")])
def test_a_completed_schedule_runs_again_only_if_it_is_changed(max_runs, action):
    uow = given(created(spec(name="a", max_runs=1)), event(ScheduleCompleted, reason="max_runs_reached"))
    assert [change.action for change in apply_list(uow, spec(name="a", max_runs=max_runs))] == [action]


@pytest.mark.parametrize(
    ("second", "code", "words"),
    [
        (spec(), "invalid_input", "schedules.1.name: is required"),
        (spec(name="a"), "invalid_input", "listed more than once"),
        (spec(name="b", agent="nobody"), "unknown_agent", "schedules.1.agent"),
        (spec(name="b"), "schedule_limit_reached", "Schedule 'b'"),
    ],
)
def test_a_refusal_names_the_entry(second, code, words):
    with refused(code, words):
        apply_list(given(configured(schedule_limit=1)), spec(name="a"), second, existing=[])


def test_a_name_that_two_live_schedules_share_is_refused():
    uow = given(created(spec(name="a")), created(spec(name="a"), id="twin"))
    with refused("name_is_ambiguous"):
        apply_list(uow, spec(name="a"), existing=[SCHEDULE, "twin"])


def test_a_new_spread_is_a_change():
    uow = given(created(spec(name="a")))
    [change] = apply_list(uow, spec(name="a", spread_seconds=60))
    assert change.changed == ["spread_seconds"]
