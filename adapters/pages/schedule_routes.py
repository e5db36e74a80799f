"""The list of schedules, each one's history, and the buttons that act on one."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Response

from timekept.adapters.pages import middleware, timeline, wording
from timekept.adapters.pages.context import Context
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.middleware import BlankIsNone, Cursor, Id, PageContext
from timekept.adapters.parsing import times
from timekept.application.use_cases import runs, schedules, trends, why
from timekept.application.use_cases.schedule_schemas import ScheduleResource
from timekept.domain.schedule.schedule import ScheduleStatus
from timekept.projections import occurrences

router = middleware.router()
buttons = middleware.router(route=middleware.ButtonRoute)
ROUTERS = (router, buttons)
_PAGE = 25


@router.get("/schedules")
async def schedule_list(
    context: PageContext,
    agent: Id = None,
    status: Annotated[ScheduleStatus | None, BlankIsNone] = None,
    cursor: Cursor = None,
) -> Response:
    listing = await schedules.page(context.access, agent=agent, status=status, limit=_PAGE, cursor=cursor)
    form = Form({"agent": agent or "", "status": status or ""})
    return await context.render("schedules.html", listing=listing, form=form, cursor=cursor)


@router.get("/schedules/{schedule}")
async def history_page(
    context: PageContext,
    schedule: str,
    at: str = "",
    outcome: Annotated[Literal["fired", "skipped", "paused", "missed"] | None, BlankIsNone] = None,
    cursor: Annotated[str | None, Query(pattern=occurrences.CURSOR)] = None,
) -> Response:
    access, form = context.access, Form({"at": at, "outcome": outcome or ""})
    found = await schedules.get(access, schedule)
    listing = await schedules.occurrence_page(access, schedule, limit=_PAGE, outcome=outcome, cursor=cursor)
    explanation = await _explanation(context, found, form)
    return await context.render(
        "history.html",
        422 if form.errors else 200,
        schedule=found,
        listing=listing,
        outcomes=await trends.outcomes_of(access, listing.items),
        form=form,
        cursor=cursor,
        explanation=explanation,
        evidence=timeline.entries(sorted(explanation.events, key=timeline.time_of)) if explanation else [],
    )


@buttons.post("/schedules/{schedule}/pause")
async def pause(context: PageContext, schedule: str) -> Response:
    await schedules.pause(context.access, schedule)
    return context.back("Schedule paused.")


@buttons.post("/schedules/{schedule}/resume")
async def resume(context: PageContext, schedule: str) -> Response:
    if start_at := (await schedules.resume(context.access, schedule)).next_start_at:
        next_run = wording.utc(start_at, context.service.app.clock())
        return context.back(f"Schedule resumed. Its next run is on {next_run}.")
    return context.back("The schedule has no time left, so it is completed.")


@buttons.post("/schedules/{schedule}/cancel")
async def cancel(context: PageContext, schedule: str) -> Response:
    await schedules.cancel(context.access, schedule)
    return context.back("Schedule cancelled. Its history stays.")


@buttons.post("/schedules/{schedule}/run")
async def start_now(context: PageContext, schedule: str) -> Response:
    id = await context.create_once(partial(runs.start_from_schedule, id=schedule))
    return context.redirect(f"{context.home}/runs/{id}")


async def _explanation(context: Context, schedule: ScheduleResource, form: Form) -> why.Explanation | None:
    now, zone = context.service.app.clock(), schedule.calendar.zone_name
    at = form.read("at", lambda text: times.relative_to(text, now.replace(microsecond=0), zone))
    return await why.why(context.access, schedule.id, at) if at else None
