"""Whether failed runs pause their schedule."""

import pytest

from tests.domain.history import (
    RUN,
    SCHEDULE,
    created,
    declared,
    event,
    fired,
    given,
    paused,
    run,
    schedule,
    scheduled,
    spec,
    t,
    then,
)
from timekept.domain.run.events import RunFinished
from timekept.domain.schedule.events import FailuresCounted, ScheduleCancelled, SchedulePaused


def after_failures(count, now=None, **policy):
    """A schedule with so many failures in a row, whose run of 01:00 is open."""
    return given(
        created(spec(**policy)),
        event(FailuresCounted, run_id="earlier", failures=count),
        fired(t("01:00"), t("02:00")),
        scheduled(t("01:00")),
        now=now or t("01:05"),
    )


def test_by_default_a_failure_stops_nothing():
    uow = after_failures(0)
    run(uow).finish(uow, "failed", "sync")
    then(uow, event(RunFinished))


@pytest.mark.parametrize("status", ["failed", "failed_to_start", "timed_out"])
def test_pause_on_failure_pauses_after_one_failure_of_any_kind_by_default(status):
    uow = after_failures(0, on_failure="pause")
    run(uow).finish(uow, status, "sync")
    then(
        uow,
        event(RunFinished),
        event(FailuresCounted, failures=1),
        event(SchedulePaused, reason="too_many_failures", due_at=None),
    )


def test_a_failure_short_of_max_failures_is_only_counted():
    uow = after_failures(1, on_failure="pause", max_failures=3)
    run(uow).finish(uow, "failed", "sync")
    then(uow, event(RunFinished), event(FailuresCounted, run_id=RUN, failures=2))


def test_a_completed_run_resets_the_count():
    uow = after_failures(2, on_failure="pause", max_failures=3)
    run(uow).finish(uow, "completed", "sync")
    then(uow, event(RunFinished), event(FailuresCounted, failures=0))


def test_a_count_that_stays_at_zero_is_not_recorded():
    uow = after_failures(0, on_failure="pause")
    run(uow).finish(uow, "completed", "sync")
    then(uow, event(RunFinished))


@pytest.mark.parametrize("status", ["cancelled", "unconfirmed"])
def test_other_endings_neither_count_nor_reset(status):
    uow = after_failures(1, on_failure="pause", max_failures=2)
    run(uow).finish(uow, status, "sync")
    then(uow, event(RunFinished))


def test_a_failure_that_is_learnt_when_the_next_time_is_due_pauses_at_that_occurrence():
    uow = after_failures(0, now=t("02:00"), on_failure="pause")
    run(uow).finish(uow, "timed_out", "timeout")
    then(uow, event(RunFinished), event(FailuresCounted), event(SchedulePaused, due_at=t("02:00")))


def test_a_failed_start_now_counts_against_no_schedule():
    uow = given(created(spec(on_failure="pause")), declared(input_from=f"acme/schedule/{SCHEDULE}"))
    run(uow).finish(uow, "failed", "sync")
    then(uow, event(RunFinished))


def test_a_failure_does_not_count_against_a_cancelled_schedule():
    uow = given(created(spec(on_failure="pause")), scheduled(t("01:00")), event(ScheduleCancelled))
    run(uow).finish(uow, "failed", "sync")
    then(uow, event(RunFinished))


def test_the_failure_of_a_run_that_was_taken_over_pauses_the_successor():
    uow = given(
        created(),
        scheduled(t("01:00")),
        event(ScheduleCancelled, replaced_by="successor"),
        created(spec(on_failure="pause"), id="successor", next_due_at=t("02:00")),
        now=t("01:05"),
    )
    run(uow).finish(uow, "failed", "sync")
    then(
        uow, event(RunFinished), event(FailuresCounted, id="successor"), event(SchedulePaused, id="successor")
    )


@pytest.mark.parametrize(
    ("reason", "failures"), [("too_many_failures", 0), ("maintenance", 2), ("manual", 2)]
)
def test_a_resume_starts_the_count_afresh_only_after_too_many_failures(reason, failures):
    uow = given(created(), event(FailuresCounted, run_id=RUN, failures=2), paused(reason))
    schedule(uow).resume(uow)
    assert schedule(uow).failures == failures
