"""Every run, for run lists. Columns are named as the aggregate's fields are."""

from typing import get_args

from timekept.domain.grading.events import RunReported, VerdictsReceived
from timekept.domain.run import events
from timekept.domain.run.run import RunStatus
from timekept.domain.streams import split_stream
from timekept.projections.paging import Page, if_first_has, merged, newest_first
from timekept.projections.tables import Rows, Sql, Table, column
from timekept.projections.view import View

VIEW = View(
    Table(
        "runs",
        {
            "stream": "text",
            "position": "int",
            "workspace": "text",
            "id": "text",
            "agent": "text",
            "status": "text",
            "started_by": "text",
            "started_by_id": "text",
            "schedule_id": "text",
            "due_at": "time",
            "start_at": "time",
            "job_id": "text",
            "mission_id": "text",
            "suite": "text",
            "policy_version": "text",
            "charged_to": "text",
            "model_key": "text",
            "declared_at": "time",
            "deadline_at": "time",
            "started_at": "time",
            "finished_at": "time",
            "via": "text",
            "problem": "text",
            "reason": "text",
            "overdue": "flag",
            "job_goes_on": "flag",
            "given_back": "flag",
            "scenario_count": "int",
            "verdict_count": "int",
            "pass_count": "int",
            "has_report": "flag",
            "regressions": "int",
        },
        indexes=(
            "(workspace, position)",
            "(workspace, agent, position)",
            "(workspace, status, started_by, position)",
            "(workspace, agent, status, started_by, position)",
            "(schedule_id, status, position) WHERE schedule_id IS NOT NULL",
            "(workspace, agent, position) WHERE has_report = 1",
            "(workspace) WHERE overdue = 1",
            "(workspace, job_id, position) WHERE job_id <> id",
            "(position) WHERE status IN ('failed', 'failed_to_start', 'timed_out')",
        ),
    ),
    revision=2,
)
_COUNTS_AND_FLAGS = ("overdue", "job_goes_on", "given_back", "verdict_count", "pass_count", "has_report")
_AT_FIRST = {"status": "declared", **dict.fromkeys(_COUNTS_AND_FLAGS, 0)}


@VIEW.on(events.RunDeclared)
def _declared(rows: Rows, event: events.RunDeclared, position: int) -> None:
    workspace, _, id = split_stream(event.originator_id)
    suite = event.suite.model_dump_json() if event.suite else None
    values = VIEW.table.values_in({**vars(event), **_AT_FIRST, "declared_at": event.at, "suite": suite})
    rows.put(event.originator_id, position=position, workspace=workspace, id=id, job_id=id, **values)


@VIEW.on(events.RunStarted)
def _started(rows: Rows, event: events.RunStarted, position: int) -> None:
    rows.update(
        event.originator_id, status="running", started_at=event.started_at.timestamp(), problem=event.problem
    )
    _acknowledged(rows, event, position)


@VIEW.on(events.RunAcknowledged)
def _acknowledged(rows: Rows, event: events.RunAcknowledged | events.RunStarted, _: int) -> None:
    rows.update(event.originator_id, via=event.via)
    if event.private:
        rows.update(event.originator_id, job_id=event.private.job_id)


@VIEW.on(events.DeadlineMoved)
def _deadline_moved(rows: Rows, event: events.DeadlineMoved, _: int) -> None:
    rows.update(event.originator_id, deadline_at=event.deadline_at.timestamp())


@VIEW.on(events.RunOverdue)
def _overdue(rows: Rows, event: events.RunOverdue, _: int) -> None:
    rows.update(event.originator_id, overdue=1)


@VIEW.on(events.StopSent)
def _stop_sent(rows: Rows, event: events.StopSent, _: int) -> None:
    if event.job_goes_on:
        rows.update(event.originator_id, job_goes_on=1)


@VIEW.on(events.EndChecked)
def _end_checked(rows: Rows, event: events.EndChecked, _: int) -> None:
    rows.update(event.originator_id, job_goes_on=0)


@VIEW.on(events.RunFinished)
def _finished(rows: Rows, event: events.RunFinished, _: int) -> None:
    finished_at = event.at.timestamp()
    rows.update(
        event.originator_id, status=event.status, reason=event.reason, finished_at=finished_at, overdue=0
    )


@VIEW.on(events.RunGivenBack)
def _given_back(rows: Rows, event: events.RunGivenBack, _: int) -> None:
    rows.update(event.originator_id, given_back=1)


@VIEW.on(VerdictsReceived)
def _progressed(rows: Rows, event: VerdictsReceived, _: int) -> None:
    rows.update(event.originator_id, verdict_count=event.verdict_count, pass_count=event.pass_count)


@VIEW.on(RunReported)
def _reported(rows: Rows, event: RunReported, _: int) -> None:
    regressions = len(event.comparison.regressed) if event.comparison else None
    rows.update(event.originator_id, has_report=1, regressions=regressions)


def latest_with_job_id(sql: Sql, workspace: str, job_id: str) -> list[str]:
    """The streams of the latest runs, newest first, whose agent gave their job this id of its own."""
    query = (
        "SELECT stream FROM runs WHERE workspace = ? AND job_id = ? AND job_id <> id "
        "ORDER BY position DESC LIMIT 20"
    )
    return column(sql, query, (workspace, job_id))


def page(
    sql: Sql,
    workspace: str,
    *,
    agent: str | None = None,
    schedule: str | None = None,
    status: str | None = None,
    started_by: str | None = None,
    limit: int,
    cursor: str | None = None,
) -> Page:
    """Each mix of filters reads whole ranges of an index, so a rare match is found as fast as a common one."""
    statuses = [status] if status else get_args(RunStatus)
    if schedule:
        by_status = [{"schedule_id = ?": schedule, "status = ?": each} for each in statuses]
        found = merged(sql, VIEW.table, by_status, limit, cursor)
        return if_first_has(found, workspace=workspace, agent=agent, started_by=started_by)
    scope = {"workspace = ?": workspace, "agent = ?": agent}
    if not (status or started_by):
        return newest_first(sql, VIEW.table, scope, limit, cursor)
    ranges = [
        {**scope, "status = ?": each, "started_by = ?": starter}
        for each in statuses
        for starter in ([started_by] if started_by else get_args(events.StartedBy))
    ]
    return merged(sql, VIEW.table, ranges, limit, cursor)
