"""Runs, results and reports."""

from fastapi.responses import JSONResponse

from timekept.adapters.api.middleware import Authorized, Cursor, Id, Limit, router
from timekept.application.use_cases import runs
from timekept.application.use_cases.run_schemas import RunDetail, RunResource
from timekept.application.use_cases.schemas import DEFAULT_PAGE, Listing
from timekept.domain.run.events import StartedBy
from timekept.domain.run.run import RunStatus
from timekept.domain.workspace.keys import READERS

managers, readers = router("manager"), router(*READERS)
reporters = router("manager", "agent", repair_body=True)
ROUTERS = (managers, reporters, readers)


@managers.post("/runs", status_code=201)
async def start_run(access: Authorized, body: runs.NewRun) -> RunResource:
    return await runs.start(access, body)


@managers.post("/schedules/{id}/run", status_code=201)
async def start_run_like_schedule(access: Authorized, id: str) -> RunResource:
    """Start now, with a schedule's values. It causes no skip and does not move the schedule."""
    return await runs.start_from_schedule(access, id)


@managers.post("/runs/{id}/cancel")
async def cancel_run(access: Authorized, id: str) -> RunResource:
    return await runs.cancel(access, id)


@reporters.post("/runs/{id}/results")
async def report_results(access: Authorized, id: str, body: runs.Results) -> RunResource:
    """A slice of verdicts, the end of the run, or both. The first verdict on a scenario stands."""
    return await runs.take_results(access, id, body)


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


@readers.get("/runs/{id}")
async def get_run(access: Authorized, id: str) -> RunDetail:
    return await runs.get(access, id)


@readers.get("/runs/{id}/report", response_model=runs.Report)
async def get_report(access: Authorized, id: str) -> JSONResponse:
    return JSONResponse(await runs.report(access, id))
