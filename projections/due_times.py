"""The clock's index of active and paused schedules. It is committed together with the events.

`wakes_at` is a hint, which the clock may put off. The aggregate decides.
"""

from datetime import datetime

from timekept.domain.aggregate import AnyEvent
from timekept.domain.schedule import events
from timekept.projections.paging import matching
from timekept.projections.tables import Rows, Sql, Table, column, one, seconds
from timekept.projections.view import View

VIEW = View(
    Table(
        "due_times",
        {
            "stream": "text",
            "workspace": "text",
            "agent": "text",
            "wakes_at": "time",
            "planned_at": "time",
            "unreadable": "flag",
        },
        indexes=(
            "(wakes_at, stream) WHERE wakes_at IS NOT NULL",
            "(workspace, agent)",
            "(stream) WHERE unreadable = 1",
        ),
    ),
    revision=2,
)


@VIEW.on(events.ScheduleCreated)
def _created(rows: Rows, event: events.ScheduleCreated, _: int) -> None:
    _put(rows, event, event.terms.agent, event.next_due_at)


def _put(rows: Rows, event: AnyEvent, agent: str | None, due_at: datetime) -> None:
    times = {"wakes_at": due_at.timestamp(), "planned_at": event.at.timestamp()}
    rows.put(event.originator_id, workspace=event.workspace, agent=agent, **times)


@VIEW.on(
    events.ScheduleFired,
    events.ScheduleSkipped,
    events.ScheduleMissed,
    events.ScheduleResumed,
    events.CorrectionUndone,
)
def _moved_on(
    rows: Rows, event: events.OccurrenceDecided | events.ScheduleResumed | events.CorrectionUndone, _: int
) -> None:
    rows.update(event.originator_id, wakes_at=seconds(event.next_due_at), planned_at=event.at.timestamp())


@VIEW.on(events.SchedulePaused)
def _paused(rows: Rows, event: events.SchedulePaused, _: int) -> None:
    rows.update(event.originator_id, wakes_at=None)
    if event.due_at:
        rows.update(event.originator_id, planned_at=event.at.timestamp())


@VIEW.on(events.ScheduleCorrected)
def _corrected(rows: Rows, event: events.ScheduleCorrected, _: int) -> None:
    rows.update(event.originator_id, planned_at=event.at.timestamp())
    if event.next_due_at:  # It may have been completed, and so have no row.
        _put(rows, event, event.agent, event.next_due_at)


@VIEW.on(events.ScheduleCancelled, events.ScheduleCompleted)
def _ended(rows: Rows, event: events.ScheduleCancelled | events.ScheduleCompleted, _: int) -> None:
    rows.delete(event.originator_id)


def earliest(sql: Sql) -> float | None:
    found: float | None = one(sql, "SELECT min(wakes_at) FROM due_times WHERE wakes_at IS NOT NULL")
    return found


def due(sql: Sql, now: datetime, limit: int) -> list[str]:
    """Streams in due order. A workspace's schedules for one instant come together."""
    query = "SELECT stream FROM due_times WHERE wakes_at <= ? ORDER BY wakes_at, stream LIMIT ?"
    return column(sql, query, (now.timestamp(), limit))


def upcoming(sql: Sql, after: tuple[float, str], until: datetime, limit: int) -> list[tuple[float, str]]:
    """Wake times and streams, in the same order."""
    return sql.all(
        "SELECT wakes_at, stream FROM due_times WHERE (wakes_at, stream) > (?, ?) AND wakes_at <= ? "
        "ORDER BY wakes_at, stream LIMIT ?",
        (*after, until.timestamp(), limit),
    )


def live(sql: Sql, workspace: str, agent: str | None = None) -> list[str]:
    where, params = matching({"workspace = ?": workspace, "agent = ?": agent})
    return sorted(column(sql, f"SELECT stream FROM due_times {where}", params))


def planned_after(sql: Sql, moment: datetime) -> dict[str, float]:
    """The schedules that were last moved on later than a moment, and when, by stream."""
    return dict(
        sql.all("SELECT stream, planned_at FROM due_times WHERE planned_at > ?", (moment.timestamp(),))
    )


def found_unreadable(sql: Sql, limit: int) -> list[str]:
    """Schedules that the clock could not load when they were due. They may have been mended since."""
    return column(sql, "SELECT stream FROM due_times WHERE unreadable = 1 LIMIT ?", (limit,))
