"""Following a job to its end: when to check on it, which calls to make, and what their answers mean."""

from collections.abc import Generator
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from timekept.domain.agent.agent import Agent
from timekept.domain.grading import reports
from timekept.domain.run.answers import Answer, StatusUpdate, update_in
from timekept.domain.run.events import EndChecked, RunOverdue, StopSent
from timekept.domain.run.run import Run
from timekept.domain.unit_of_work import UnitOfWork

FIRST_POLL, MAX_POLL = timedelta(seconds=2), timedelta(seconds=30)
MAX_WAIT = timedelta(minutes=5)
FOLLOW_AFTER_END = timedelta(days=1)

Call = Literal["sync", "stop"]


class JobCheck(NamedTuple):
    """The answers to one round of calls about a job. A call that was not made has None."""

    synced: Answer | None = None
    stopped: Answer | None = None
    synced_again: Answer | None = None
    past_deadline: bool = False
    before_the_end: bool = False  # The run was open when we asked, so this is not a report's last sync.
    stop_number: int | None = None  # Which of the run's requests for a stop it met. None at a timeout.
    stop_owed: bool = False  # The agent was too busy for the timeout's stop, which is to follow.

    @property
    def updates(self) -> list[StatusUpdate]:
        return list(filter(None, map(update_in, (self.synced, self.stopped, self.synced_again))))


def is_timed_out(run: Run, now: datetime) -> bool:
    return run.is_open and now >= run.deadline_at


def calls_to_check(run: Run, agent: Agent, now: datetime) -> Generator[Call, Answer, JobCheck]:
    """Yields each call to make, and is sent its answer.

    At a timeout the job is synced in case it has ended, then stopped, then synced to see whether that worked.
    """
    can_sync = agent.capabilities.sync_action is not None
    if run.stop_owed:
        stopped = yield "stop"
        synced = (yield "sync") if can_sync and run.report_owed else None
        return JobCheck(synced, stopped, stop_number=run.stops_requested)
    synced = (yield "sync") if can_sync else None
    check = JobCheck(synced, past_deadline=is_timed_out(run, now), before_the_end=run.is_open)
    has_ended = isinstance(synced, StatusUpdate) and synced.ending(stopped_is_final=run.seen_running)
    if not check.past_deadline or has_ended or run.overdue or not agent.capabilities.can_stop:
        return check
    stopped = yield "stop"
    ask_again = isinstance(stopped, StatusUpdate) and (run.suite or not stopped.ending(stopped_is_final=True))
    return check._replace(stopped=stopped, synced_again=(yield "sync") if can_sync and ask_again else None)


def checked(uow: UnitOfWork, run: Run, check: JobCheck) -> None:
    """Record a round of calls, and settle a timeout, a stop or a report that was waiting for it."""
    report_was_owed = run.report_owed
    if run.is_open and (synced := update_in(check.synced)):
        run.take_update(uow, synced, "sync")
    for update in check.updates:
        reports.take_verdicts(uow, run, update.verdicts, f"agent:{run.agent}")
    # A stop that left before the latest request may have come before the job existed.
    is_latest = check.stop_number in (None, run.stops_requested)
    if check.stopped is not None and is_latest and (run.is_open or run.stop_owed):
        answered = update_in(check.stopped) is not None
        uow.record(run, StopSent, answered=answered, job_goes_on=_outlives_its_run(uow, run, check))
    if is_latest and not (run.is_open or run.end_confirmed):
        _check_end(uow, run, check)
    if check.past_deadline and run.is_open:
        _time_out(uow, run, check)
        if check.stop_owed and not run.stop_sent:
            run.request_stop(uow)
    run.correct_deadline(uow)
    had_last_sync = check.synced is not None and not check.before_the_end
    if report_was_owed and (had_last_sync or not run.get_agent(uow).capabilities.sync_action):
        reports.close(uow, run)


def worth_asking(uow: UnitOfWork, run: Run) -> bool:
    """Whether the agent could tell us that an open run is over. Settles a timeout that needs no call."""
    past_deadline = is_timed_out(run, uow.now)
    if run.is_starting:
        return past_deadline  # Its start call is about to give up, which is worth a short wait.
    capabilities = run.get_agent(uow).capabilities
    if past_deadline and not (capabilities.sync_action or capabilities.can_stop):
        _time_out(uow, run, JobCheck(past_deadline=True))
        return False
    return past_deadline or capabilities.sync_action is not None


def settle_revoked(uow: UnitOfWork, run: Run) -> None:
    """Do without the calls that a run awaits, since an agent whose key is revoked is not called.

    Its timeout is then no failure. A stop that is owed waits for a live key, for one more timeout at most.
    """
    checked(uow, run, JobCheck())
    if is_timed_out(run, uow.now):
        run.finish(uow, "unconfirmed", "agent_key_revoked", confirmed=False)
    reports.close(uow, run)
    if run.stop_owed and _ended_at_least(run, uow.now, timedelta()):
        uow.record(run, EndChecked, confirmed=False)


def next_check_at(now: datetime, run: Run, agent: Agent, *, key_revoked: bool = False) -> datetime:
    """Young jobs are asked about often and old ones seldom."""
    if run.finished_at:
        if run.stop_owed or run.report_owed:
            return now + FIRST_POLL if key_revoked else now
        return now + min(max((now - run.finished_at) / 4, FIRST_POLL), MAX_WAIT)
    wait = MAX_WAIT
    if agent.capabilities.sync_action:
        wait = min(max((now - run.declared_at) / 4, FIRST_POLL), MAX_POLL)
    return now + wait if run.overdue else min(now + wait, run.deadline_at)


def _ended_at_least(run: Run, now: datetime, ago: timedelta) -> bool:
    """Whether the end is that long ago, and a timeout or more. The clock may have stepped back since."""
    limit = max(ago, timedelta(seconds=run.timeout_seconds))
    return run.finished_at is not None and abs(now - run.finished_at) >= limit


def _outlives_its_run(uow: UnitOfWork, run: Run, check: JobCheck) -> bool:
    if run.end_confirmed or (run.is_open and run.get_agent(uow).capabilities.sync_action):
        return False  # An open run that can be asked about becomes overdue instead.
    said = [update for update in check.updates if update.status]
    return bool(said) and all(update.says_running for update in said)


def _check_end(uow: UnitOfWork, run: Run, check: JobCheck) -> None:
    """Take the answers about a run whose end the agent has not confirmed."""
    # Until the start call is over the job may be yet to come, and agents call an unknown job ended.
    job_exists = run.via is not None or run.job_goes_on
    if job_exists and any(each.ending(stopped_is_final=run.stopped_is_final) for each in check.updates):
        uow.record(run, EndChecked, confirmed=True)
    elif run.job_goes_on:
        is_running = any(update.says_running for update in check.updates)
        if _ended_at_least(run, uow.now, FOLLOW_AFTER_END if is_running else timedelta()):
            uow.record(run, EndChecked, confirmed=False)


def _time_out(uow: UnitOfWork, run: Run, check: JobCheck) -> None:
    latest = next((update for update in reversed(check.updates) if update.status), StatusUpdate())
    status = latest.ending(stopped_is_final=check.stopped is not None)
    if status in ("completed", "failed"):
        run.finish(uow, status, "stop_reply", close_report=True, message=latest.message)
    elif run.get_agent(uow).capabilities.sync_action is None:
        run.finish(uow, "unconfirmed", "no_way_to_know", confirmed=status is not None)
    elif status or not latest.says_running:
        run.finish(uow, "timed_out", "timeout", confirmed=status is not None, close_report=True)
    elif not run.overdue:
        uow.record(run, RunOverdue, agent=run.agent, schedule_id=run.schedule_id)
