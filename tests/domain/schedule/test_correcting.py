"""Coming back from a clock that ran ahead, or was behind."""

import pytest

from tests.domain.history import (
    INPUT,
    RUN,
    UNKNOWN_ZONE,
    configured,
    created,
    event,
    finished,
    fired,
    given,
    once,
    paused,
    schedule,
    scheduled,
    spec,
    t,
    then,
    then_nothing,
)
from timekept.domain.run.events import RunDeclared
from timekept.domain.schedule import commands
from timekept.domain.schedule.events import (
    CorrectionUndone,
    ScheduleCancelled,
    ScheduleCompleted,
    ScheduleCorrected,
    ScheduleCreated,
    ScheduleFired,
    ScheduleMissed,
    SchedulePaused,
    ScheduleResumed,
)
from timekept.domain.schedule.firing import decide_due
from timekept.domain.schedule.schedule import ClockJump
from timekept.domain.workspace.events import SlotTaken


def fired_ahead(wanted=None, next_due_at=None):
    """At 00:30 a clock that read 03:00 fired that time."""
    return created(wanted), fired(t("03:00"), next_due_at), scheduled(t("03:00")), finished()


def corrected(at, already_fired, next_due_at):
    return event(
        ScheduleCorrected,
        at=at,
        was_decided_until=t("03:00"),
        already_fired=already_fired,
        next_due_at=next_due_at,
    )


AHEAD = fired_ahead(next_due_at=t("04:00"))
CORRECTED = (*AHEAD, corrected(t("00:32"), [t("03:00")], next_due_at=t("01:00")))
COMPLETED = event(ScheduleCompleted, reason="no_time_left")


def decide(uow, jump=None):
    decide_due(uow, [schedule(uow).stream], jump=jump)


def test_a_correction_reopens_the_times_that_are_still_to_come_except_those_that_fired():
    uow = given(*AHEAD, now=t("00:32"))
    assert commands.correct(uow, schedule(uow))
    then(
        uow,
        event(
            ScheduleCorrected,
            was_decided_until=t("03:00"),
            already_fired=(t("03:00"),),
            next_due_at=t("01:00"),
        ),
    )


def test_a_step_back_of_up_to_a_minute_is_waited_for():
    uow = given(*AHEAD, now=t("02:59"))
    assert commands.correct(uow, schedule(uow))
    then_nothing(uow)


def test_a_schedule_made_under_the_wrong_clock_is_corrected_too():
    uow = given(created(at=t("03:10"), next_due_at=t("04:00")), now=t("00:32"))
    commands.correct(uow, schedule(uow))
    then(uow, event(ScheduleCorrected, was_decided_until=t("03:10"), next_due_at=t("01:00")))


def test_a_time_that_the_wrong_clock_fired_is_stepped_over():
    uow = given(*CORRECTED, fired(t("01:00"), t("02:00")), now=t("02:00"))
    decide(uow)
    then(uow, event(ScheduleFired, due_at=t("02:00"), next_due_at=t("04:00")), event(RunDeclared))


def test_an_outage_that_ends_on_such_a_time_fires_the_latest_one_that_it_missed():
    uow = given(*CORRECTED, now=t("03:30"))
    decide(uow)
    then(
        uow,
        event(ScheduleMissed, until=t("01:00")),
        event(ScheduleFired, due_at=t("02:00"), next_due_at=t("04:00")),
        event(RunDeclared),
    )


def test_a_second_correction_remembers_what_had_fired_before_the_first():
    uow = given(
        *CORRECTED,
        fired(t("01:00"), t("02:00"), run_id="run-01"),
        scheduled(t("01:00"), id="run-01", previous_run_id=RUN),
        fired(t("06:00"), t("07:00"), run_id="run-02"),
        scheduled(t("06:00"), id="run-02", previous_run_id="run-01"),
        now=t("02:30"),
    )
    commands.correct(uow, schedule(uow))
    then(uow, event(ScheduleCorrected, already_fired=(t("03:00"), t("06:00")), next_due_at=t("04:00")))


def test_a_paused_schedule_stays_paused():
    uow = given(*AHEAD, paused(), now=t("00:32"))
    commands.correct(uow, schedule(uow))
    then(uow, event(ScheduleCorrected, next_due_at=None))


def test_a_resume_corrects_the_schedule_first():
    uow = given(*AHEAD, paused(), now=t("00:32"))
    commands.resume(uow, schedule(uow))
    then(uow, event(ScheduleCorrected), event(ScheduleResumed, next_due_at=t("01:00")))


def test_a_replacement_corrects_the_schedule_first_and_takes_over_what_has_fired():
    uow = given(*AHEAD, now=t("00:32"))
    commands.replace(uow, schedule(uow), "successor", spec(), INPUT)
    then(
        uow,
        event(ScheduleCorrected),
        event(ScheduleCancelled),
        event(ScheduleCreated, next_due_at=t("01:00"), already_fired=(t("03:00"),)),
    )


def test_a_schedule_whose_calendar_is_unusable_keeps_its_next_time():
    uow = given(*fired_ahead(spec(UNKNOWN_ZONE), t("04:00")), now=t("00:32"))
    commands.correct(uow, schedule(uow))
    then(uow, event(ScheduleCorrected, next_due_at=t("04:00")))


def test_a_schedule_that_the_wrong_clock_completed_takes_a_slot_and_comes_back_paused():
    uow = given(*fired_ahead(spec(ends_at=t("03:00"))), COMPLETED, now=t("00:32"))
    assert commands.correct(uow, schedule(uow))
    then(
        uow,
        event(SlotTaken),
        event(ScheduleCorrected),
        event(SchedulePaused, reason="completed_by_wrong_clock"),
    )


def test_a_completed_schedule_cannot_come_back_without_a_free_slot():
    uow = given(
        *fired_ahead(spec(ends_at=t("03:00"))), COMPLETED, configured(schedule_limit=0), now=t("00:32")
    )
    assert not commands.correct(uow, schedule(uow))
    then_nothing(uow)


@pytest.mark.parametrize(
    ("wanted", "ending"),
    [(spec(once(t("03:00"))), COMPLETED), (spec(max_runs=1), COMPLETED), (spec(), event(ScheduleCancelled))],
)
def test_a_schedule_that_has_had_all_its_runs_or_was_cancelled_stays_ended(wanted, ending):
    uow = given(*fired_ahead(wanted), ending, now=t("00:32"))
    assert commands.correct(uow, schedule(uow))
    then_nothing(uow)


@pytest.mark.parametrize(("max_firings", "is_corrected"), [(1, False), (2, True)])
def test_a_clock_that_is_set_back_over_too_many_firings_is_not_followed(max_firings, is_corrected):
    uow = given(
        *AHEAD,
        fired(t("04:00"), t("05:00"), run_id="run-01"),
        scheduled(t("04:00"), id="run-01", previous_run_id=RUN),
        now=t("00:32"),
    )
    assert commands.correct(uow, schedule(uow), max_firings) is is_corrected
    assert bool(uow.events) is is_corrected


def test_a_jump_back_to_where_the_clock_was_closes_the_reopened_times_again():
    uow = given(*CORRECTED, now=t("03:00:05"))
    decide(uow, ClockJump(before=t("00:32:03"), after=t("03:00:05")))
    then(uow, event(CorrectionUndone, due_at=t("01:00"), decided_until=t("03:00"), next_due_at=t("04:00")))


def test_a_shorter_jump_leaves_the_correction_standing():
    uow = given(*CORRECTED, now=t("01:10"))
    decide(uow, ClockJump(before=t("00:32:03"), after=t("01:10")))
    then(uow, event(ScheduleFired, due_at=t("01:00")), event(RunDeclared))
