"""What an update about a job, or a manager's cancel, does to its run."""

import pytest

from tests.domain.history import (
    RUN,
    SMOKE,
    declared,
    event,
    finished,
    given,
    refused,
    registered,
    run,
    started,
    t,
    then,
    then_nothing,
)
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.events import (
    EndChecked,
    RunFinished,
    RunGivenBack,
    RunOverdue,
    RunSeenRunning,
    RunStarted,
    StopRequested,
    StopSent,
)
from timekept.domain.workspace.events import RunRefunded

CANCELLED = finished("cancelled", "cancelled_by_manager", confirmed=False)


def hear(uow, status, source="agent_event"):
    run(uow).take_update(uow, StatusUpdate(status), source)


@pytest.mark.parametrize("source", ["sync", "agent_event", "results"])
@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_run_ends_when_an_update_says_so(status, source):
    uow = given(declared(), started())
    hear(uow, status, source)
    then(uow, finished(status, source, confirmed=True))


def test_an_ending_can_come_before_the_start_reply():
    uow = given(declared())
    hear(uow, "completed")
    then(uow, event(RunStarted, basis="news"), event(RunFinished, status="completed"))


@pytest.mark.parametrize("late", ["failed", "completed", "in_progress"])
def test_the_first_ending_stands(late):
    uow = given(declared(), started(), finished("failed"))
    hear(uow, late)
    then_nothing(uow)


@pytest.mark.parametrize("status", ["in_progress", "awaiting", "cancelling", "never heard of"])
def test_a_status_that_is_no_ending_means_running(status):
    uow = given(declared(), started(seen_running=False))
    hear(uow, status)
    then(uow, event(RunSeenRunning))


def test_stopped_ends_nothing_before_the_job_was_seen_running():
    uow = given(declared(), started(seen_running=False))
    hear(uow, "stopped")
    then_nothing(uow)


@pytest.mark.parametrize("since", [event(RunSeenRunning), event(StopSent, answered=True)])
def test_stopped_means_cancelled_once_the_job_was_seen_running_or_was_sent_a_stop(since):
    uow = given(declared(), started(seen_running=False), since)
    hear(uow, "stopped")
    then(uow, event(RunFinished, status="cancelled"))


@pytest.mark.parametrize("status", ["cancelled", "stopped"])
def test_an_event_about_the_stop_at_a_timeout_ends_the_run_as_timed_out(status):
    uow = given(declared(), started(seen_running=False), now=t("01:10"))
    hear(uow, status)
    then(uow, finished("timed_out", "timeout"))


def test_a_job_that_we_cannot_have_stopped_is_cancelled_even_at_its_timeout():
    uow = given(registered(can_stop=False), declared(), started(), now=t("01:10"))
    hear(uow, "cancelled")
    then(uow, event(RunFinished, status="cancelled"))


@pytest.mark.parametrize(
    ("status", "ending"), [("completed", "completed"), ("cancelled", "timed_out"), ("stopped", "timed_out")]
)
def test_an_overdue_run_ends_as_the_agent_later_says_and_a_cancel_is_its_timeout(status, ending):
    uow = given(declared(), started(seen_running=False), event(RunOverdue, agent="reporter"), now=t("01:30"))
    hear(uow, status, "sync")
    then(uow, event(RunFinished, status=ending))
    assert not run(uow).overdue


def test_a_later_ending_confirms_an_end_that_was_not_confirmed():
    uow = given(declared(), started(), CANCELLED)
    hear(uow, "completed")
    then(uow, event(EndChecked, confirmed=True))


def test_a_results_call_that_says_nothing_changes_nothing():
    uow = given(declared())
    run(uow).take_results(uow, StatusUpdate())
    then_nothing(uow)


def test_a_manager_ends_a_run_at_once_and_its_job_is_to_be_stopped():
    uow = given(declared(charged_to="trial"), started())
    run(uow).cancel(uow, may_exist=False)
    then(uow, CANCELLED, event(StopRequested))


def test_no_stop_is_requested_of_an_agent_that_declares_none():
    uow = given(registered(can_stop=False), declared(), started())
    run(uow).cancel(uow, may_exist=True)
    then(uow, CANCELLED)


def test_a_run_cancelled_before_any_call_can_have_arrived_goes_back_to_the_allowance_that_paid():
    uow = given(declared(charged_to="plan"))
    run(uow).cancel(uow, may_exist=False)
    then(
        uow,
        event(RunFinished, status="cancelled", confirmed=True),
        event(RunGivenBack),
        event(RunRefunded, run_id=RUN, source="plan"),
    )


def test_a_run_cancelled_after_a_call_that_may_have_arrived_stays_counted():
    uow = given(declared(charged_to="plan"))
    run(uow).cancel(uow, may_exist=True, attempts=2)
    then(uow, event(RunFinished, confirmed=False, attempts=2), event(StopRequested))


def test_a_run_is_given_back_only_once():
    uow = given(declared(charged_to="plan"), CANCELLED, event(RunGivenBack))
    run(uow).give_back(uow)
    then_nothing(uow)


def test_cancelling_twice_changes_nothing():
    uow = given(declared(), CANCELLED)
    run(uow).cancel(uow, may_exist=True)
    then_nothing(uow)


def test_a_run_that_has_ended_otherwise_cannot_be_cancelled():
    uow = given(declared(), finished("completed"))
    with refused("run_finished", "completed"):
        run(uow).cancel(uow, may_exist=True)


@pytest.mark.parametrize(
    ("history", "needs_work"),
    [
        ([declared()], True),
        ([declared(), finished()], False),
        ([declared(suite=SMOKE), finished()], True),
        ([declared(), CANCELLED, event(StopRequested)], True),
        ([declared(), CANCELLED, event(StopRequested), event(StopSent, answered=True)], False),
        ([declared(), CANCELLED, event(StopSent, answered=True, job_goes_on=True)], True),
    ],
)
def test_the_agent_is_left_alone_once_the_run_its_job_its_stop_and_its_report_are_done(history, needs_work):
    assert run(given(*history)).needs_work is needs_work
