"""The decision about each occurrence. A missed span is one row."""

from datetime import datetime
from typing import Any

from timekept.domain import schedule as events
from timekept.projections.paging import Page, matching
from timekept.projections.tables import Rows, Sql, Table, seconds
from timekept.projections.view import View

CURSOR = r"^[0-9]{1,12}\.[0-9]{6}_[0-9]{1,18}$"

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
        ),
    )
)


def _put(
    rows: Rows, event: events.OccurrenceDecided | events.SchedulePaused, position: int, **values: Any
) -> None:
    workspace, _, id = event.originator_id.split("/")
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
    # A partial index serves only a query that repeats its condition.
    not_fired = " AND outcome <> 'fired'"
    filters = {
        "workspace = ?": workspace,
        "schedule_id = ?": schedule,
        "outcome = ?" + ("" if outcome == "fired" else not_fired): outcome,
        "reason = ?" + ("" if reason in ("due", "previous_run_unconfirmed") else not_fired): reason,
        "due_at <= ?": seconds(until),
    }
    rows = _select(sql, {**filters, "due_at >= ?": seconds(since)}, limit + 1, cursor)
    if since and len(rows) <= limit:
        spans = {
            f"outcome = 'missed'{not_fired} AND due_at < ?": seconds(since),
            "until >= ?": seconds(since),
        }
        rows += _select(sql, filters | spans, limit + 1 - len(rows), cursor)
    if len(rows) <= limit:
        return Page(rows, None)
    last = rows[limit - 1]
    return Page(rows[:limit], f"{last['due_at'].timestamp():.6f}_{last['position']}")


def _select(sql: Sql, filters: dict[str, Any], limit: int, cursor: str | None) -> list[dict[str, Any]]:
    where, params = matching(filters)
    if cursor:
        due_at, position = cursor.split("_")
        where += " AND (due_at, position) < (?, ?)"
        params += [float(due_at), int(position)]
    return VIEW.table.select(sql, f"{where} ORDER BY due_at DESC, position DESC LIMIT ?", [*params, limit])
