"""Decides a batch of due schedules within one commit, so that none can hold up another."""

from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby

import structlog

from timekept.application.errors import DAMAGE
from timekept.application.store.transaction import Transaction
from timekept.application.workers.clock_steps import ClockSteps
from timekept.application.workers.dispatcher import Failed
from timekept.domain.agent.agent import Agent
from timekept.domain.run.run import Run
from timekept.domain.schedule import firing
from timekept.domain.schedule.firing import MAX_OVERLAP_CHECK, OverlapCheck
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.streams import id_of, workspace_of
from timekept.domain.values import CLOCK
from timekept.domain.workspace.workspace import Workspace

_SET_ASIDE_SECONDS = 60
log = structlog.get_logger()


class Decider:
    def __init__(self, steps: ClockSteps) -> None:
        self._steps = steps

    def decide(
        self, tx: Transaction, streams: Sequence[str], checked: Collection[str] = ()
    ) -> tuple[dict[str, OverlapCheck], Failed]:
        """Returns, by stream, the schedules that wait for an overlap check, and those that this node failed at."""
        load_for_firing(tx, streams)
        self._steps.notice()
        checks: dict[str, OverlapCheck] = {}
        failed: Failed = {}

        def decide(group: list[str]) -> None:
            """A workspace's schedules go together, and are counted in one event. If that fails, each goes alone."""
            command = partial(firing.decide_due, streams=group, checked=checked, jump=self._steps.last_jump)
            outcome = tx.result_or_error(tx.execute, CLOCK, command)
            if not isinstance(outcome, Exception):
                checks.update((check.schedule.stream, check) for check in outcome)
            elif len(group) > 1:
                for stream in group:
                    decide([stream])
            elif isinstance(outcome, DAMAGE):
                _set_aside(tx, group[0], outcome)
            else:
                failed[group[0]] = outcome

        for _, group in groupby(streams, workspace_of):
            decide(list(group))
        for stream in streams:
            if stream not in failed:
                _put_off(tx, stream, awaits_check=stream in checks)
        return checks, failed


def load_for_firing(tx: Transaction, streams: Sequence[str]) -> tuple[list[Schedule], list[Agent]]:
    """Load schedules, and all that deciding them reads, in two rounds."""
    schedules = tx.loadable(Schedule, streams)
    agents = dict.fromkeys(Agent.stream_of(each.workspace, each.spec.agent) for each in schedules)
    workspaces = [Workspace.stream_of(id, id) for id in dict.fromkeys(each.workspace for each in schedules)]
    runs = [Run.stream_of(each.workspace, each.last_run_id) for each in schedules if each.last_run_id]
    tx.preload([*agents, *workspaces, *runs])
    return schedules, tx.loadable(Agent, agents)


def agent_stream(check: OverlapCheck) -> str:
    return Agent.stream_of(check.run.workspace, check.run.agent)


def _set_aside(tx: Transaction, stream: str, error: Exception) -> None:
    log.error("schedule set aside", schedule_id=id_of(stream), workspace=workspace_of(stream), exc_info=error)
    if tx.peek(Schedule, stream):
        tx.execute(CLOCK, lambda uow: uow.at(Schedule, stream).set_aside(uow))


def _put_off(tx: Transaction, stream: str, *, awaits_check: bool) -> None:
    """Give a schedule that woke the clock, but has not moved on, a later wake time."""
    schedule, now, rows = tx.peek(Schedule, stream), tx.now, tx.due_times
    if schedule is None:  # Its own events are unreadable, so it cannot even be paused.
        rows.update(stream, wakes_at=now.timestamp() + _SET_ASIDE_SECONDS, unreadable=1)
    elif awaits_check:
        rows.update(stream, wakes_at=(now + MAX_OVERLAP_CHECK).timestamp() + 1)
    elif (due_at := schedule.next_due_at) is None:
        rows.update(stream, wakes_at=None)
    elif due_at <= now:
        rows.update(stream, wakes_at=schedule.timetable.start_of(due_at).timestamp())
    elif stream not in tx.changed:
        rows.update(stream, wakes_at=due_at.timestamp())
