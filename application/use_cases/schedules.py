"""Schedules, their previews and their occurrences."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from timekept.application.store.transaction import Transaction
from timekept.application.use_cases import schedule_schemas as schemas
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schedule_schemas import Occurrence, ScheduleBody, ScheduleResource
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Count, Listing, Resource, count_that_fits
from timekept.domain.agent.agent import Agent
from timekept.domain.calendar.calendars import Calendar, Cron
from timekept.domain.calendar.exclusions import Exclude
from timekept.domain.errors import Refusal
from timekept.domain.schedule import commands
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.schedule.spec import Spec
from timekept.domain.schedule.timetable import Timetable
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Instant, Value
from timekept.domain.workspace.events import ChargedTo, ModelKey
from timekept.domain.workspace.keys import READERS
from timekept.projections import due_times, occurrences
from timekept.projections import schedules as schedule_view
from timekept.projections.paging import Page


class CalendarQuery(Value):
    calendar: Calendar
    after: Instant | None = None
    count: Count = 5
    exclude: Exclude | None = None


class CalendarPreview(Resource):
    times: list[datetime]
    description: str
    warnings: list[str]


class SchedulePreview(CalendarPreview):
    charged_to: ChargedTo | None = Field(description="Null when no run is left.")
    model_key: ModelKey
    runs_left: int | None
    slots_left: int


class Affected(Resource):
    count: int
    schedule_ids: list[str]


async def create(access: Access, body: ScheduleBody) -> ScheduleResource:
    access.caller.require("manager")
    id, spec, input = access.new_id(), body.spec, access.service.vault.encrypt_input(body.input)

    def work(tx: Transaction) -> ScheduleResource:
        schedule = tx.execute(
            access.actor, lambda uow: commands.create(uow, access.workspace, id, spec, input)
        )
        return schemas.of_aggregate(schedule, body.input, tx.now)

    return await access.command(work)


async def preview(
    access: Access, body: ScheduleBody, count: int = 5, replacing: str | None = None
) -> SchedulePreview:
    """Saves nothing. The times are real starts: without excluded days, and with any spread."""
    access.caller.require("manager")
    input = access.service.vault.encrypt_input(body.input)

    def command(uow: UnitOfWork) -> commands.Preview:
        old = uow.get(Schedule, access.workspace, replacing) if replacing else None
        spec = _in_the_zone_of(old.spec, body.spec) if old else body.spec
        return commands.preview(uow, access.workspace, spec, input, count, old)

    return SchedulePreview.model_validate(await access.app.dry_run(command))


async def preview_calendar(access: Access, body: CalendarQuery) -> CalendarPreview:
    def work() -> CalendarPreview:
        now = access.app.clock()
        after = body.after or now
        # `after` anchors an interval. A once that it has passed is not thereby in the past.
        made_at = min(now, after) if body.calendar.kind == "once" else after
        timetable = Timetable.new(Spec(agent="any", calendar=body.calendar, exclude=body.exclude), made_at)
        times = timetable.starts_after(after, body.count)
        return CalendarPreview(
            times=times, description=timetable.describe(), warnings=timetable.warnings(after, times)
        )

    return await access.app.database.call(work)  # A thousand rare times take a while.


async def get(access: Access, id: str) -> ScheduleResource:
    access.caller.require(*READERS)
    return await access.app.read(
        lambda: _resource(access, access.app.unit_of_work().get(Schedule, access.workspace, id))
    )


async def page(
    access: Access, *, limit: int = DEFAULT_PAGE, **filters: str | None
) -> Listing[ScheduleResource]:
    """Filters are `agent`, `status`, `name` and `cursor`."""
    access.caller.require(*READERS)
    found = await access.view(lambda sql: schedule_view.page(sql, access.workspace, limit=limit, **filters))
    found = await access.app.read(partial(_cut_to_size, access, found))
    return Listing(items=await schemas.of_rows(access, found.rows), next=found.next)


async def pause(access: Access, id: str) -> ScheduleResource:
    return await _act(access, id, Schedule.pause)


async def resume(access: Access, id: str) -> ScheduleResource:
    return await _act(access, id, lambda schedule, uow: commands.resume(uow, schedule))


async def cancel(access: Access, id: str) -> ScheduleResource:
    """This is permanent."""
    return await _act(access, id, Schedule.cancel)


async def replace(access: Access, id: str, body: BaseModel) -> ScheduleResource:
    """Cancel the schedule and create its successor, which is returned. Only the fields that are given change."""
    access.caller.require("manager")
    old = await get(access, id)  # Its spec and input never change, so they can be read ahead.
    given = {name: getattr(body, name) for name in body.model_fields_set}
    if old.input is None and "input" not in given:
        raise Refusal("input_unreadable", "The schedule's input cannot be read. Give a new one.")
    new = ScheduleBody(**{name: getattr(old, name) for name in ScheduleBody.model_fields} | given)
    spec = _in_the_zone_of(old, new.spec)
    new_id, input = access.new_id(), access.service.vault.encrypt_input(new.input)

    def command(uow: UnitOfWork) -> Schedule:
        return commands.replace(uow, uow.get(Schedule, access.workspace, id), new_id, spec, input)

    return await access.command(
        lambda tx: schemas.of_aggregate(tx.execute(access.actor, command), new.input, tx.now)
    )


async def pause_all(access: Access, agent: str | None = None) -> Affected:
    """Pause the workspace's active schedules, or one agent's, for maintenance."""
    return await _act_on_all(access, agent, commands.pause_all)


async def resume_all(access: Access, agent: str | None = None) -> Affected:
    """Resume those that were paused for maintenance, and no others."""
    return await _act_on_all(access, agent, commands.resume_all)


async def occurrence_page(
    access: Access, schedule: str | None = None, *, limit: int = DEFAULT_PAGE, **filters: Any
) -> Listing[Occurrence]:
    """Filters are `outcome`, `reason`, `since`, `until` and `cursor`."""
    access.caller.require(*READERS)
    if schedule:
        await access.get(Schedule, schedule)
    found = await access.view(
        lambda sql: occurrences.page(sql, access.workspace, schedule=schedule, limit=limit, **filters)
    )
    return Listing(items=[schemas.occurrence(row) for row in found.rows], next=found.next)


def live_schedules(tx: Transaction, workspace: str, agent: str | None = None) -> list[str]:
    """The streams of the active and paused schedules, loaded. One that cannot be read is left out."""
    tx.flush()
    streams = due_times.live(tx.sql, workspace, agent)
    tx.preload(streams)
    return [stream for stream in streams if tx.peek(Schedule, stream)]


def _in_the_zone_of(old: Spec, new: Spec) -> Spec:
    """A new cron expression that names no zone keeps the old one."""
    calendar = new.calendar
    if isinstance(calendar, Cron) and "timezone" not in calendar.model_fields_set:
        calendar = Cron(kind="cron", expression=calendar.expression, timezone=old.calendar.zone_name)
    return new.model_copy(update={"calendar": calendar})


async def _act(access: Access, id: str, method: Callable[[Schedule, UnitOfWork], None]) -> ScheduleResource:
    access.caller.require("manager")
    return await access.command(lambda tx: _resource(access, access.change(tx, Schedule, id, method)))


async def _act_on_all(
    access: Access, agent: str | None, command: Callable[[UnitOfWork, list[Schedule]], list[Schedule]]
) -> Affected:
    access.caller.require("manager")
    if agent:
        await access.get(Agent, agent)

    def work(tx: Transaction) -> Affected:
        streams = live_schedules(tx, access.workspace, agent)
        affected = tx.execute(
            access.actor, lambda uow: command(uow, [uow.at(Schedule, stream) for stream in streams])
        )
        return Affected(count=len(affected), schedule_ids=[schedule.id for schedule in affected])

    return await access.command(work)


def _cut_to_size(access: Access, found: Page) -> Page:
    """A schedule's first event holds its input, which is what can make it large."""
    sizes = access.app.recorder.sizes_at([(row["stream"], 1) for row in found.rows])
    rows = found.rows[: count_that_fits(sizes.get(row["stream"], 0) for row in found.rows)]
    return found if len(rows) == len(found.rows) else Page(rows, str(rows[-1]["position"]))


def _resource(access: Access, schedule: Schedule) -> ScheduleResource:
    input = schemas.visible_inputs(access, [schedule.stream]).get(schedule.stream)
    return schemas.of_aggregate(schedule, input, access.app.clock())
