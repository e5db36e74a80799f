"""Each pause, resume and clock correction, so that they can be found without reading a schedule's firings."""

from datetime import datetime

from timekept.domain.schedule.events import (
    CorrectionUndone,
    ScheduleCorrected,
    SchedulePaused,
    ScheduleResumed,
)
from timekept.projections import tables
from timekept.projections.tables import Rows, Sql, Table, one
from timekept.projections.view import View

VIEW = View(
    Table(
        "pauses",
        {"position": "int", "stream": "text", "kind": "text", "since": "time"},
        indexes=("(stream, kind, since, position)",),
    ),
    revision=2,
)


@VIEW.on(SchedulePaused)
def _paused(rows: Rows, event: SchedulePaused, position: int) -> None:
    since = event.due_at or event.at
    rows.put(position, stream=event.originator_id, kind="paused", since=since.timestamp())


@VIEW.on(ScheduleResumed)
def _resumed(rows: Rows, event: ScheduleResumed, position: int) -> None:
    rows.put(position, stream=event.originator_id, kind="resumed", since=event.at.timestamp())


@VIEW.on(ScheduleCorrected)
def _corrected(rows: Rows, event: ScheduleCorrected, position: int) -> None:
    rows.put(position, stream=event.originator_id, kind="corrected", since=event.at.timestamp())


@VIEW.on(CorrectionUndone)
def _undone(rows: Rows, event: CorrectionUndone, position: int) -> None:
    rows.put(position, stream=event.originator_id, kind="undone", since=event.due_at.timestamp())


def standing_correction(sql: Sql, stream: str, due_at: datetime) -> int:
    """The log position of the latest correction that reopened a time and was not undone for it, or 0."""
    query = (
        "SELECT position, kind FROM pauses WHERE stream = ? AND kind IN ('corrected', 'undone') AND since <= ? "
        "ORDER BY position DESC"
    )
    undone = 0
    for position, kind in sql.all(query, (stream, due_at.timestamp())):
        undone += 1 if kind == "undone" else -1
        if undone < 0:
            return int(position)
    return 0


def last_before(sql: Sql, stream: str, kind: str, moment: datetime) -> int:
    """The log position of the latest such event before a moment, or 0."""
    return _position(sql, stream, kind, moment, "since < ? ORDER BY since DESC, position DESC")


def first_from(sql: Sql, stream: str, kind: str, moment: datetime) -> int:
    """The log position of the earliest such event at or after a moment, or 0."""
    return _position(sql, stream, kind, moment, "since >= ? ORDER BY since, position")


def earliest(sql: Sql, stream: str, kind: str) -> datetime | None:
    since = one(sql, "SELECT min(since) FROM pauses WHERE stream = ? AND kind = ?", (stream, kind))
    return None if since is None else tables.moment(since)


def _position(sql: Sql, stream: str, kind: str, moment: datetime, clauses: str) -> int:
    query = f"SELECT position FROM pauses WHERE stream = ? AND kind = ? AND {clauses} LIMIT 1"
    return one(sql, query, (stream, kind, moment.timestamp())) or 0
