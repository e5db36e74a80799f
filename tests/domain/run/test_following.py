"""Checking on a job: which calls are made, and what their answers do to the run. Its timeout is at 01:10."""

from datetime import timedelta

import pytest

from tests.domain.history import (
    SMOKE,
    agent,
    declared,
    event,
    finished,
    given,
    published,
    registered,
    revoked,
    run,
    started,
    t,
    then,
    then_nothing,
)
from timekept.domain.grading.events import RunClosed, RunReported, VerdictsReceived
from timekept.domain.grading.grading import Graded
from timekept.domain.run import following
from timekept.domain.run.answers import NO_ANSWER, Failure, StatusUpdate
from timekept.domain.run.events import (
    DeadlineMoved,
    EndChecked,
    RunFinished,
    RunOverdue,
    StopRequested,
    StopSent,
)
from timekept.domain.run.following import JobCheck

RUNNING, STOPPED, COMPLETED = map(StatusUpdate, ("in_progress", "stopped", "completed"))
NO_STATUS = StatusUpdate()

OPEN = declared(), started()
OPEN_SUITE_RUN = published(), declared(suite=SMOKE), started()
CANCEL = finished("cancelled", "cancelled_by_manager", confirmed=False, at=t("01:05")), event(StopRequested)
JOB_GOES_ON = *OPEN, *CANCEL, event(StopSent, answered=True, job_goes_on=True)


def make_calls(uow, *calls):
    """Exactly these calls are asked for, in this order. Each is given with its answer."""
    asking, answer = following.calls_to_check(run(uow), agent(uow), uow.now), None
    for call, reply in calls:
        assert asking.send(answer) == call
        answer = reply
    with pytest.raises(StopIteration) as done:
        asking.send(answer)
    return done.value.value


def check(uow, *calls):
    following.checked(uow, run(uow), make_calls(uow, *calls))


def passes(scenario, status):
    return StatusUpdate(status, verdicts=(Graded(scenario, "pass"),))


@pytest.mark.parametrize("answer", [RUNNING, NO_STATUS, NO_ANSWER])
def test_before_its_timeout_a_job_is_only_synced_and_neither_running_nor_silence_ends_it(answer):
    uow = given(*OPEN, now=t("01:09:59"))
    check(uow, ("sync", answer))
    then_nothing(uow)


def test_before_its_timeout_an_agent_with_no_sync_action_is_not_called():
    uow = given(registered(sync_action=None), *OPEN, now=t("01:05"))
    check(uow)
    then_nothing(uow)


def test_an_error_reply_counts_for_what_it_says_of_the_job():
    uow = given(*OPEN, now=t("01:05"))
    check(uow, ("sync", Failure("declined", "yes", "no", update=StatusUpdate("failed"))))
    then(uow, finished("failed", "sync"))


def test_a_job_that_has_ended_by_its_timeout_is_not_stopped():
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", COMPLETED))
    then(uow, finished("completed", "sync"))


def test_at_its_timeout_a_job_is_synced_and_stopped_and_the_run_times_out():
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", RUNNING), ("stop", STOPPED))
    then(uow, event(StopSent, answered=True), finished("timed_out", "timeout", confirmed=True))


def test_a_stop_whose_reply_names_no_ending_is_followed_by_a_second_sync():
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", RUNNING), ("stop", NO_STATUS), ("sync", STOPPED))
    then(uow, event(StopSent), finished("timed_out", "timeout", confirmed=True))


def test_a_job_that_was_never_seen_running_is_sent_the_stop_before_stopped_ends_it():
    uow = given(declared(), started(seen_running=False), now=t("01:10"))
    check(uow, ("sync", STOPPED), ("stop", STOPPED))
    then(uow, event(StopSent), finished("timed_out", "timeout", confirmed=True))


@pytest.mark.parametrize("status", ["completed", "failed"])
def test_a_job_that_ended_just_before_the_stop_keeps_its_own_ending(status):
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", RUNNING), ("stop", StatusUpdate(status)))
    then(uow, event(StopSent), finished(status, "stop_reply"))


def test_a_run_whose_agent_does_not_answer_times_out_without_a_confirmed_end():
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", NO_ANSWER), ("stop", NO_ANSWER))
    then(uow, event(StopSent, answered=False), finished("timed_out", "timeout", confirmed=False))


def test_a_job_that_the_agent_still_reports_running_after_the_stop_is_overdue():
    uow = given(*OPEN, now=t("01:10"))
    check(uow, ("sync", RUNNING), ("stop", RUNNING), ("sync", RUNNING))
    then(uow, event(StopSent, job_goes_on=False), event(RunOverdue))


def test_an_overdue_job_is_stopped_and_reported_only_once():
    uow = given(*OPEN, event(RunOverdue, agent="reporter"), now=t("01:30"))
    check(uow, ("sync", RUNNING))
    then_nothing(uow)


def test_no_stop_is_sent_where_none_is_declared():
    uow = given(registered(can_stop=False), *OPEN, now=t("01:10"))
    check(uow, ("sync", RUNNING))
    then(uow, event(RunOverdue))


@pytest.mark.parametrize(
    ("answer", "confirmed", "job_goes_on"),
    [(NO_STATUS, False, False), (STOPPED, True, False), (RUNNING, False, True)],
)
def test_with_no_sync_action_the_job_is_stopped_and_the_run_ends_unconfirmed(answer, confirmed, job_goes_on):
    uow = given(registered(sync_action=None), *OPEN, now=t("01:10"))
    check(uow, ("stop", answer))
    then(uow, event(StopSent, job_goes_on=job_goes_on), finished("unconfirmed", "no_way_to_know", confirmed))


def test_a_stop_that_could_not_be_sent_at_the_timeout_is_to_follow():
    uow = given(*OPEN, now=t("01:10"))
    following.checked(uow, run(uow), JobCheck(past_deadline=True, stop_owed=True))
    then(uow, event(RunFinished, status="timed_out"), event(StopRequested))


def test_a_check_brings_back_a_deadline_that_was_set_by_a_clock_that_ran_ahead():
    uow = given(*OPEN, now=t("00:32"))
    check(uow, ("sync", RUNNING))
    then(uow, event(DeadlineMoved, deadline_at=t("00:42")))


@pytest.mark.parametrize("answer", [STOPPED, COMPLETED])
def test_an_ending_in_answer_to_the_stop_confirms_a_cancel(answer):
    uow = given(*OPEN, *CANCEL, now=t("01:05"))
    check(uow, ("stop", answer))
    then(uow, event(StopSent, job_goes_on=False), event(EndChecked, confirmed=True))


@pytest.mark.parametrize(("answer", "job_goes_on"), [(NO_STATUS, False), (NO_ANSWER, False), (RUNNING, True)])
def test_any_other_answer_confirms_nothing_and_running_means_that_the_job_goes_on(answer, job_goes_on):
    uow = given(*OPEN, *CANCEL, now=t("01:05"))
    check(uow, ("stop", answer))
    then(uow, event(StopSent, job_goes_on=job_goes_on))


def test_the_answer_to_a_stop_that_may_have_come_before_the_job_confirms_nothing():
    uow = given(declared(), *CANCEL, now=t("01:05"))
    check(uow, ("stop", STOPPED))
    then(uow, event(StopSent))


def test_the_answer_to_an_earlier_stop_does_not_stand_for_one_requested_since():
    calls = make_calls(given(*OPEN, *CANCEL), ("stop", STOPPED))
    uow = given(*OPEN, *CANCEL, event(StopRequested), now=t("01:05"))
    following.checked(uow, run(uow), calls)
    then_nothing(uow)


def test_a_late_answer_that_the_job_is_running_does_not_undo_a_confirmed_end():
    uow = given(*OPEN, *CANCEL, event(EndChecked, confirmed=True), now=t("01:05"))
    check(uow, ("stop", RUNNING))
    then(uow, event(StopSent, job_goes_on=False))


def test_a_sync_confirms_the_end_of_a_job_that_went_on():
    uow = given(*JOB_GOES_ON, now=t("01:06"))
    check(uow, ("sync", COMPLETED))
    then(uow, event(EndChecked, confirmed=True))


@pytest.mark.parametrize(("answer", "until"), [(RUNNING, t("01:05", day=2)), (NO_ANSWER, t("01:15"))])
def test_a_job_that_goes_on_is_followed_for_a_day_or_if_silent_for_one_more_timeout(answer, until):
    before, uow = given(*JOB_GOES_ON, now=until - timedelta(seconds=1)), given(*JOB_GOES_ON, now=until)
    check(before, ("sync", answer))
    then_nothing(before)
    check(uow, ("sync", answer))
    then(uow, event(EndChecked, confirmed=False))


def test_a_suite_run_that_is_stopped_at_its_timeout_is_synced_again_for_its_last_verdicts():
    uow = given(*OPEN_SUITE_RUN, now=t("01:10"))
    check(uow, ("sync", RUNNING), ("stop", passes("greet", "stopped")), ("sync", passes("close", "stopped")))
    then(
        uow,
        event(VerdictsReceived, verdicts={"greet": "pass"}),
        event(VerdictsReceived, verdicts={"close": "pass"}),
        event(StopSent),
        event(RunFinished, status="timed_out"),
        event(RunReported, missing=("refund",)),
    )


def test_a_cancelled_suite_run_is_stopped_and_then_synced_for_its_report():
    uow = given(*OPEN_SUITE_RUN, *CANCEL, now=t("01:05"))
    check(uow, ("stop", NO_STATUS), ("sync", passes("greet", "stopped")))
    then(
        uow,
        event(VerdictsReceived),
        event(StopSent),
        event(EndChecked, confirmed=True),
        event(RunReported, status="cancelled"),
    )


def test_a_suite_run_is_closed_even_if_its_last_sync_fails():
    uow = given(*OPEN_SUITE_RUN, finished(), now=t("01:05"))
    check(uow, ("sync", NO_ANSWER))
    then(uow, event(RunClosed))


def test_a_sync_that_was_sent_before_the_end_is_not_the_last_one():
    calls = make_calls(given(*OPEN_SUITE_RUN), ("sync", passes("greet", "in_progress")))
    uow = given(*OPEN_SUITE_RUN, finished(), now=t("01:05"))
    following.checked(uow, run(uow), calls)
    then(uow, event(VerdictsReceived))


def test_under_a_revoked_key_a_run_stays_open_until_its_timeout():
    uow = given(*OPEN_SUITE_RUN, revoked(), now=t("01:09:59"))
    following.settle_revoked(uow, run(uow))
    then_nothing(uow)


def test_under_a_revoked_key_a_timeout_is_no_failure_and_the_report_waits_for_no_sync():
    uow = given(*OPEN_SUITE_RUN, revoked(), now=t("01:10"))
    following.settle_revoked(uow, run(uow))
    then(uow, finished("unconfirmed", "agent_key_revoked", confirmed=False), event(RunClosed))


@pytest.mark.parametrize(("now", "stop_owed"), [(t("01:14:59"), True), (t("01:15"), False)])
def test_a_stop_waits_for_a_live_key_as_long_as_the_runs_timeout(now, stop_owed):
    uow = given(*OPEN, *CANCEL, revoked(), now=now)
    following.settle_revoked(uow, run(uow))
    assert run(uow).stop_owed is stop_owed


@pytest.mark.parametrize(
    ("history", "now", "next_at"),
    [
        (OPEN, t("01:00"), t("01:00:02")),
        (OPEN, t("01:00:40"), t("01:00:50")),
        (OPEN, t("01:05"), t("01:05:30")),
        ([registered(sync_action=None), *OPEN], t("01:00"), t("01:05")),
        (JOB_GOES_ON, t("01:05"), t("01:05:02")),
        (JOB_GOES_ON, t("01:09"), t("01:10")),
        (JOB_GOES_ON, t("09:00"), t("09:05")),
    ],
)
def test_young_jobs_are_checked_often_and_old_ones_seldom(history, now, next_at):
    uow = given(*history)
    assert following.next_check_at(now, run(uow), agent(uow)) == next_at


def test_a_check_falls_on_the_deadline_and_an_overdue_run_is_then_polled_as_before():
    uow, overdue = given(*OPEN), given(*OPEN, event(RunOverdue, agent="reporter"))
    assert following.next_check_at(t("01:09:50"), run(uow), agent(uow)) == t("01:10")
    assert following.next_check_at(t("01:10"), run(overdue), agent(overdue)) == t("01:10:30")


@pytest.mark.parametrize(("key_revoked", "next_at"), [(False, t("01:05")), (True, t("01:05:02"))])
def test_a_stop_is_due_at_once_unless_it_waits_for_a_live_key(key_revoked, next_at):
    uow = given(*OPEN, *CANCEL)
    assert following.next_check_at(t("01:05"), run(uow), agent(uow), key_revoked=key_revoked) == next_at


def test_the_last_sync_for_a_report_is_due_at_once():
    uow = given(*OPEN_SUITE_RUN, finished())
    assert following.next_check_at(t("01:05"), run(uow), agent(uow)) == t("01:05")


def test_the_deadline_of_a_run_that_has_ended_is_not_moved():
    uow = given(*OPEN, finished(), now=t("00:32"))
    run(uow).correct_deadline(uow)
    then_nothing(uow)


def test_a_cancelled_suite_run_on_an_agent_with_no_sync_action_is_only_stopped():
    uow = given(registered(sync_action=None), *OPEN_SUITE_RUN, *CANCEL, now=t("01:05"))
    check(uow, ("stop", NO_STATUS))
    then(uow, event(StopSent), event(RunClosed))
