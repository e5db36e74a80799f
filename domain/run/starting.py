"""Whether to call an agent to start a job, and what its answer means."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from timekept.domain.run.answers import NO_ANSWER, Answer, Failure, StatusUpdate
from timekept.domain.run.events import DeadlineMoved, Feed, ReportedJob, RunAcknowledged, RunStarted
from timekept.domain.run.run import Run
from timekept.domain.unit_of_work import UnitOfWork

RETRY_FOR = timedelta(minutes=15)
MAX_BACKOFF_SECONDS = 30
MAX_ERRORS = 3


@dataclass(slots=True)
class Attempts:
    """The calls made to start one run, the present one included."""

    count: int
    errors: int  # Failures of the kind that is retried only a few times.
    first_at: datetime
    last_at: datetime
    job_may_exist: bool  # Through an earlier call.
    via: Feed


def may_call(uow: UnitOfWork, run: Run, attempts: Attempts) -> bool:
    """The last check before a call. Settles a run that must not be sent."""
    if run.status != "declared":
        _stop_awaiting_reply(uow, run, attempts)
        return False
    if reason := _why_barred(uow, run):
        if attempts.job_may_exist:
            _assume_started(uow, run, attempts, "no_answer")
        else:
            run.finish(uow, "cancelled", reason, close_report=True)
            run.give_back(uow)
        return False
    if uow.now >= run.deadline_at:
        # No retry is planned past the deadline, so the service itself was late, and the job gets its full time.
        deadline_at = uow.now + timedelta(seconds=run.timeout_seconds)
        uow.record(run, DeadlineMoved, deadline_at=deadline_at, reason="started_late")
    run.correct_deadline(uow)
    return True


def trusted(answer: Answer, *, key_revoked: bool) -> Answer:
    """What a handler said counts for nothing if its agent's key was revoked during the call."""
    never_arrived = isinstance(answer, Failure) and answer.reached_handler == "no"
    return NO_ANSWER if key_revoked and not never_arrived else answer


def answered(uow: UnitOfWork, run: Run, attempts: Attempts, answer: Answer) -> datetime | None:
    """Record what a call brought. Returns when to call again, if at all."""
    if isinstance(answer, StatusUpdate):
        accepted(uow, run, attempts, answer)
        return None
    # After an unclear call, "declined" may only mean that the agent already has the job.
    declined = answer.reason == "declined" and not attempts.job_may_exist
    attempts.job_may_exist |= answer.reached_handler != "no"
    attempts.errors += answer.retry == "a_few_times"
    if run.status != "declared":
        _stop_awaiting_reply(uow, run, attempts)
        # Another node may have taken over from an earlier call, so only the last can tell that none arrived.
        if run.attempts_at_cancel == attempts.count and not attempts.job_may_exist:
            run.give_back(uow)
        return None
    if retry_at := _retry_at(uow.now, run, attempts, answer):
        return retry_at
    if attempts.job_may_exist and not declined:
        _assume_started(uow, run, attempts, answer.reason)
        return None
    run.finish(uow, "failed_to_start", answer.reason, close_report=True, message=answer.message)
    if not attempts.job_may_exist:
        run.give_back(uow)
    return None


def accepted(uow: UnitOfWork, run: Run, attempts: Attempts, update: StatusUpdate) -> None:
    reported = ReportedJob(job_id=update.job_id) if update.job_id and update.job_id != run.job_id else None
    if run.status == "declared":
        uow.record(
            run,
            RunStarted,
            basis="reply",
            started_at=attempts.last_at,
            seen_running=update.says_running,
            via=attempts.via,
            attempts=attempts.count,
            private=reported,
        )
    elif run.via is None or reported:
        uow.record(run, RunAcknowledged, via=attempts.via, private=reported)
        if run.reason == "cancelled_by_manager" and not update.ending(stopped_is_final=False):
            run.request_stop(uow)  # The first stop may have come before the job existed.
    run.take_update(uow, update, "start_reply")


def _why_barred(uow: UnitOfWork, run: Run) -> str | None:
    agent = run.get_agent(uow)
    if agent.is_revoked(uow):
        return "agent_key_revoked"
    allowed = agent.capabilities.can_start
    if run.schedule_id:
        # Allowing scheduling again between two attempts does not undo a withdrawal. Withdrawals are compared by
        # their count and not by their time, because the clocks of two nodes may disagree.
        allowed = agent.capabilities.scheduled_start and agent.withdrawals == run.agent_withdrawals
    return None if allowed else "capability_withdrawn"


def _stop_awaiting_reply(uow: UnitOfWork, run: Run, attempts: Attempts) -> None:
    """The start call is over without a reply, but an update has shown that the job exists, so it may be synced."""
    if run.is_starting:
        uow.record(run, RunAcknowledged, via=attempts.via)


def _retry_at(now: datetime, run: Run, attempts: Attempts, failure: Failure) -> datetime | None:
    if failure.retry == "no" or attempts.errors >= MAX_ERRORS or now >= attempts.first_at + RETRY_FOR:
        return None
    backoff = min(2 ** min(attempts.count - 1, 10), MAX_BACKOFF_SECONDS)
    jitter = 1 + int(run.id[-2:], 16) / 1024  # Taken from the id, since the domain has no random numbers.
    retry_at = now + timedelta(seconds=backoff * jitter)
    return retry_at if retry_at < run.deadline_at else None


def _assume_started(uow: UnitOfWork, run: Run, attempts: Attempts, problem: str) -> None:
    facts = {"started_at": attempts.first_at, "via": attempts.via, "attempts": attempts.count}
    uow.record(run, RunStarted, basis="assumed", problem=problem, **facts)
