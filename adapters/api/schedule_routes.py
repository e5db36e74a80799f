"""Schedules, previews and occurrences."""

from typing import Annotated, Literal

from fastapi import Query
from pydantic import BaseModel, Field

from timekept.adapters.api.middleware import Authorized, Cursor, Id, Limit, QueryInstant, router
from timekept.application.use_cases import applying, schedules, why
from timekept.application.use_cases.schedule_schemas import Occurrence, ScheduleChange, ScheduleResource
from timekept.application.use_cases.schemas import DEFAULT_PAGE, ID_PATTERN, MAX_PAGE, Listing
from timekept.domain.schedule.schedule import ScheduleStatus
from timekept.domain.values import Text
from timekept.domain.workspace.keys import READERS
from timekept.projections import occurrences

anybody, managers, readers = router(*READERS, "agent", prefix="/v1"), router("manager"), router(*READERS)
ROUTERS = (managers, readers, anybody)

managers.expose("POST /schedules", "create_schedule", schedules.create, 201)
managers.expose("POST /schedules/preview", "preview_schedule", schedules.preview)
managers.expose("POST /schedules/apply", "apply_schedules", applying.apply)
managers.expose("POST /schedules/pause", "pause_all_schedules", schedules.pause_all)
managers.expose("POST /schedules/resume", "resume_all_schedules", schedules.resume_all)
managers.expose("POST /schedules/{id}/pause", "pause_schedule", schedules.pause)
managers.expose("POST /schedules/{id}/resume", "resume_schedule", schedules.resume)
managers.expose("POST /schedules/{id}/cancel", "cancel_schedule", schedules.cancel)
managers.expose(
    "POST /schedules/{id}/replace", "replace_schedule", schedules.replace, 201, body=ScheduleChange
)
readers.expose("GET /schedules/{id}", "get_schedule", schedules.get)
anybody.expose("POST /calendars/preview", "preview_calendar", schedules.preview_calendar)


class OccurrenceFilter(BaseModel):
    outcome: Literal["fired", "skipped", "paused", "missed"] | None = None
    reason: Annotated[str, Field(pattern=ID_PATTERN)] | None = None
    since: QueryInstant | None = Field(None, alias="from", description="Inclusive.")
    until: QueryInstant | None = Field(None, alias="to", description="Inclusive.")
    limit: Annotated[int, Field(ge=1, le=MAX_PAGE)] = DEFAULT_PAGE
    cursor: Annotated[str, Field(pattern=occurrences.CURSOR)] | None = None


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
