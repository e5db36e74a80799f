"""The list of runs, and each run's page and report."""

from typing import Annotated, get_args

import orjson
from fastapi import Response

from timekept.adapters.pages import middleware, timeline, verdicts
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.middleware import BlankIsNone, Cursor, Id, PageContext
from timekept.application.use_cases import events, runs, trends
from timekept.domain.run.events import StartedBy
from timekept.domain.run.run import Run, RunStatus

router = middleware.router()
buttons = middleware.router(route=middleware.ButtonRoute)
ROUTERS = (router, buttons)
_PAGE = 25


@router.get("/runs")
async def run_list(
    context: PageContext,
    agent: Id = None,
    schedule: Id = None,
    status: Annotated[RunStatus | None, BlankIsNone] = None,
    started_by: Annotated[StartedBy | None, BlankIsNone] = None,
    cursor: Cursor = None,
) -> Response:
    filters = {"agent": agent, "schedule": schedule, "status": status, "started_by": started_by}
    listing = await runs.page(context.access, limit=_PAGE, cursor=cursor, **filters)
    return await context.render(
        "runs.html",
        listing=listing,
        titles=await trends.schedule_titles(context.access, listing.items),
        form=Form({name: value or "" for name, value in filters.items()}),
        statuses=get_args(RunStatus),
        cursor=cursor,
    )


@router.get("/runs/{run}")
async def run_page(context: PageContext, run: str) -> Response:
    access = context.access
    found, history = await runs.get(access, run), await events.history(access, Run, run)
    report = await runs.report(access, run) if found.has_report else None
    return await context.render(
        "run.html",
        run=found,
        entries=timeline.entries(history),
        titles=await trends.schedule_titles(access, [found]),
        not_passed=verdicts.not_passed_so_far(history),
        report=report,
        groups=report and verdicts.grouped(report),
    )


@router.get("/runs/{run}/report.json")
async def download_report(context: PageContext, run: str) -> Response:
    document = orjson.dumps(await runs.report(context.access, run), option=orjson.OPT_INDENT_2)
    headers = {
        "Content-Disposition": f'attachment; filename="report-{run}.json"',
        "Cache-Control": "no-store",
    }
    return Response(document, headers=headers, media_type="application/json")


@buttons.post("/runs/{run}/cancel")
async def end_run(context: PageContext, run: str) -> Response:
    await runs.cancel(context.access, run)
    return context.back("The run has ended.")
