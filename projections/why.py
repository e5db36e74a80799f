"""What the views know of one time of a schedule. A few lookups by index, however long its history."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.timetable import TICK, UNUSABLE_CALENDAR
from timekept.domain.values import LATEST
from timekept.projections import occurrences, pauses
from timekept.projections.tables import Sql

Decision = dict[str, Any]  # A row of the occurrences view.


@dataclass(frozen=True)
class TimeRecord:
    """What the views know of a due time, as positions in the log."""

    began_at: datetime  # The schedule's creation, or its correction if a clock that ran ahead created it.
    due_at: datetime | None
    decision: int = 0
    correction: int = 0  # One that reopened this time, or kept it fired.
    pause: int = 0
    resume: int = 0


def look_up(sql: Sql, schedule: Schedule, at: datetime) -> TimeRecord:
    began_at = min(schedule.created_at, pauses.earliest(sql, schedule.stream, "corrected") or LATEST)
    due_at = _meant(sql, schedule, began_at, at)
    if due_at is None:
        return TimeRecord(began_at, None)
    stream, row = schedule.stream, _decision_about(sql, schedule, due_at)
    decision, correction = 0, pauses.standing_correction(sql, stream, due_at)
    if not correction:
        began_at = schedule.created_at
    if row and (row["position"] > correction or row["outcome"] == "fired"):
        decision = row["position"]
    pause = pauses.last_before(sql, stream, "paused", due_at)
    resume = pauses.first_from(sql, stream, "resumed", due_at)
    # A resume by a clock that ran ahead bears a later time, but took effect with the correction that followed it.
    was_resumed = pause < resume < correction
    if was_resumed or pause <= pauses.last_before(sql, stream, "resumed", due_at):
        return TimeRecord(began_at, due_at, decision, correction)
    return TimeRecord(began_at, due_at, decision, correction, pause, resume if resume > pause else 0)


def _meant(sql: Sql, schedule: Schedule, began_at: datetime, at: datetime) -> datetime | None:
    precision = TICK if at.microsecond else timedelta(seconds=1 if at.second else 60)
    until = at + precision - TICK
    # The record comes first, since zone data may have changed since it was made.
    recorded = _last_decision(sql, schedule, until)
    if recorded and recorded["due_at"] == at:
        return at
    try:
        previous, following = due_times_around(schedule, began_at, at)
        if following and following <= until:
            return following
        if previous and at <= schedule.timetable.start_of(previous) <= until:
            return previous
    except UNUSABLE_CALENDAR:
        pass
    moved: datetime | None = recorded["due_at"] if recorded else None
    return moved if moved and moved > at else None


def due_times_around(
    schedule: Schedule, began_at: datetime, at: datetime
) -> tuple[datetime | None, datetime | None]:
    """The schedule's last due time before a moment, and its first from then on."""
    timetable = schedule.timetable
    first = timetable.next_after(began_at)
    if first is None or at <= first:
        return None, first
    return timetable.last_due(first, at - TICK), timetable.next_after(at - TICK)


def _decision_about(sql: Sql, schedule: Schedule, due_at: datetime) -> Decision | None:
    """After a clock correction a time can have two. A firing stands, and otherwise the later one does."""
    rows = (_last_decision(sql, schedule, due_at, outcome) for outcome in (None, "missed"))
    covering = [row for row in rows if row and due_at <= (row["until"] or row["due_at"])]
    return max(covering, key=lambda row: (row["outcome"] == "fired", row["position"]), default=None)


def _last_decision(
    sql: Sql, schedule: Schedule, until: datetime, outcome: str | None = None
) -> Decision | None:
    page = occurrences.page(
        sql, schedule.workspace, schedule=schedule.id, outcome=outcome, until=until, limit=1
    )
    return page.rows[0] if page.rows else None
