"""Every schedule, for the agent's page and for lists."""

from datetime import datetime

from timekept.domain.schedule import events
from timekept.projections.paging import Page, newest_first
from timekept.projections.tables import Rows, Sql, Table, one, seconds
from timekept.projections.view import View

VIEW = View(
    Table(
        "schedules",
        {
            "stream": "text",
            "position": "int",
            "workspace": "text",
            "id": "text",
            "agent": "text",
            "name": "text",
            "terms": "text",
            "anchor_at": "time",
            "offset_ms": "int",
            "created_at": "time",
            "created_by": "text",
            "status": "text",
            "pause_reason": "text",
            "paused_at": "time",
            "paused_by": "text",
            "completed_at": "time",
            "next_due_at": "time",
            "last_run_id": "text",
            "replaces": "text",
            "replaced_by": "text",
        },
        indexes=(
            "(workspace, position)",
            "(workspace, agent, position)",
            "(workspace, status, position)",
            "(workspace, agent, status, position)",
            "(workspace, name, position) WHERE name IS NOT NULL",
            "(pause_reason, workspace) WHERE pause_reason IS NOT NULL",
            "(completed_at) WHERE completed_at IS NOT NULL",
        ),
    ),
    revision=2,
)
_NOT_PAUSED = dict.fromkeys(("pause_reason", "paused_at", "paused_by"))


@VIEW.on(events.ScheduleCreated)
def _created(rows: Rows, event: events.ScheduleCreated, position: int) -> None:
    spec = event.terms
    values = VIEW.table.values_in({**vars(event), "terms": spec.model_dump_json(exclude_defaults=True)})
    rows.put(
        event.originator_id,
        position=position,
        workspace=event.workspace,
        id=event.aggregate_id,
        agent=spec.agent,
        name=spec.name,
        created_at=event.at.timestamp(),
        created_by=str(event.actor),
        status="active",
        **values,
    )


@VIEW.on(events.ScheduleFired)
def _fired(rows: Rows, event: events.ScheduleFired, _: int) -> None:
    rows.update(event.originator_id, next_due_at=seconds(event.next_due_at), last_run_id=event.run_id)


@VIEW.on(events.ScheduleSkipped, events.ScheduleMissed, events.CorrectionUndone)
def _passed(rows: Rows, event: events.OccurrenceDecided | events.CorrectionUndone, _: int) -> None:
    rows.update(event.originator_id, next_due_at=seconds(event.next_due_at))


@VIEW.on(events.SchedulePaused)
def _paused(rows: Rows, event: events.SchedulePaused, _: int) -> None:
    rows.update(
        event.originator_id,
        status="paused",
        pause_reason=event.reason,
        paused_at=(event.paused_at or event.at).timestamp(),
        paused_by=str(event.paused_by or event.actor),
        next_due_at=None,
    )


@VIEW.on(events.ScheduleResumed)
def _resumed(rows: Rows, event: events.ScheduleResumed, _: int) -> None:
    rows.update(event.originator_id, status="active", next_due_at=seconds(event.next_due_at), **_NOT_PAUSED)


@VIEW.on(events.ScheduleCorrected)
def _corrected(rows: Rows, event: events.ScheduleCorrected, _: int) -> None:
    if event.next_due_at:
        rows.update(
            event.originator_id, status="active", next_due_at=event.next_due_at.timestamp(), completed_at=None
        )


@VIEW.on(events.ScheduleCancelled)
def _cancelled(rows: Rows, event: events.ScheduleCancelled, _: int) -> None:
    rows.update(
        event.originator_id,
        status="cancelled",
        next_due_at=None,
        replaced_by=event.replaced_by,
        **_NOT_PAUSED,
    )


@VIEW.on(events.ScheduleCompleted)
def _completed(rows: Rows, event: events.ScheduleCompleted, _: int) -> None:
    rows.update(event.originator_id, status="completed", next_due_at=None, completed_at=event.at.timestamp())


def page(sql: Sql, workspace: str, *, limit: int, cursor: str | None = None, **equal: str | None) -> Page:
    """`agent`, `status` and `name` have indexes."""
    filters = {f"{name} = ?": value for name, value in {"workspace": workspace, **equal}.items()}
    return newest_first(sql, VIEW.table, filters, limit, cursor)


def newest_named(sql: Sql, workspace: str, name: str) -> str | None:
    query = "SELECT stream FROM schedules WHERE workspace = ? AND name = ? ORDER BY position DESC LIMIT 1"
    stream: str | None = one(sql, query, (workspace, name))
    return stream


def completed_after(sql: Sql, moment: datetime) -> dict[str, float]:
    """When each was completed, by stream."""
    return dict(
        sql.all("SELECT stream, completed_at FROM schedules WHERE completed_at > ?", (moment.timestamp(),))
    )
