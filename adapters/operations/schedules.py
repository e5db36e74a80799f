"""Schedules, their previews and their occurrences."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from timekept.adapters.operations import schedule_shapes as shapes
from timekept.adapters.operations.access import READERS, Access
from timekept.adapters.operations.schedule_shapes import Occurrence, ScheduleBody, ScheduleResource
from timekept.adapters.operations.shapes import DEFAULT_PAGE, Count, Listing, Resource, count_that_fits
from timekept.adapters.store.transaction import Transaction
from timekept.domain.agent import Agent
from timekept.domain.calendars import Calendar, Cron
from timekept.domain.changes import Changes
from timekept.domain.commands import schedules
from timekept.domain.errors import Refusal
from timekept.domain.exclusions import Exclude
from timekept.domain.schedule import Schedule
from timekept.domain.terms import Terms
from timekept.domain.timetable import Timetable
from timekept.domain.values import Instant, Value
from timekept.domain.workspace import ChargedTo, ModelKey
from timekept.projections import due_times, occurrences
from timekept.projections import schedules as schedule_view
from timekept.projections.paging import Page, newest_first
from timekept.projections.tables import Sql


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
    id, terms, input = access.new_id(), body.terms, access.service.vault.encrypt_input(body.input)

    def work(tx: Transaction) -> ScheduleResource:
        schedule = tx.attempt(access.actor, lambda c: schedules.create(c, access.workspace, id, terms, input))
        return shapes.of_aggregate(schedule, body.input, tx.now)

    return await access.command(work)


async def preview(
    access: Access, body: ScheduleBody, count: int = 5, replacing: str | None = None
) -> SchedulePreview:
    access.caller.require("manager")
    input = access.service.vault.encrypt_input(body.input)

    def imagine(changes: Changes) -> schedules.Preview:
        old = changes.get(Schedule, access.workspace, replacing) if replacing else None
        terms = _in_the_zone_of(old.terms, body.terms) if old else body.terms
        return schedules.preview(changes, access.workspace, terms, input, count, old)

    return SchedulePreview.model_validate(await access.service.store.imagine(imagine))


async def preview_calendar(access: Access, query: CalendarQuery) -> CalendarPreview:
    def work() -> CalendarPreview:
        now = access.service.clock()
        after = query.after or now
        # `after` anchors an interval. A once that it has passed is not thereby in the past.
        made_at = min(now, after) if query.calendar.kind == "once" else after
        timetable = Timetable.new(Terms(agent="any", calendar=query.calendar, exclude=query.exclude), made_at)
        times = timetable.starts_after(after, query.count)
        return CalendarPreview(
            times=times, description=timetable.describe(), warnings=timetable.warnings(after, times)
        )

    return await access.service.store.database.call(work)  # A thousand rare times take a while.


async def get(access: Access, id: str) -> ScheduleResource:
    access.caller.require(*READERS)
    store = access.service.store
    return await access.read(
        lambda sql: _resource(access, sql, store.changes_on(sql).get(Schedule, access.workspace, id))
    )


async def page(
    access: Access,
    agent: str | None = None,
    status: str | None = None,
    limit: int = DEFAULT_PAGE,
    cursor: str | None = None,
    name: str | None = None,
) -> Listing[ScheduleResource]:
    access.caller.require(*READERS)
    filters = {"workspace = ?": access.workspace, "agent = ?": agent, "status = ?": status, "name = ?": name}
    found = await access.view(lambda sql: newest_first(sql, schedule_view.VIEW.table, filters, limit, cursor))
    found = await access.read(lambda sql: _cut_to_size(sql, found))
    return Listing(items=await shapes.of_rows(access, found.rows), next=found.next)


async def pause(access: Access, id: str) -> ScheduleResource:
    return await _act(access, id, schedules.pause)


async def resume(access: Access, id: str) -> ScheduleResource:
    return await _act(access, id, schedules.resume)


async def cancel(access: Access, id: str) -> ScheduleResource:
    return await _act(access, id, schedules.cancel)


async def replace(access: Access, id: str, change: BaseModel) -> ScheduleResource:
    """`change` is a `ScheduleChange` or a whole `ScheduleBody`. Only the fields that it was given count."""
    access.caller.require("manager")
    old = await get(access, id)  # Its terms and input never change, so they can be read ahead.
    given = {name: getattr(change, name) for name in change.model_fields_set}
    if old.input is None and "input" not in given:
        raise Refusal("input_unreadable", "The schedule's input cannot be read. Give a new one.")
    body = ScheduleBody(**{name: getattr(old, name) for name in ScheduleBody.model_fields} | given)
    terms = _in_the_zone_of(old, body.terms)
    new_id, input = access.new_id(), access.service.vault.encrypt_input(body.input)

    def command(changes: Changes) -> Schedule:
        return schedules.replace(changes, changes.get(Schedule, access.workspace, id), new_id, terms, input)

    return await access.command(
        lambda tx: shapes.of_aggregate(tx.attempt(access.actor, command), body.input, tx.now)
    )


async def pause_all(access: Access, agent: str | None = None) -> Affected:
    return await _act_on_all(access, agent, schedules.pause_all)


async def resume_all(access: Access, agent: str | None = None) -> Affected:
    return await _act_on_all(access, agent, schedules.resume_all)


async def occurrence_page(
    access: Access, schedule: str | None = None, *, limit: int = DEFAULT_PAGE, **filters: Any
) -> Listing[Occurrence]:
    """Filters are `outcome`, `reason`, `since`, `until` and `cursor`."""
    access.caller.require(*READERS)
    if schedule:
        await access.service.store.get(Schedule, access.workspace, schedule)
    found = await access.view(
        lambda sql: occurrences.page(sql, access.workspace, schedule=schedule, limit=limit, **filters)
    )
    return Listing(items=[shapes.occurrence(row) for row in found.rows], next=found.next)


def live_schedules(tx: Transaction, workspace: str, agent: str | None = None) -> list[str]:
    """The streams of the active and paused schedules, loaded. One that cannot be read is left out."""
    tx.flush()
    streams = due_times.live(tx.sql, workspace, agent)
    tx.preload(streams)
    return [stream for stream in streams if tx.peek(Schedule, stream)]


def _in_the_zone_of(old: Terms, new: Terms) -> Terms:
    """A new cron expression that names no zone keeps the old one."""
    calendar = new.calendar
    if isinstance(calendar, Cron) and "timezone" not in calendar.model_fields_set:
        calendar = Cron(kind="cron", expression=calendar.expression, timezone=old.calendar.zone_name)
    return new.model_copy(update={"calendar": calendar})


async def _act(access: Access, id: str, command: Callable[[Changes, Schedule], Schedule]) -> ScheduleResource:
    access.caller.require("manager")

    def work(tx: Transaction) -> ScheduleResource:
        schedule = tx.attempt(access.actor, lambda c: command(c, c.get(Schedule, access.workspace, id)))
        return _resource(access, tx.sql, schedule)

    return await access.command(work)


async def _act_on_all(
    access: Access, agent: str | None, command: Callable[[Changes, list[Schedule]], list[Schedule]]
) -> Affected:
    access.caller.require("manager")
    if agent:
        await access.service.store.get(Agent, access.workspace, agent)

    def work(tx: Transaction) -> Affected:
        streams = live_schedules(tx, access.workspace, agent)
        affected = tx.attempt(
            access.actor, lambda c: command(c, [c.at(Schedule, stream) for stream in streams])
        )
        return Affected(count=len(affected), schedule_ids=[schedule.id for schedule in affected])

    return await access.command(work)


def _cut_to_size(sql: Sql, found: Page) -> Page:
    """A schedule's first event holds its input, which is what can make it large."""
    query = (
        "SELECT batch.stream, length(e.state) FROM batch CROSS JOIN stored_events e "
        "WHERE e.originator_id = batch.stream AND e.originator_version = 1"
    )
    sizes: dict[str, int] = dict(
        sql.batch({"stream": "text"}, [(row["stream"],) for row in found.rows], query)
    )
    rows = found.rows[: count_that_fits(sizes.get(row["stream"], 0) for row in found.rows)]
    return found if len(rows) == len(found.rows) else Page(rows, str(rows[-1]["position"]))


def _resource(access: Access, sql: Sql, schedule: Schedule) -> ScheduleResource:
    return shapes.of_aggregate(
        schedule,
        shapes.visible_inputs(access, sql, [schedule.stream]).get(schedule.stream),
        access.service.clock(),
    )
