"""What needs attention, in one workspace or in all. The work is bounded, however much is stored."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from math import ceil

from eventsourcing.persistence import Notification

from timekept.application.store.timekept import Timekept
from timekept.application.use_cases import forecast, run_schemas, status, trends
from timekept.application.use_cases.access import Access
from timekept.domain.reasons import PAUSES
from timekept.domain.run.events import RunStarted
from timekept.domain.streams import split_stream, workspace_of
from timekept.domain.workspace.keys import READERS
from timekept.projections import runs, schedules, summaries
from timekept.projections.summaries import Record
from timekept.projections.tables import Sql

MAX_PAUSED, MAX_RUNS = 10_000, 100
_FAILURES_SHOWN_FOR = timedelta(days=7)
_EXAMPLES, _RUNS_LISTED = 4, 6
_STARTS_MEASURED, _EVENTS_SEARCHED, _WINDOW = 200, 20_000, 1000


@dataclass(frozen=True)
class Link:
    """To a schedule or a run. For one that cannot be read, the title and the agent are what the views still know."""

    workspace: str
    kind: str
    id: str
    title: str | None
    agent: str | None


@dataclass(frozen=True)
class Paused:
    reason: str
    fix: str
    count: int  # Up to MAX_PAUSED.
    examples: list[Link]


@dataclass(frozen=True)
class Troubled:
    count: int  # Up to MAX_RUNS.
    listed: list[tuple[str, run_schemas.RunResource]]  # Each with its workspace.


@dataclass(frozen=True)
class Lateness:
    """Seconds from when the latest scheduled runs were meant to start to when they did."""

    runs: int
    median: float
    p99: float
    worst: float


@dataclass(frozen=True)
class Overview:
    due: forecast.Forecast
    any_active: bool
    paused: list[Paused]
    overdue: Troubled
    failed: Troubled
    lateness: Lateness | None
    readers: list[status.Reader]
    set_aside: list[Link]


async def of_workspace(access: Access) -> Overview:
    access.caller.require(*READERS)
    health = await status.of(access.service)
    workspace, now = access.workspace, access.app.clock()
    due = await access.app.read(partial(forecast.of, access.app, workspace))

    def read(sql: Sql) -> Overview:
        latest = runs.page(sql, workspace, limit=_STARTS_MEASURED).rows
        return _overview(sql, workspace, now, due, latest, health)

    return await access.view(read)


async def of_all(access: Access) -> tuple[Overview, status.Status]:
    """It does not wait for the views, since it is where an admin learns that they are behind."""
    health, now = await status.get(access), access.app.clock()
    due, started = await access.app.read(lambda: (forecast.of(access.app, None), _started_last(access.app)))

    def read(sql: Sql) -> Overview:
        latest = summaries.with_streams(sql, runs.VIEW.table, started)
        return _overview(sql, None, now, due, latest, health)

    return await access.storage.views.database.read(read), health


def _overview(
    sql: Sql,
    workspace: str | None,
    now: datetime,
    due: forecast.Forecast,
    latest_runs: list[Record],
    health: status.Status,
) -> Overview:
    failed = summaries.failed_runs(sql, workspace, MAX_RUNS)
    return Overview(
        due=due,
        any_active=bool(workspace and schedules.page(sql, workspace, status="active", limit=1).rows),
        paused=_paused(sql, workspace),
        overdue=_troubled(summaries.overdue_runs(sql, workspace, MAX_RUNS)),
        failed=_troubled([row for row in failed if now - row["finished_at"] <= _FAILURES_SHOWN_FOR]),
        lateness=_lateness(latest_runs),
        readers=health.readers,
        set_aside=_set_aside(sql, workspace, health.set_aside),
    )


def _paused(sql: Sql, workspace: str | None) -> list[Paused]:
    groups = []
    for reason, (_, fix) in PAUSES.items():
        count, rows = summaries.paused(sql, workspace, reason, MAX_PAUSED, _EXAMPLES)
        if count:
            links = [Link(*split_stream(row["stream"]), trends.title(row), row["agent"]) for row in rows]
            groups.append(Paused(reason, fix, count, links))
    return sorted(groups, key=lambda group: -group.count)


def _set_aside(sql: Sql, workspace: str | None, streams: list[str]) -> list[Link]:
    ours = [stream for stream in streams if workspace in (None, workspace_of(stream))]
    of_schedules = summaries.with_streams(sql, schedules.VIEW.table, ours)
    of_runs = summaries.with_streams(sql, runs.VIEW.table, ours)
    titles = {row["stream"]: trends.title(row) for row in of_schedules}
    agents = {row["stream"]: row["agent"] for row in of_schedules + of_runs}
    return [Link(*split_stream(stream), titles.get(stream), agents.get(stream)) for stream in ours]


def _troubled(rows: list[Record]) -> Troubled:
    return Troubled(len(rows), [(row["workspace"], run_schemas.of_row(row)) for row in rows[:_RUNS_LISTED]])


def _lateness(rows: list[Record]) -> Lateness | None:
    started = (row for row in rows if row["schedule_id"] and row["started_at"])
    late = sorted(max(0, (row["started_at"] - row["start_at"]).total_seconds()) for row in started)
    if not late:
        return None
    return Lateness(len(late), *(late[ceil(share * len(late)) - 1] for share in (0.5, 0.99, 1)))


def _started_last(app: Timekept) -> list[str]:
    """From the end of the log, because the runs view has no order across workspaces."""
    head, found = app.recorder.head(), list[Notification]()
    for end in range(head, max(head - _EVENTS_SEARCHED, 0), -_WINDOW):
        if len(found) < _STARTS_MEASURED:
            found[:0] = app.notification_log.select(end - _WINDOW + 1, _WINDOW, end, [RunStarted.TOPIC])
    return [str(each.originator_id) for each in found[-_STARTS_MEASURED:]]
