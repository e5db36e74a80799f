"""The recent past of schedules and agents, as the pages show it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from timekept.application.use_cases import run_schemas, schedule_schemas
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.run_schemas import RunResource
from timekept.application.use_cases.schedule_schemas import Occurrence, ScheduleResource
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.workspace.keys import READERS
from timekept.projections import occurrences, runs, schedules, summaries
from timekept.projections.summaries import Record
from timekept.projections.tables import Sql

_RECENT_OCCURRENCES = 14
_REPORTS = 40


@dataclass(frozen=True)
class Outcome:
    occurrence: Occurrence
    run: RunResource | None  # The run that it became.


async def recent_outcomes(access: Access, schedule_ids: Iterable[str]) -> dict[str, list[Outcome]]:
    """Each schedule's latest occurrences, oldest first."""
    access.caller.require(*READERS)

    def recent(sql: Sql, id: str) -> list[Outcome]:
        rows = occurrences.page(sql, access.workspace, schedule=id, limit=_RECENT_OCCURRENCES).rows
        return _with_runs(sql, access.workspace, [schedule_schemas.occurrence(row) for row in reversed(rows)])

    return await access.view(lambda sql: {id: recent(sql, id) for id in schedule_ids})


async def outcomes_of(access: Access, found: list[Occurrence]) -> list[Outcome]:
    access.caller.require(*READERS)
    return await access.view(lambda sql: _with_runs(sql, access.workspace, found))


async def reported_runs(access: Access, agent: str) -> list[RunResource]:
    """The agent's latest runs that have a report, oldest first."""
    access.caller.require(*READERS)
    rows = await access.view(lambda sql: summaries.reported_runs(sql, access.workspace, agent, _REPORTS))
    return [run_schemas.of_row(row) for row in reversed(rows)]


async def schedule_titles(access: Access, listed: Iterable[RunResource]) -> dict[str, str]:
    """What to call the schedules that started these runs, by their ids."""
    access.caller.require(*READERS)
    streams = {Schedule.stream_of(access.workspace, run.schedule_id) for run in listed if run.schedule_id}
    rows = await access.view(lambda sql: summaries.with_streams(sql, schedules.VIEW.table, streams))
    return {row["id"]: title(row) for row in rows}


async def set_aside(access: Access, listed: Iterable[ScheduleResource]) -> set[str]:
    """The ids of those that are past their time because they cannot be read. The view shows them as active."""
    access.caller.require(*READERS)
    now = access.app.clock()
    late = {
        Schedule.stream_of(access.workspace, each.id): each.id
        for each in listed
        if each.next_start_at and each.next_start_at < now
    }
    return {late[stream] for stream in await access.app.read(partial(access.app.repository.damaged, late))}


def title(schedule: Record) -> str:
    name: str | None = schedule["name"]
    return name or schedule_schemas.timetable_of(schedule).spec.calendar.describe()


def _with_runs(sql: Sql, workspace: str, found: list[Occurrence]) -> list[Outcome]:
    streams = [Run.stream_of(workspace, each.run_id) for each in found if each.run_id]
    by_id = {row["id"]: row for row in summaries.with_streams(sql, runs.VIEW.table, streams)}
    rows = (by_id.get(each.run_id) if each.outcome == "fired" else None for each in found)
    return [
        Outcome(each, run_schemas.of_row(row) if row else None) for each, row in zip(found, rows, strict=True)
    ]
