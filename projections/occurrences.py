"""The decision about each occurrence. A missed span is one row."""

from datetime import datetime
from typing import Any, get_args

from timekept.domain.schedule import events
from timekept.domain.streams import split_stream
from timekept.projections.paging import Page, if_first_has, matching
from timekept.projections.tables import Rows, Sql, Table, seconds
from timekept.projections.view import View

CURSOR = r"^[0-9]{1,12}\.[0-9]{6}_[0-9]{1,18}$"
_OUTCOME_OF_REASON = {
    **dict.fromkeys(("due", "previous_run_unconfirmed"), "fired"),
    **dict.fromkeys(get_args(events.SkipReason), "skipped"),
    **dict.fromkeys(get_args(events.PauseReason), "paused"),
    "clock_away": "missed",
}

VIEW = View(
    Table(
        "occurrences",
        {
            "position": "int",
            "workspace": "text",
            "schedule_id": "text",
            "due_at": "time",
            "until": "time",
            "decided_at": "time",
            "outcome": "text",
            "reason": "text",
            "run_id": "text",
            "holiday": "text",
        },
        indexes=(
            "(workspace, due_at, position)",
            "(schedule_id, due_at, position)",
            "(workspace, outcome, due_at, position) WHERE outcome <> 'fired'",
            "(schedule_id, outcome, due_at, position) WHERE outcome <> 'fired'",
            "(workspace, reason, due_at, position) WHERE reason <> 'due'",
            "(schedule_id, reason, due_at, position) WHERE reason <> 'due'",
        ),
    ),
    revision=2,
)


def _put(
    rows: Rows, event: events.OccurrenceDecided | events.SchedulePaused, position: int, **values: Any
) -> None:
    workspace, _, id = split_stream(event.originator_id)
    due_at, decided_at = seconds(event.due_at), event.at.timestamp()
    rows.put(position, workspace=workspace, schedule_id=id, due_at=due_at, decided_at=decided_at, **values)


@VIEW.on(events.ScheduleFired)
def _fired(rows: Rows, event: events.ScheduleFired, position: int) -> None:
    reason = "previous_run_unconfirmed" if event.unconfirmed_run_id else "due"
    _put(rows, event, position, outcome="fired", reason=reason, run_id=event.run_id)


@VIEW.on(events.ScheduleSkipped)
def _skipped(rows: Rows, event: events.ScheduleSkipped, position: int) -> None:
    run_id = event.blocking_run_id
    _put(rows, event, position, outcome="skipped", reason=event.reason, run_id=run_id, holiday=event.holiday)


@VIEW.on(events.ScheduleMissed)
def _missed(rows: Rows, event: events.ScheduleMissed, position: int) -> None:
    _put(rows, event, position, outcome="missed", reason="clock_away", until=event.until.timestamp())


@VIEW.on(events.SchedulePaused)
def _paused(rows: Rows, event: events.SchedulePaused, position: int) -> None:
    if event.due_at:
        _put(rows, event, position, outcome="paused", reason=event.reason)


def page(
    sql: Sql,
    workspace: str,
    *,
    schedule: str | None = None,
    outcome: str | None = None,
    reason: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int,
    cursor: str | None = None,
) -> Page:
    """Latest due time first. Both bounds are inclusive, and a missed span counts if any of it is inside."""
    if reason:
        implied = _OUTCOME_OF_REASON.get(reason)
        if implied is None or outcome not in (None, implied):
            return Page([], None)
        outcome = implied
    scope: dict[str, Any] = {"schedule_id = ?": schedule} if schedule else {"workspace = ?": workspace}
    scope["due_at <= ?"] = seconds(until)
    kind = _being("reason", reason, "due") if reason else _being("outcome", outcome, "fired")
    rows = _select(sql, {**scope, **kind, "due_at >= ?": seconds(since)}, limit + 1, cursor)
    if since and len(rows) <= limit and outcome in (None, "missed"):
        across = {"due_at < ?": seconds(since), "until >= ?": seconds(since)}
        rows += _select(
            sql, scope | across | _being("outcome", "missed", "fired"), limit + 1 - len(rows), cursor
        )
    return if_first_has(
        Page(rows[:limit], _cursor(rows[limit - 1]) if len(rows) > limit else None), workspace=workspace
    )


def _being(column: str, value: str | None, usual: str) -> dict[str, Any]:
    """A partial index serves only a query that repeats its condition."""
    return {f"{column} = ?" + ("" if value == usual else f" AND {column} <> '{usual}'"): value}


def _cursor(row: dict[str, Any]) -> str:
    return f"{row['due_at'].timestamp():.6f}_{row['position']}"


def _select(sql: Sql, filters: dict[str, Any], limit: int, cursor: str | None) -> list[dict[str, Any]]:
    where, params = matching(filters)
    if cursor:
        due_at, position = cursor.split("_")
        where += " AND (due_at, position) < (?, ?)"
        params += [float(due_at), int(position)]
    return VIEW.table.select(sql, f"{where} ORDER BY due_at DESC, position DESC LIMIT ?", [*params, limit])
