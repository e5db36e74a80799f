"""Whether to call an agent to start a job, and what its answer means."""

import pytest

from tests.domain.history import (
    RUN,
    created,
    declared,
    event,
    finished,
    given,
    paused,
    registered,
    revoked,
    run,
    scheduled,
    started,
    t,
    then,
    then_nothing,
)
from timekept.domain.run import starting
from timekept.domain.run.answers import NO_ANSWER, Failure, StatusUpdate
from timekept.domain.run.events import (
    AgentMessage,
    DeadlineMoved,
    EndChecked,
    RunAcknowledged,
    RunGivenBack,
    RunStarted,
    StopRequested,
)
from timekept.domain.run.starting import Attempts
from timekept.domain.schedule.events import ScheduleCancelled
from timekept.domain.workspace.events import RunRefunded

UNREACHABLE = Failure("unreachable", reached_handler="no", retry="yes")
REFUSED = Failure("wrong_endpoint", reached_handler="no", retry="no")
SERVER_ERROR = Failure("agent_error", reached_handler="no", retry="a_few_times")
HANDLER_ERROR = Failure("handler_error", reached_handler="yes", retry="a_few_times")
DECLINED = Failure("declined", reached_handler="yes", retry="no", message="why")

COUNTED = declared(charged_to="trial", deadline_at=t("02:00"), timeout_seconds=3600)
GIVEN_BACK = event(RunGivenBack), event(RunRefunded, run_id=RUN, source="trial")


def attempts(count=1, errors=0, job_may_exist=False):
    """The first was made at 01:00, and the present one a second later."""
    return Attempts(count, errors, t("01:00"), t("01:00:01"), job_may_exist, "consumer")


def may_call(uow, **so_far):
    return starting.may_call(uow, run(uow), attempts(**so_far))


def answered(uow, answer, **so_far):
    return starting.answered(uow, run(uow), attempts(**so_far), answer)


@pytest.mark.parametrize("since", [[], [paused()], [event(ScheduleCancelled)]])
def test_a_declared_run_is_sent_even_after_a_pause_or_a_cancel_of_its_schedule(since):
    uow = given(created(), scheduled(t("01:00")), *since, now=t("01:00"))
    assert may_call(uow)
    then_nothing(uow)


def test_a_run_that_has_ended_is_not_sent():
    uow = given(declared(), finished("cancelled"))
    assert not may_call(uow)
    then_nothing(uow)


def test_a_job_that_an_update_has_shown_to_exist_is_not_sent_again():
    uow = given(declared(), started(basis="news", via=None))
    assert not may_call(uow)
    then(uow, event(RunAcknowledged, via="consumer"))
    assert not run(uow).is_starting


@pytest.mark.parametrize(
    ("since", "reason"),
    [
        ([registered(scheduled_start=False)], "capability_withdrawn"),
        ([registered(scheduled_start=False), registered()], "capability_withdrawn"),
        ([revoked()], "agent_key_revoked"),
    ],
)
def test_an_unsent_run_is_cancelled_and_given_back_after_a_withdrawal_or_a_revocation(since, reason):
    uow = given(scheduled(t("01:00"), charged_to="trial"), *since)
    assert not may_call(uow)
    then(uow, finished("cancelled", reason), *GIVEN_BACK)


def test_a_withdrawal_from_before_the_declaration_does_not_bar_the_run():
    uow = given(registered(scheduled_start=False), registered(), scheduled(t("01:00"), agent_withdrawals=1))
    assert may_call(uow)


@pytest.mark.parametrize("can_start", [True, False])
def test_a_run_of_start_now_needs_only_the_action_job_start(can_start):
    assert may_call(given(declared(), registered(scheduled_start=False, can_start=can_start))) is can_start


def test_after_a_withdrawal_a_job_that_may_exist_is_followed_but_not_sent_again():
    uow = given(scheduled(t("01:00")), registered(scheduled_start=False))
    assert not may_call(uow, job_may_exist=True)
    then(uow, event(RunStarted, basis="assumed", problem="no_answer"))


def test_a_run_declared_before_an_outage_is_tried_after_it_and_gets_its_full_time():
    uow = given(declared(), now=t("05:00"))
    assert may_call(uow)
    then(uow, event(DeadlineMoved, deadline_at=t("05:10"), reason="started_late"))


def test_a_run_declared_by_a_clock_that_ran_ahead_gets_no_more_than_its_time():
    uow = given(declared(), now=t("00:32"))
    assert may_call(uow)
    then(uow, event(DeadlineMoved, deadline_at=t("00:42"), reason="clock_stepped_back"))


def test_a_reply_starts_the_run_as_of_the_call():
    uow = given(declared(), now=t("01:05"))
    assert answered(uow, StatusUpdate("in_progress", RUN), count=2) is None
    then(
        uow,
        event(
            RunStarted, basis="reply", started_at=t("01:00:01"), seen_running=True, attempts=2, private=None
        ),
    )


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_run_ends_when_the_start_reply_says_so(status):
    uow = given(declared())
    answered(uow, StatusUpdate(status))
    then(uow, event(RunStarted), finished(status, "start_reply"))


@pytest.mark.parametrize("earlier", [[], [started(basis="news", via=None)], [started(basis="assumed")]])
def test_a_job_id_of_the_agents_own_is_the_one_to_follow(earlier):
    uow = given(declared(), *earlier)
    answered(uow, StatusUpdate("in_progress", "job-1"))
    assert (run(uow).job_id, run(uow).is_starting) == ("job-1", False)


def test_a_second_reply_changes_nothing():
    uow = given(declared(), started())
    answered(uow, StatusUpdate("in_progress"))
    then_nothing(uow)


def test_an_ending_that_came_before_the_start_reply_stands():
    uow = given(declared(), started(basis="news", via=None), finished("completed"))
    answered(uow, StatusUpdate("failed"))
    then(uow, event(RunAcknowledged))


@pytest.mark.parametrize(
    ("count", "retry_at"),
    [(1, t("01:05:01")), (2, t("01:05:02")), (5, t("01:05:16")), (6, t("01:05:30")), (99, t("01:05:30"))],
)
def test_a_passing_failure_is_retried_after_a_wait_that_doubles_from_a_second_to_thirty(count, retry_at):
    uow = given(COUNTED, now=t("01:05"))
    assert answered(uow, UNREACHABLE, count=count) == retry_at
    then_nothing(uow)


def test_runs_that_fail_together_do_not_all_retry_together():
    uow = given(declared(id="run-80"), now=t("01:05"))
    assert starting.answered(uow, run(uow, "run-80"), attempts(), UNREACHABLE) == t("01:05:01.125")


def test_retries_go_on_for_fifteen_minutes():
    assert answered(given(COUNTED, now=t("01:14:59")), UNREACHABLE) == t("01:15")


def test_a_run_that_reached_no_handler_in_fifteen_minutes_fails_to_start_and_is_given_back():
    uow = given(COUNTED, now=t("01:15"))
    assert answered(uow, UNREACHABLE) is None
    then(uow, finished("failed_to_start", "unreachable"), *GIVEN_BACK)


def test_no_retry_is_planned_at_or_past_the_deadline():
    uow = given(declared(deadline_at=t("01:10")), now=t("01:09:59"))
    assert answered(uow, UNREACHABLE) is None
    then(uow, finished("failed_to_start", "unreachable"))


def test_a_lasting_refusal_ends_the_run_at_once_and_gives_it_back():
    uow = given(COUNTED, now=t("01:00"))
    assert answered(uow, REFUSED) is None
    then(uow, finished("failed_to_start", "wrong_endpoint"), *GIVEN_BACK)


def test_a_job_that_the_agent_declines_fails_to_start_and_stays_counted():
    uow = given(COUNTED)
    answered(uow, DECLINED)
    then(uow, finished("failed_to_start", "declined", private=AgentMessage(ciphertext="why")))


def test_a_second_error_is_retried():
    assert answered(given(COUNTED, now=t("01:00")), HANDLER_ERROR, count=2, errors=1) == t("01:00:02")


def test_after_a_handlers_third_error_the_job_is_followed_as_if_it_had_started():
    uow = given(COUNTED)
    assert answered(uow, HANDLER_ERROR, count=3, errors=2) is None
    then(uow, event(RunStarted, basis="assumed", problem="handler_error", started_at=t("01:00")))


def test_after_a_third_error_ahead_of_the_handler_the_run_fails_to_start():
    uow = given(COUNTED)
    answered(uow, SERVER_ERROR, count=3, errors=2)
    then(uow, finished("failed_to_start", "agent_error"), *GIVEN_BACK)


@pytest.mark.parametrize("answer", [REFUSED, DECLINED])
def test_once_a_call_may_have_arrived_a_refusal_does_not_fail_the_start(answer):
    uow = given(COUNTED)
    answered(uow, answer, count=2, job_may_exist=True)
    then(uow, event(RunStarted, basis="assumed"))


def test_a_run_cancelled_during_a_call_that_then_fails_to_arrive_is_given_back():
    uow = given(COUNTED, finished("cancelled", "cancelled_by_manager", attempts=1))
    assert answered(uow, UNREACHABLE, count=1) is None
    then(uow, *GIVEN_BACK)


@pytest.mark.parametrize(("attempts_at_cancel", "answer"), [(1, NO_ANSWER), (2, UNREACHABLE)])
def test_a_cancelled_run_stays_counted_if_this_call_or_a_later_one_may_have_arrived(
    attempts_at_cancel, answer
):
    uow = given(COUNTED, finished("cancelled", "cancelled_by_manager", attempts=attempts_at_cancel))
    answered(uow, answer, count=1)
    then_nothing(uow)


def test_a_job_whose_start_reply_comes_after_the_cancel_is_stopped_again():
    uow = given(declared(), finished("cancelled", "cancelled_by_manager", confirmed=False))
    answered(uow, StatusUpdate("in_progress"))
    then(uow, event(RunAcknowledged), event(StopRequested))


@pytest.mark.parametrize(
    ("answer", "taken_as"),
    [(StatusUpdate("completed"), NO_ANSWER), (DECLINED, NO_ANSWER), (UNREACHABLE, UNREACHABLE)],
)
def test_what_a_handler_said_is_ignored_if_its_key_was_revoked_during_the_call(answer, taken_as):
    assert starting.trusted(answer, key_revoked=True) == taken_as
    assert starting.trusted(answer, key_revoked=False) == answer


def test_a_job_whose_late_start_reply_says_that_it_has_ended_is_not_stopped_again():
    uow = given(declared(), finished("cancelled", "cancelled_by_manager", confirmed=False))
    answered(uow, StatusUpdate("completed"))
    then(uow, event(RunAcknowledged), event(EndChecked, confirmed=True))


def test_a_start_reply_that_comes_after_another_update_stops_nothing():
    uow = given(declared(), started(basis="news", via=None))
    answered(uow, StatusUpdate("in_progress"))
    then(uow, event(RunAcknowledged))


def test_a_restart_of_the_agent_does_not_bar_a_declared_run():
    assert may_call(given(scheduled(t("01:00")), registered(version="1.1")))
