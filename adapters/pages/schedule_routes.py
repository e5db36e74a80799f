"""The list of schedules, each one's history, and the buttons that act on one."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Query, Response

from timekept.adapters.audit import typed_time
from timekept.adapters.operations import runs, schedules, trends, why
from timekept.adapters.operations.schedule_shapes import ScheduleResource
from timekept.adapters.pages import gate, timeline, wording
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import BlankIsNone, Cursor, Id, Visiting
from timekept.adapters.pages.visit import Visit
from timekept.domain.schedule import ScheduleStatus
from timekept.projections import occurrences

router = gate.router()
ROUTERS = (router,)
_PAGE = 25


@router.get("/schedules")
async def schedule_list(
    visit: Visiting,
    agent: Id = None,
    status: Annotated[ScheduleStatus | None, BlankIsNone] = None,
    cursor: Cursor = None,
) -> Response:
    listing = await schedules.page(visit.access, agent=agent, status=status, limit=_PAGE, cursor=cursor)
    form = Form({"agent": agent or "", "status": status or ""})
    return await visit.render("schedules.html", listing=listing, form=form, cursor=cursor)


@router.get("/schedules/{schedule}")
async def history_page(
    visit: Visiting,
    schedule: str,
    at: str = "",
    outcome: Annotated[Literal["fired", "skipped", "paused", "missed"] | None, BlankIsNone] = None,
    cursor: Annotated[str | None, Query(pattern=occurrences.CURSOR)] = None,
) -> Response:
    access, form = visit.access, Form({"at": at, "outcome": outcome or ""})
    found = await schedules.get(access, schedule)
    listing = await schedules.occurrence_page(access, schedule, limit=_PAGE, outcome=outcome, cursor=cursor)
    explanation = await _explanation(visit, found, form)
    return await visit.render(
        "history.html",
        422 if form.errors else 200,
        schedule=found,
        listing=listing,
        outcomes=await trends.outcomes_of(access, listing.items),
        form=form,
        cursor=cursor,
        explanation=explanation,
        evidence=timeline.steps(sorted(explanation.events, key=timeline.time_of)) if explanation else [],
    )


@router.post("/schedules/{schedule}/pause")
async def pause(visit: Visiting, schedule: str) -> Response:
    async def action() -> str:
        await schedules.pause(visit.access, schedule)
        return "Schedule paused."

    return await visit.act(action())


@router.post("/schedules/{schedule}/resume")
async def resume(visit: Visiting, schedule: str) -> Response:
    async def action() -> str:
        if start_at := (await schedules.resume(visit.access, schedule)).next_start_at:
            return f"Schedule resumed. Its next run is on {wording.utc(start_at, visit.service.clock())}."
        return "The schedule has no time left, so it is completed."

    return await visit.act(action())


@router.post("/schedules/{schedule}/cancel")
async def cancel(visit: Visiting, schedule: str) -> Response:
    async def action() -> str:
        await schedules.cancel(visit.access, schedule)
        return "Schedule cancelled. Its history stays."

    return await visit.act(action())


@router.post("/schedules/{schedule}/run")
async def start_now(visit: Visiting, schedule: str) -> Response:
    async def action() -> Response:
        id = await visit.once(partial(runs.start_from_schedule, schedule_id=schedule))
        return visit.redirect(f"{visit.home}/runs/{id}")

    return await visit.act(action())


async def _explanation(visit: Visit, schedule: ScheduleResource, form: Form) -> why.Explanation | None:
    now, zone = visit.service.clock(), schedule.calendar.zone_name
    at = form.read("at", lambda text: typed_time.parse(text, now.replace(microsecond=0), zone))
    return await why.why(visit.access, schedule.id, at) if at else None
