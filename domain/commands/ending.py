"""Ending a run, and what follows from it."""

from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import reports, schedules, successors, workspaces
from timekept.domain.errors import Refusal
from timekept.domain.run import FAILURES, AgentMessage, Ending, Run, RunFinished, RunGivenBack, StopRequested
from timekept.domain.schedule import FailuresCounted, Schedule
from timekept.domain.workspace import RunRefunded


def finish(
    changes: Changes,
    run: Run,
    status: Ending,
    reason: str,
    *,
    confirmed: bool = True,
    last_word: bool = False,
    message: str | None = None,
    attempts: int | None = None,
) -> None:
    """End an open run. `last_word` says that no further sync could bring a verdict."""
    changes.record(
        run,
        RunFinished,
        agent=run.agent,
        schedule_id=run.schedule_id,
        status=status,
        reason=reason,
        confirmed=confirmed,
        attempts=attempts,
        private=AgentMessage(ciphertext=message) if message else None,
    )
    _count_failures(changes, run)
    if run.suite and (last_word or not agent_of(changes, run).capabilities.sync_action):
        reports.close(changes, run)


def cancel(changes: Changes, run: Run, *, may_exist: bool, attempts: int = 0) -> Run:
    """End a run for a manager. `may_exist` says whether any of the `attempts` can have reached the handler."""
    if run.status == "cancelled":
        return run
    if not run.is_open:
        raise Refusal("run_finished", f"The run has already ended as {run.status}.")
    never_sent = run.status == "declared" and not may_exist
    finish(
        changes,
        run,
        "cancelled",
        "cancelled_by_manager",
        confirmed=never_sent,
        last_word=never_sent,
        attempts=attempts if run.status == "declared" else None,
    )
    if never_sent:
        give_back(changes, run)
    else:
        request_stop(changes, run)
    return run


def request_stop(changes: Changes, run: Run) -> None:
    if agent_of(changes, run).capabilities.can_stop:
        changes.record(run, StopRequested)


def give_back(changes: Changes, run: Run) -> None:
    if run.charged_to != "unmetered" and not run.given_back:
        changes.record(run, RunGivenBack)
        changes.record(
            workspaces.get(changes, run.workspace), RunRefunded, run_id=run.id, source=run.charged_to
        )


def agent_of(changes: Changes, run: Run) -> Agent:
    return changes.get(Agent, run.workspace, run.agent)


def _count_failures(changes: Changes, run: Run) -> None:
    if run.schedule_id is None or run.status not in (*FAILURES, "completed"):
        return
    # A successor takes over the open run.
    schedule = successors.latest(changes, changes.get(Schedule, run.workspace, run.schedule_id))
    failures = 0 if run.status == "completed" else schedule.failures + 1
    if schedule.is_live and schedule.terms.on_failure == "pause" and failures != schedule.failures:
        changes.record(schedule, FailuresCounted, run_id=run.id, failures=failures)
        if failures >= schedule.terms.max_failures:
            schedules.halt(changes, schedule, "too_many_failures")
