"""Bookkeeping of due times that the clock and people's commands share."""

from datetime import UTC, datetime

from timekept.domain.changes import Changes
from timekept.domain.commands import workspaces
from timekept.domain.cron_fields import BadExpression
from timekept.domain.exclusions import UnknownCountry
from timekept.domain.schedule import Schedule, ScheduleCompleted, ScheduleMissed, ScheduleSkipped, SkipReason
from timekept.domain.timetable import TICK
from timekept.domain.workspace import SlotFreed
from timekept.domain.zones import UnknownZone

# What a calendar raises when its zone, expression or country is no longer known.
UNUSABLE_CALENDAR = (UnknownZone, BadExpression, UnknownCountry)


def latest_due(changes: Changes, schedule: Schedule) -> datetime | None:
    """The one occurrence that is due and undecided, after recording any earlier ones as missed."""
    first, now = schedule.next_due_at, changes.now
    if first is None or first > now:
        return None
    # Times read from the log have a tzinfo of pydantic's, with which every comparison is slow.
    first, timetable = first.astimezone(UTC), schedule.timetable
    latest = timetable.last_due(first, now)
    while latest > first and latest in schedule.already_fired:
        latest = timetable.last_due(first, latest - TICK)
    if latest > first:
        until = timetable.last_due(first, latest - TICK)
        changes.record(schedule, ScheduleMissed, due_at=first, until=until, next_due_at=latest)
    return latest


def undecided(changes: Changes, schedule: Schedule) -> datetime | None:
    """As `latest_due`, for commands that must work even when the calendar does not."""
    try:
        return latest_due(changes, schedule)
    except UNUSABLE_CALENDAR:
        return schedule.next_due_at


def skip_undecided(changes: Changes, schedule: Schedule, reason: SkipReason) -> None:
    """Give an occurrence that the clock has not reached its decision, before a command hides it."""
    if due_at := undecided(changes, schedule):
        changes.record(schedule, ScheduleSkipped, due_at=due_at, reason=reason)


def complete_if_done(changes: Changes, schedule: Schedule) -> None:
    out_of_runs = schedule.runs_left == 0
    if schedule.status == "active" and (out_of_runs or schedule.next_due_at is None):
        changes.record(
            schedule, ScheduleCompleted, reason="max_runs_reached" if out_of_runs else "no_time_left"
        )
        changes.record(workspaces.get(changes, schedule.workspace), SlotFreed, schedule_id=schedule.id)
