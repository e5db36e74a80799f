"""A workspace's settings, slots and allowance of runs."""

import pytest

from tests.domain.history import RUN, configured, event, given, refused, then, then_nothing, trial, workspace
from timekept.domain.workspace.events import (
    RunRefunded,
    RunsCounted,
    RunsGranted,
    SlotFreed,
    SlotTaken,
    WorkspaceConfigured,
    WorkspaceCreated,
)
from timekept.domain.workspace.meter import Meter
from timekept.domain.workspace.workspace import Workspace


def slots(count):
    return [event(SlotTaken, schedule_id=f"schedule-{number}") for number in range(count)]


def test_a_new_workspace_is_metered_with_three_trial_runs_and_five_slots():
    uow = given()
    Workspace.create(uow, "globex")
    then(uow, event(WorkspaceCreated, metered=True, trial_runs=3, schedule_limit=5, own_model_key=False))


def test_a_workspace_is_created_only_once():
    with refused("workspace_exists"):
        Workspace.create(given(), "acme")


def test_a_workspace_that_was_never_created_is_not_found():
    with refused("not_found", "globex"):
        Workspace.get(given(), "globex")


def test_a_change_of_one_setting_keeps_the_others():
    uow = given(configured(own_model_key=True))
    workspace(uow).configure(uow, schedule_limit=9)
    then(uow, configured(schedule_limit=9, own_model_key=True))


def test_a_setting_that_stays_as_it_is_records_nothing():
    uow = given()
    workspace(uow).configure(uow, schedule_limit=5)
    then_nothing(uow)


def test_a_sixth_slot_is_refused_and_the_refusal_says_how_to_raise_the_limit():
    uow = given(*slots(5))
    with refused("schedule_limit_reached", "timekept workspace set acme --schedule-limit 10"):
        workspace(uow).take_slot(uow, "sixth")


@pytest.mark.parametrize("room", [event(SlotFreed, schedule_id="schedule-0"), configured(schedule_limit=6)])
def test_a_freed_slot_or_a_higher_limit_makes_room(room):
    uow = given(*slots(5), room)
    workspace(uow).take_slot(uow, "sixth")
    then(uow, event(SlotTaken, schedule_id="sixth"))


def test_a_limit_below_the_slots_in_use_ends_no_schedule_and_leaves_no_slot():
    uow = given(*slots(3))
    workspace(uow).configure(uow, schedule_limit=1)
    then(uow, event(WorkspaceConfigured))
    assert workspace(uow).slots_left == 0


def test_a_grant_adds_to_the_runs_left():
    uow = given(*trial(runs_left=1))
    workspace(uow).grant(uow, 10, "plan")
    then(uow, event(RunsGranted, runs=10, source="plan"))
    assert workspace(uow).runs_left == 11


def test_runs_count_against_the_trial_then_the_plan_then_a_grant():
    uow = given(
        *trial(runs_left=1),
        event(RunsGranted, runs=1, source="grant"),
        event(RunsGranted, runs=1, source="plan"),
    )
    meter = Meter(uow, "acme")
    assert [meter.count(id) for id in "abcd"] == ["trial", "plan", "grant", None]
    meter.record()
    then(uow, event(RunsCounted, runs={"a": "trial", "b": "plan", "c": "grant"}))
    assert workspace(uow).runs_left == 0


def test_a_run_is_counted_once_however_often_the_meter_records():
    uow = given(*trial())
    meter = Meter(uow, "acme")
    meter.count(RUN)
    meter.record()
    meter.record()
    then(uow, event(RunsCounted, runs={RUN: "trial"}))


def test_an_unmetered_workspace_counts_nothing():
    uow = given(*trial(runs_left=0), configured(metered=False))
    meter = Meter(uow, "acme")
    assert (meter.count(RUN), workspace(uow).runs_left) == ("unmetered", None)
    meter.record()
    then_nothing(uow)


def test_a_refund_goes_to_the_allowance_that_paid():
    uow = given(
        *trial(runs_left=0),
        event(RunsGranted, runs=1, source="plan"),
        event(RunRefunded, run_id=RUN, source="trial"),
    )
    assert workspace(uow).allowances == {"trial": 1, "plan": 1, "grant": 0}
