"""Schedules, previews and occurrences."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from timekept.adapters.api.middleware import Authorized, Cursor, Id, Limit, QueryInstant, router
from timekept.application.use_cases import applying, schedules, why
from timekept.application.use_cases.schedule_schemas import (
    Occurrence,
    ScheduleBody,
    ScheduleChange,
    ScheduleResource,
)
from timekept.application.use_cases.schemas import DEFAULT_PAGE, ID_PATTERN, MAX_PAGE, Listing
from timekept.domain.schedule.schedule import ScheduleStatus
from timekept.domain.values import Text
from timekept.domain.workspace.keys import READERS
from timekept.projections import occurrences

anybody, managers, readers = router(*READERS, "agent", prefix="/v1"), router("manager"), router(*READERS)
ROUTERS = (managers, readers, anybody)


class OccurrenceFilter(BaseModel):
    outcome: Literal["fired", "skipped", "paused", "missed"] | None = None
    reason: Annotated[str, Field(pattern=ID_PATTERN)] | None = None
    since: QueryInstant | None = Field(None, alias="from", description="Inclusive.")
    until: QueryInstant | None = Field(None, alias="to", description="Inclusive.")
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = DEFAULT_PAGE
    cursor: Annotated[str, Field(pattern=occurrences.CURSOR)] | None = None


@managers.post("/schedules", status_code=201)
async def create_schedule(access: Authorized, body: ScheduleBody) -> ScheduleResource:
    return await schedules.create(access, body)


@managers.post("/schedules/preview")
async def preview_schedule(
    access: Authorized, body: ScheduleBody, count: Limit = 5, replacing: Id = None
) -> schedules.SchedulePreview:
    """Saves nothing. The times are real starts: without excluded days, and with any spread."""
    return await schedules.preview(access, body, count, replacing)


@managers.post("/schedules/apply")
async def apply_schedules(access: Authorized, body: applying.Application) -> applying.Applied:
    """Make the workspace's schedules match a list, by name, in one commit."""
    return await applying.apply(access, body)


@managers.post("/schedules/pause")
async def pause_all_schedules(access: Authorized, agent: Id = None) -> schedules.Affected:
    """Pause the workspace's active schedules, or one agent's, for maintenance."""
    return await schedules.pause_all(access, agent)


@managers.post("/schedules/resume")
async def resume_all_schedules(access: Authorized, agent: Id = None) -> schedules.Affected:
    """Resume those that were paused for maintenance, and no others."""
    return await schedules.resume_all(access, agent)


@managers.post("/schedules/{id}/pause")
async def pause_schedule(access: Authorized, id: str) -> ScheduleResource:
    return await schedules.pause(access, id)


@managers.post("/schedules/{id}/resume")
async def resume_schedule(access: Authorized, id: str) -> ScheduleResource:
    return await schedules.resume(access, id)


@managers.post("/schedules/{id}/cancel")
async def cancel_schedule(access: Authorized, id: str) -> ScheduleResource:
    """This is permanent."""
    return await schedules.cancel(access, id)


@managers.post("/schedules/{id}/replace", status_code=201)
async def replace_schedule(access: Authorized, id: str, body: ScheduleChange) -> ScheduleResource:
    """Cancel the schedule and create its successor, which is returned."""
    return await schedules.replace(access, id, body)


@readers.get("/schedules")
async def list_schedules(
    access: Authorized,
    agent: Id = None,
    status: ScheduleStatus | None = None,
    name: Text | None = None,
    limit: Limit = DEFAULT_PAGE,
    cursor: Cursor = None,
) -> Listing[ScheduleResource]:
    return await schedules.page(access, agent=agent, status=status, name=name, limit=limit, cursor=cursor)


@readers.get("/schedules/{id}")
async def get_schedule(access: Authorized, id: str) -> ScheduleResource:
    return await schedules.get(access, id)


@readers.get("/schedules/{id}/occurrences")
async def list_occurrences_of_schedule(
    access: Authorized, id: str, filters: Annotated[OccurrenceFilter, Query()]
) -> Listing[Occurrence]:
    return await schedules.occurrence_page(access, id, **dict(filters))


@readers.get("/schedules/{id}/why")
async def explain_time(access: Authorized, id: str, at: Annotated[QueryInstant, Query()]) -> why.Explanation:
    """Why the schedule did or did not run at a time: one sentence, with the events behind it."""
    return await why.why(access, id, at)


@readers.get("/occurrences")
async def list_occurrences(
    access: Authorized, filters: Annotated[OccurrenceFilter, Query()]
) -> Listing[Occurrence]:
    return await schedules.occurrence_page(access, **dict(filters))


@anybody.post("/calendars/preview")
async def preview_calendar(access: Authorized, body: schedules.CalendarQuery) -> schedules.CalendarPreview:
    return await schedules.preview_calendar(access, body)
