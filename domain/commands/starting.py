"""Whether to call `job.start`, and what its answer means."""

from datetime import datetime, timedelta

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import ending, following, revocation
from timekept.domain.news import Answer, Attempts, Failure, News
from timekept.domain.run import DeadlineMoved, ReportedJob, Run, RunAcknowledged, RunStarted

RETRY_FOR = timedelta(minutes=15)
LONGEST_BACKOFF_SECONDS = 30
MOST_ERRORS = 3


def may_call(changes: Changes, run: Run, attempts: Attempts) -> bool:
    """The last check before a call. Settles a run that must not be sent."""
    if run.status != "declared":
        _stop_awaiting_reply(changes, run, attempts)
        return False
    if reason := _why_barred(changes, run):
        if attempts.job_may_exist:
            _assume_started(changes, run, attempts, "no_answer")
        else:
            ending.finish(changes, run, "cancelled", reason, last_word=True)
            ending.give_back(changes, run)
        return False
    if changes.now >= run.deadline_at:
        # No retry is planned past the deadline, so the delay is ours, and the job gets its time.
        deadline_at = changes.now + timedelta(seconds=run.timeout_seconds)
        changes.record(run, DeadlineMoved, deadline_at=deadline_at, reason="started_late")
    following.correct_deadline(changes, run)
    return True


def answered(changes: Changes, run: Run, attempts: Attempts, answer: Answer) -> datetime | None:
    """Record what a call brought. Returns when to call again, if at all."""
    if isinstance(answer, News):
        accepted(changes, run, attempts, answer)
        return None
    # After an unclear call, "declined" may only mean that the agent already has the job.
    declined = answer.reason == "declined" and not attempts.job_may_exist
    attempts.job_may_exist |= answer.reached_handler != "no"
    attempts.errors += answer.retry == "a_few_times"
    if run.status != "declared":
        _stop_awaiting_reply(changes, run, attempts)
        # Only the last call knows of all the others: another node may have taken over from an earlier one.
        if run.attempts_at_cancel == attempts.count and not attempts.job_may_exist:
            ending.give_back(changes, run)
        return None
    if retry_at := _retry_at(changes.now, run, attempts, answer):
        return retry_at
    if attempts.job_may_exist and not declined:
        _assume_started(changes, run, attempts, answer.reason)
        return None
    ending.finish(changes, run, "failed_to_start", answer.reason, last_word=True, message=answer.message)
    if not attempts.job_may_exist:
        ending.give_back(changes, run)
    return None


def accepted(changes: Changes, run: Run, attempts: Attempts, news: News) -> None:
    reported = ReportedJob(job_id=news.job_id) if news.job_id and news.job_id != run.job_id else None
    if run.status == "declared":
        changes.record(
            run,
            RunStarted,
            basis="reply",
            started_at=attempts.last_at,
            seen_running=news.says_running,
            via=attempts.via,
            attempts=attempts.count,
            private=reported,
        )
    elif run.via is None or reported:
        changes.record(run, RunAcknowledged, via=attempts.via, private=reported)
        if run.reason == "cancelled_by_manager" and not news.ending(stopped_is_final=False):
            ending.request_stop(changes, run)  # The first stop may have come before the job existed.
    following.hear(changes, run, news, "start_reply")


def _why_barred(changes: Changes, run: Run) -> str | None:
    agent = ending.agent_of(changes, run)
    if revocation.affects(changes, agent):
        return "agent_key_revoked"
    return None if _still_allowed(run, agent) else "capability_withdrawn"


def _still_allowed(run: Run, agent: Agent) -> bool:
    if run.schedule_id is None:
        return agent.capabilities.can_start
    # Allowing it again between two attempts does not undo a withdrawal. A count tells, as clocks cannot.
    return agent.capabilities.scheduled_start and agent.withdrawals == run.agent_withdrawals


def _stop_awaiting_reply(changes: Changes, run: Run, attempts: Attempts) -> None:
    """No reply will come for a job that other news has shown to exist, so it may be asked about."""
    if run.awaits_reply and run.is_open:
        changes.record(run, RunAcknowledged, via=attempts.via)


def _retry_at(now: datetime, run: Run, attempts: Attempts, failure: Failure) -> datetime | None:
    if failure.retry == "no" or attempts.errors >= MOST_ERRORS or now >= attempts.first_at + RETRY_FOR:
        return None
    backoff = min(2 ** min(attempts.count - 1, 10), LONGEST_BACKOFF_SECONDS)
    jitter = 1 + int(run.id[-2:], 16) / 1024  # Keeps a burst's retries apart, without a source of chance.
    retry_at = now + timedelta(seconds=backoff * jitter)
    return retry_at if retry_at < run.deadline_at else None


def _assume_started(changes: Changes, run: Run, attempts: Attempts, problem: str) -> None:
    changes.record(
        run,
        RunStarted,
        basis="assumed",
        problem=problem,
        started_at=attempts.first_at,
        via=attempts.via,
        attempts=attempts.count,
    )
