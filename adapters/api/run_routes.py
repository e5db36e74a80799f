"""Runs, results and reports."""

from fastapi.responses import JSONResponse

from timekept.adapters.api.middleware import Authorized, Cursor, Id, Limit, router
from timekept.application.use_cases import runs
from timekept.application.use_cases.run_schemas import RunResource
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Listing
from timekept.domain.run.events import StartedBy
from timekept.domain.run.run import RunStatus
from timekept.domain.workspace.keys import READERS

managers, readers = router("manager"), router(*READERS)
reporters = router("manager", "agent", repair_body=True)
ROUTERS = (managers, reporters, readers)

managers.expose("POST /runs", "start_run", runs.start, 201)
managers.expose("POST /schedules/{id}/run", "start_run_like_schedule", runs.start_from_schedule, 201)
managers.expose("POST /runs/{id}/cancel", "cancel_run", runs.cancel)
reporters.expose("POST /runs/{id}/results", "report_results", runs.take_results)
readers.expose("GET /runs/{id}", "get_run", runs.get)


@readers.get("/runs")
async def list_runs(
    access: Authorized,
    agent: Id = None,
    schedule: Id = None,
    status: RunStatus | None = None,
    started_by: StartedBy | None = None,
    limit: Limit = DEFAULT_PAGE,
    cursor: Cursor = None,
) -> Listing[RunResource]:
    filters = {"agent": agent, "schedule": schedule, "status": status, "started_by": started_by}
    return await runs.page(access, limit=limit, cursor=cursor, **filters)


@readers.get("/runs/{id}/report", response_model=runs.Report)
async def get_report(access: Authorized, id: str) -> JSONResponse:
    return JSONResponse(await runs.report(access, id))
