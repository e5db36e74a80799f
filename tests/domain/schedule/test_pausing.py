"""Pause, resume and cancel, for one schedule and for all."""

import pytest

from tests.domain.history import (
    SCHEDULE,
    SMOKE,
    UNKNOWN_ZONE,
    created,
    event,
    every,
    fired,
    given,
    once,
    paused,
    refused,
    registered,
    schedule,
    scheduled,
    spec,
    t,
    then,
    then_nothing,
    trial,
)
from timekept.domain.schedule import commands
from timekept.domain.schedule.events import (
    ScheduleCancelled,
    ScheduleCompleted,
    ScheduleMissed,
    SchedulePaused,
    ScheduleResumed,
    ScheduleSkipped,
)
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.workspace.events import RunsGranted, SlotFreed


def test_a_pause_leaves_no_next_time():
    uow = given(created(), now=t("00:59:59"))
    schedule(uow).pause(uow)
    then(uow, event(SchedulePaused, reason="manual", due_at=None))
    assert schedule(uow).next_due_at is None


def test_pausing_a_paused_schedule_changes_nothing():
    uow = given(created(), paused("no_runs_left"))
    schedule(uow).pause(uow)
    then_nothing(uow)


def test_a_pause_first_records_what_is_due_but_undecided():
    uow = given(created(), now=t("03:10"))
    schedule(uow).pause(uow)
    then(
        uow,
        event(ScheduleMissed, due_at=t("01:00"), until=t("02:00")),
        event(ScheduleSkipped, due_at=t("03:00"), reason="schedule_paused"),
        event(SchedulePaused, due_at=None),
    )


def test_a_schedule_whose_calendar_is_unusable_can_still_be_paused():
    uow = given(created(spec(UNKNOWN_ZONE)), now=t("03:10"))
    schedule(uow).pause(uow)
    then(uow, event(ScheduleSkipped, due_at=t("01:00")), event(SchedulePaused))


def test_resume_goes_on_from_the_next_time_after_now_and_misses_nothing():
    uow = given(created(), paused(), now=t("07:00"))
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleResumed, next_due_at=t("08:00")))


def test_resume_keeps_the_cadence_of_an_interval():
    uow = given(created(spec(every(600)), next_due_at=t("00:40")), paused(), now=t("03:04"))
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleResumed, next_due_at=t("03:10")))


def test_resuming_an_active_schedule_changes_nothing():
    uow = given(created())
    commands.resume(uow, schedule(uow))
    then_nothing(uow)


def test_a_resume_after_a_small_step_back_does_not_reopen_a_time_that_has_fired():
    uow = given(created(), fired(t("01:00"), t("02:00")), paused(), now=t("00:59:40"))
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleResumed, next_due_at=t("02:00")))


def test_resuming_after_the_last_time_completes_the_schedule():
    uow = given(created(spec(once(t("01:00")))), paused(), now=t("01:30"))
    commands.resume(uow, schedule(uow))
    then(
        uow,
        event(ScheduleResumed, next_due_at=None),
        event(ScheduleCompleted, reason="no_time_left"),
        event(SlotFreed),
    )


@pytest.mark.parametrize("reason", ["capability_withdrawn", "manual"])
def test_resume_is_refused_while_the_capability_is_withdrawn(reason):
    uow = given(created(), paused(reason), registered(scheduled_start=False))
    with refused("capability_withdrawn", "scheduled_start"):
        commands.resume(uow, schedule(uow))


def test_resume_is_refused_while_no_runs_are_left():
    uow = given(*trial(runs_left=0), created(), paused("no_runs_left"))
    with refused("no_runs_left", "grant runs"):
        commands.resume(uow, schedule(uow))


def test_resume_is_refused_while_a_suite_schedule_has_no_policy():
    uow = given(created(spec(suite=SMOKE)), paused("no_policy"))
    with refused("no_policy"):
        commands.resume(uow, schedule(uow))


def test_resume_is_refused_while_the_calendar_is_unusable():
    uow = given(created(spec(UNKNOWN_ZONE)), paused("calendar_unusable"))
    with refused("calendar_unusable"):
        commands.resume(uow, schedule(uow))


@pytest.mark.parametrize(
    ("reason", "cause", "remedy"),
    [
        ("capability_withdrawn", [registered(scheduled_start=False)], registered()),
        ("no_runs_left", trial(runs_left=0), event(RunsGranted, runs=1, source="plan")),
    ],
)
def test_resume_works_once_the_cause_of_the_pause_is_gone(reason, cause, remedy):
    uow = given(created(), *cause, paused(reason), remedy)
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleResumed, next_due_at=t("01:00")))


def test_a_managers_own_pause_can_be_lifted_with_no_runs_left():
    uow = given(*trial(runs_left=0), created(), paused("manual"))
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleResumed))


def test_cancel_frees_the_slot_and_leaves_a_declared_run_alone():
    uow = given(created(), fired(t("01:00"), t("02:00")), scheduled(t("01:00")), now=t("01:01"))
    schedule(uow).cancel(uow)
    then(uow, event(ScheduleCancelled, replaced_by=None), event(SlotFreed, schedule_id=SCHEDULE))


def test_a_cancel_first_records_what_is_due_but_undecided():
    uow = given(created(), now=t("01:00"))
    schedule(uow).cancel(uow)
    then(
        uow,
        event(ScheduleSkipped, due_at=t("01:00"), reason="schedule_cancelled"),
        event(ScheduleCancelled),
        event(SlotFreed),
    )


def test_cancelling_twice_frees_no_second_slot():
    uow = given(created(), event(ScheduleCancelled))
    schedule(uow).cancel(uow)
    then_nothing(uow)


@pytest.mark.parametrize("command", [Schedule.pause, Schedule.resume])
def test_cancel_is_permanent(command):
    uow = given(created(), event(ScheduleCancelled))
    with refused("schedule_cancelled"):
        command(schedule(uow), uow)


@pytest.mark.parametrize("command", [Schedule.pause, Schedule.resume, Schedule.cancel])
def test_a_completed_schedule_takes_no_command(command):
    uow = given(created(), event(ScheduleCompleted, reason="no_time_left"))
    with refused("schedule_completed"):
        command(schedule(uow), uow)


def test_pausing_all_pauses_only_the_active_schedules():
    uow = given(created(), created(id="held"), paused(id="held"))
    assert commands.pause_all(uow, [schedule(uow), schedule(uow, "held")]) == [schedule(uow)]
    then(uow, event(SchedulePaused, id=SCHEDULE, reason="maintenance"))


def test_resuming_all_leaves_alone_what_was_paused_for_another_reason():
    uow = given(created(), paused("maintenance"), created(id="held"), paused("manual", id="held"))
    assert commands.resume_all(uow, [schedule(uow), schedule(uow, "held")]) == [schedule(uow)]
    then(uow, event(ScheduleResumed, id=SCHEDULE))


@pytest.mark.parametrize("reason", ["manual", "capability_withdrawn", "too_many_failures"])
def test_any_other_pause_outlasts_maintenance(reason):
    uow = given(created(), paused("maintenance"))
    schedule(uow).pause(uow, reason)
    then(uow, event(SchedulePaused, reason=reason))


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        ([created(), registered(scheduled_start=False)], "capability_withdrawn"),
        ([created(spec(UNKNOWN_ZONE))], "calendar_unusable"),
    ],
)
def test_a_schedule_that_cannot_resume_with_the_rest_stays_paused_and_says_why(history, reason):
    uow = given(*history, paused("maintenance"))
    assert commands.resume_all(uow, [schedule(uow)]) == []
    then(uow, event(SchedulePaused, reason=reason))


@pytest.mark.parametrize(("now", "due_at"), [(t("00:59"), None), (t("03:10"), t("01:00"))])
def test_a_schedule_that_is_set_aside_pauses_at_its_first_undecided_time_if_that_has_come(now, due_at):
    uow = given(created(), now=now)
    schedule(uow).set_aside(uow)
    then(uow, event(SchedulePaused, reason="cannot_process", due_at=due_at))


def test_a_paused_schedule_is_not_set_aside():
    uow = given(created(), paused())
    schedule(uow).set_aside(uow)
    then_nothing(uow)
