"""Following a job to its end."""

from datetime import datetime, timedelta

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import ending, reports
from timekept.domain.news import Examination, News, news_in
from timekept.domain.run import (
    DeadlineMoved,
    EndChecked,
    NewsSource,
    Run,
    RunOverdue,
    RunSeenRunning,
    RunStarted,
    StopSent,
)
from timekept.domain.schedule import CLOCK_SKEW

FIRST_POLL, LONGEST_POLL = timedelta(seconds=2), timedelta(seconds=30)
LONGEST_WAIT = timedelta(minutes=5)
FOLLOW_AFTER_END = timedelta(days=1)


def hear(changes: Changes, run: Run, news: News, source: NewsSource) -> None:
    """Take news that may be repeated, late or early. The first ending stands."""
    if run.status == "declared":
        changes.record(run, RunStarted, basis="news", started_at=changes.now, seen_running=news.says_running)
    if news.verdicts:
        supplier = str(changes.actor) if source == "results" else f"agent:{run.agent}"
        reports.take_verdicts(changes, run, news.verdicts, supplier)
    being_stopped = source == "agent_event" and _being_stopped(changes, run)
    status = news.ending(stopped_is_final=_stopped_is_final(run) or being_stopped)
    if not run.is_open:
        if status and not run.end_confirmed:
            changes.record(run, EndChecked, confirmed=True)
    elif status == "cancelled" and (run.overdue or being_stopped):
        ending.finish(changes, run, "timed_out", "timeout", last_word=source == "sync")
    elif status:
        ending.finish(changes, run, status, source, last_word=source == "sync", message=news.message)
    elif news.says_running and not run.seen_running:
        changes.record(run, RunSeenRunning)


def take_results(changes: Changes, run: Run, news: News) -> Run:
    reports.check_slice(changes, run, news.verdicts)
    if news.status or news.verdicts:
        hear(changes, run, news, "results")
    return run


def examined(changes: Changes, run: Run, found: Examination) -> None:
    """Record a round of questions, and settle a timeout, a stop or a report that was waiting for it."""
    report_was_owed = run.report_owed
    if run.is_open and (synced := news_in(found.synced)):
        hear(changes, run, synced, "sync")
    for news in found.heard:
        reports.take_verdicts(changes, run, news.verdicts, f"agent:{run.agent}")
    # A stop that left before the latest request may have come before the job existed.
    is_latest = found.stop_number in (None, run.stops_requested)
    if found.stopped is not None and is_latest and (run.is_open or run.stop_owed):
        answered = news_in(found.stopped) is not None
        changes.record(run, StopSent, answered=answered, job_goes_on=_outlives_its_run(changes, run, found))
    if is_latest and not (run.is_open or run.end_confirmed):
        _check_end(changes, run, found)
    if found.past_deadline and run.is_open:
        _time_out(changes, run, found)
        if found.stop_owed and not run.stop_sent:
            ending.request_stop(changes, run)
    correct_deadline(changes, run)
    had_last_sync = found.synced is not None and not found.before_the_end
    if report_was_owed and (had_last_sync or not ending.agent_of(changes, run).capabilities.sync_action):
        reports.close(changes, run)


def worth_asking(changes: Changes, run: Run) -> bool:
    """Whether the agent could tell us that an open run is over. Settles a timeout that needs no call."""
    past_deadline = changes.now >= run.deadline_at
    if run.status == "declared" or run.awaits_reply:
        return past_deadline  # Its start call is about to give up, which is worth a short wait.
    capabilities = ending.agent_of(changes, run).capabilities
    if past_deadline and not (capabilities.sync_action or capabilities.can_stop):
        _time_out(changes, run, Examination(past_deadline=True))
        return False
    return past_deadline or capabilities.sync_action is not None


def next_look_at(now: datetime, run: Run, agent: Agent) -> datetime:
    """Young jobs are asked about often and old ones seldom."""
    if run.finished_at:
        is_owed = run.stop_owed or run.report_owed
        return now if is_owed else now + min(max((now - run.finished_at) / 4, FIRST_POLL), LONGEST_WAIT)
    wait = LONGEST_WAIT
    if agent.capabilities.sync_action:
        wait = min(max((now - run.declared_at) / 4, FIRST_POLL), LONGEST_POLL)
    return now + wait if run.overdue else min(now + wait, run.deadline_at)


def correct_deadline(changes: Changes, run: Run) -> None:
    """A run declared while the clock ran ahead would otherwise block its schedule until then."""
    latest = changes.now + timedelta(seconds=run.timeout_seconds)
    if run.is_open and run.deadline_at > latest + CLOCK_SKEW:
        changes.record(run, DeadlineMoved, deadline_at=latest, reason="clock_stepped_back")


def _being_stopped(changes: Changes, run: Run) -> bool:
    """An agent's event about our stop can come before its reply to that stop."""
    if not run.is_open:
        return run.stop_owed
    return changes.now >= run.deadline_at and ending.agent_of(changes, run).capabilities.can_stop


def _stopped_is_final(run: Run) -> bool:
    return run.seen_running or run.overdue or run.stop_sent


def _outlives_its_run(changes: Changes, run: Run, found: Examination) -> bool:
    if run.end_confirmed or (run.is_open and ending.agent_of(changes, run).capabilities.sync_action):
        return False  # An open run that can be asked about becomes overdue instead.
    said = [news for news in found.heard if news.status]
    return bool(said) and all(news.says_running for news in said)


def _check_end(changes: Changes, run: Run, found: Examination) -> None:
    """Take the answers about a run that ended without the agent's word."""
    # Until the start call is over the job may be yet to come, and agents call an unknown job ended.
    job_exists = run.via is not None or run.job_goes_on
    if job_exists and any(news.ending(stopped_is_final=_stopped_is_final(run)) for news in found.heard):
        changes.record(run, EndChecked, confirmed=True)
    elif run.job_goes_on and run.finished_at:
        limit = timedelta(seconds=run.timeout_seconds)
        if any(news.says_running for news in found.heard):
            limit = max(limit, FOLLOW_AFTER_END)
        if abs(changes.now - run.finished_at) >= limit:  # The clock may have stepped back.
            changes.record(run, EndChecked, confirmed=False)


def _time_out(changes: Changes, run: Run, found: Examination) -> None:
    latest = next((news for news in reversed(found.heard) if news.status), News())
    status = latest.ending(stopped_is_final=found.stopped is not None)
    can_sync = ending.agent_of(changes, run).capabilities.sync_action is not None
    if status in ("completed", "failed"):
        ending.finish(changes, run, status, "stop_reply", last_word=True, message=latest.message)
    elif not can_sync:
        ending.finish(changes, run, "unconfirmed", "no_way_to_know", confirmed=status is not None)
    elif status or not latest.says_running:
        ending.finish(changes, run, "timed_out", "timeout", confirmed=status is not None, last_word=True)
    elif not run.overdue:
        changes.record(run, RunOverdue, agent=run.agent, schedule_id=run.schedule_id)
