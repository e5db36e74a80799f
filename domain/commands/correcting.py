"""Bringing a schedule back from a clock that ran ahead."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from timekept.domain.changes import Changes
from timekept.domain.commands import workspaces
from timekept.domain.commands.occurrences import UNUSABLE_CALENDAR
from timekept.domain.run import Run
from timekept.domain.schedule import (
    CLOCK_SKEW,
    CorrectionUndone,
    Schedule,
    ScheduleCorrected,
    SchedulePaused,
    next_unfired,
)
from timekept.domain.workspace import SlotTaken


class Jump(NamedTuple):
    """A step forward that a running node saw its clock make. An outage is not one."""

    before: datetime
    after: datetime


def correct(changes: Changes, schedule: Schedule, max_firings: int | None = None) -> bool:
    """Reopen the times that a wrong clock decided, except those that it fired.

    Returns False if that is needed but was not done: the schedule has fired for more than `max_firings` times that
    are still to come, or it was completed and its workspace has no slot for it.
    """
    if not schedule.is_ahead_of(changes.now) or schedule.status == "cancelled" or schedule.runs_left == 0:
        return True
    ahead = list(islice(_fired_ahead(changes, schedule), max_firings and max_firings + 1))
    if max_firings and len(ahead) > max_firings:
        return False
    # Past ones are kept too, since the clock may step back again.
    fired = tuple(sorted({*schedule.already_fired, *ahead}))
    next_due_at = None if schedule.status == "paused" else _next_time(changes.now, schedule, fired)
    if was_completed := schedule.status == "completed":
        if next_due_at is None:
            return True
        workspace = workspaces.get(changes, schedule.workspace)
        if not workspace.slots_left:
            return False
        changes.record(workspace, SlotTaken, schedule_id=schedule.id)
    decided_until = schedule.decided_until or changes.now
    changes.record(
        schedule,
        ScheduleCorrected,
        was_decided_until=decided_until if decided_until > changes.now else schedule.planned_at,
        already_fired=fired,
        next_due_at=next_due_at,
        agent=schedule.terms.agent,
    )
    if was_completed:  # People were told that it had ended for good, and may have acted on that.
        changes.record(
            schedule, SchedulePaused, agent=schedule.terms.agent, reason="completed_by_wrong_clock"
        )
    return True


def undo_if_jumped_over(changes: Changes, schedule: Schedule, jump: Jump) -> None:
    """Otherwise a clock that was behind for a moment would make up a run for a time that had passed or was skipped."""
    reached = min(changes.now, jump.after + CLOCK_SKEW)
    until = max((each for each in schedule.reopened_until if jump.before < each <= reached), default=None)
    if until and (due_at := schedule.next_due_at) and due_at <= until:
        changes.record(
            schedule,
            CorrectionUndone,
            due_at=due_at,
            decided_until=until,
            next_due_at=schedule.next_after(until),
        )


def _fired_ahead(changes: Changes, schedule: Schedule) -> Iterator[datetime]:
    """The due times of its latest runs, and its predecessors', as far back as they are still to come."""
    run_id = schedule.last_run_id
    while run_id:
        run = changes.get(Run, schedule.workspace, run_id)
        if run.due_at is None or run.due_at <= changes.now:
            return
        yield run.due_at
        run_id = run.previous_run_id


def _next_time(now: datetime, schedule: Schedule, fired: tuple[datetime, ...]) -> datetime | None:
    try:
        return next_unfired(schedule.timetable, now, fired)
    except UNUSABLE_CALENDAR:
        return schedule.next_due_at
