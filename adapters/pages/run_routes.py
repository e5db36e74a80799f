"""The list of runs, and each run's page and report."""

from typing import Annotated, get_args

import orjson
from fastapi import Response

from timekept.adapters.operations import events, runs, trends
from timekept.adapters.pages import gate, timeline, verdicts
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import BlankIsNone, Cursor, Id, Visiting
from timekept.domain.run import Run, RunStatus, StartedBy

router = gate.router()
ROUTERS = (router,)
_PAGE = 25


@router.get("/runs")
async def run_list(
    visit: Visiting,
    agent: Id = None,
    schedule: Id = None,
    status: Annotated[RunStatus | None, BlankIsNone] = None,
    started_by: Annotated[StartedBy | None, BlankIsNone] = None,
    cursor: Cursor = None,
) -> Response:
    filters = {"agent": agent, "schedule": schedule, "status": status, "started_by": started_by}
    listing = await runs.page(visit.access, limit=_PAGE, cursor=cursor, **filters)
    return await visit.render(
        "runs.html",
        listing=listing,
        titles=await trends.schedule_titles(visit.access, listing.items),
        form=Form({name: value or "" for name, value in filters.items()}),
        statuses=get_args(RunStatus),
        cursor=cursor,
    )


@router.get("/runs/{run}")
async def run_page(visit: Visiting, run: str) -> Response:
    access = visit.access
    found, history = await runs.get(access, run), await events.history(access, Run, run)
    report = await runs.report(access, run) if found.has_report else None
    return await visit.render(
        "run.html",
        run=found,
        steps=timeline.steps(history),
        titles=await trends.schedule_titles(access, [found]),
        not_passed=verdicts.not_passed_so_far(history),
        report=report,
        groups=report and verdicts.grouped(report),
    )


@router.get("/runs/{run}/report.json")
async def download_report(visit: Visiting, run: str) -> Response:
    document = orjson.dumps(await runs.report(visit.access, run), option=orjson.OPT_INDENT_2)
    headers = {
        "Content-Disposition": f'attachment; filename="report-{run}.json"',
        "Cache-Control": "no-store",
    }
    return Response(document, headers=headers, media_type="application/json")


@router.post("/runs/{run}/cancel")
async def end_run(visit: Visiting, run: str) -> Response:
    async def action() -> str:
        await runs.cancel(visit.access, run)
        return "The run has ended."

    return await visit.act(action())
