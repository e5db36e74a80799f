"""The list of runs, and each run's page and report."""

from itertools import islice
from typing import Annotated, Any, get_args

import orjson
from fastapi import Response

from timekept.adapters.operations import events, runs, trends
from timekept.adapters.pages import gate, timeline
from timekept.adapters.pages.fields import Form
from timekept.adapters.pages.gate import Cursor, Id, Optional, Visiting
from timekept.domain.run import Run, RunStatus, StartedBy

router = gate.router()
ROUTERS = (router,)
_PAGE, _FAILURES_WHILE_RUNNING = 25, 50


@router.get("/runs")
async def run_list(
    visit: Visiting,
    agent: Id = None,
    schedule: Id = None,
    status: Annotated[RunStatus | None, Optional] = None,
    started_by: Annotated[StartedBy | None, Optional] = None,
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
    so_far = timeline.verdicts_so_far(history).items()
    not_passed = (
        {"scenario": name, "verdict": grade, "detail": None} for name, grade in so_far if grade != "pass"
    )
    return await visit.render(
        "run.html",
        run=found,
        steps=timeline.steps(history),
        titles=await trends.schedule_titles(access, [found]),
        not_passed=list(islice(not_passed, _FAILURES_WHILE_RUNNING)),
        report=report,
        groups=report and _grouped(report),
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


def _grouped(report: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    comparison = report["comparison"] or {}
    changes = {
        scenario: change for change in ("regressed", "fixed") for scenario in comparison.get(change, ())
    }
    groups: dict[str, list[dict[str, Any]]] = {"regressed": [], "failing": [], "fixed": [], "passing": []}
    for each in report["verdicts"]:
        groups[changes.get(each["scenario"], "passing" if each["verdict"] == "pass" else "failing")].append(
            each
        )
    return groups
