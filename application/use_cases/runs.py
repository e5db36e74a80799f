"""Starting, reading and ending runs, and their results and reports."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Literal

import orjson
from pydantic import Field

from timekept.application.audit import reports
from timekept.application.store.transaction import Transaction
from timekept.application.use_cases import restoring
from timekept.application.use_cases import run_schemas as schemas
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.run_schemas import RunDetail, RunResource
from timekept.application.use_cases.schedule_schemas import visible_inputs
from timekept.application.use_cases.schemas import DEFAULT_PAGE, JobInput, Listing, Resource, encrypted
from timekept.domain.errors import Forbidden, NotFound
from timekept.domain.grading.grading import Comparison, Grade, Graded
from timekept.domain.grading.suite import MAX_SCENARIOS
from timekept.domain.run import declaring
from timekept.domain.run.answers import StatusUpdate
from timekept.domain.run.events import Ending, RunFinished
from timekept.domain.run.run import Run
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import Slug, SuiteRef, Text, Value
from timekept.domain.workspace.events import ModelKey
from timekept.domain.workspace.keys import READERS
from timekept.projections import runs as run_view

_PATIENCE_SECONDS = 6


class NewRun(Value):
    agent: Slug
    input: JobInput = Field(default_factory=dict)
    mission_id: Text | None = None
    suite: SuiteRef | None = None


class VerdictBody(Value):
    scenario: Text
    verdict: Grade
    detail: str | None = Field(None, description="The first 4,000 characters are kept.")


class Results(Value):
    verdicts: list[VerdictBody] = Field([], max_length=MAX_SCENARIOS)
    status: Literal["completed", "failed"] | None = None


class ReportedVerdict(Resource):
    scenario: str
    verdict: Grade
    detail: str | None = Field(description="Null for a viewer.")


class Seal(Resource):
    alg: str
    kid: str
    signed_at: str
    signature: str


class Report(Resource):
    workspace: str
    run_id: str
    agent: str
    schedule_id: str | None
    status: Ending
    suite: SuiteRef
    policy_version: str | None
    agent_version: str | None
    model_key: ModelKey
    reported_at: datetime
    supplied_by: list[str]
    verdicts: list[ReportedVerdict]
    missing: list[str] = Field(description="Scenarios that got no verdict.")
    comparison: Comparison | None
    seal: Seal


async def start(access: Access, body: NewRun) -> RunResource:
    access.caller.require("manager")
    restoring.require_confirmed(access)
    id, input = access.new_id(), access.service.vault.encrypt_input(body.input)
    request = declaring.RunRequest(body.agent, body.mission_id, body.suite)
    return await _command(access, lambda uow: declaring.start_now(uow, access.workspace, id, request, input))


async def start_from_schedule(access: Access, id: str) -> RunResource:
    """Start now, with a schedule's values. It causes no skip and does not move the schedule."""
    access.caller.require("manager")
    restoring.require_confirmed(access)
    run_id = access.new_id()
    return await _command(
        access, lambda uow: declaring.start_schedule_now(uow, uow.get(Schedule, access.workspace, id), run_id)
    )


async def cancel(access: Access, id: str) -> RunResource:
    access.caller.require("manager")

    def work(tx: Transaction) -> RunResource:
        found = tx.queue().named([Run.stream_of(access.workspace, id)])
        may_exist, attempts = (found[0].may_have_arrived, found[0].attempts) if found else (False, 0)
        return schemas.of_aggregate(
            access.change(tx, Run, id, Run.cancel, may_exist=may_exist, attempts=attempts)
        )

    await access.command(work)
    stopped = schemas.of_aggregate(await _when(access, id, lambda run: not run.stop_owed))
    if access.idempotency:  # A repeat must get this reply, not the one from before the agent answered.
        await access.app.run(partial(access.idempotency.remember, stopped))
    return stopped


async def take_results(access: Access, id: str, body: Results) -> RunResource:
    """A slice of verdicts, the end of the run, or both. The first verdict on a scenario stands."""
    access.caller.require("manager", "agent")
    vault = access.service.vault
    verdicts = tuple(
        Graded(each.scenario, each.verdict, encrypted(each.detail, vault)) for each in body.verdicts
    )

    def command(uow: UnitOfWork) -> Run:
        run = uow.get(Run, access.workspace, id)
        if not access.caller.may_report_for(run.get_agent(uow)):
            raise Forbidden(f"Only the key that registered {run.agent} reports on its runs.")
        run.take_results(uow, StatusUpdate(body.status, verdicts=verdicts))
        return run

    return await _command(access, command)


async def get(access: Access, id: str) -> RunDetail:
    access.caller.require(*READERS)

    def read() -> RunDetail:
        run = access.app.unit_of_work().get(Run, access.workspace, id)
        state = {**schemas.state_of(run), "attempts": None, "agent_message": _agent_message(access, run)}
        for ticket in access.storage.queue.named([run.stream]) if run.status == "declared" else ():
            state |= {"attempts": ticket.attempts, "problem": ticket.problem}
        state["input"] = visible_inputs(access, [run.input_from]).get(run.input_from)
        return schemas.shown_to(access, RunDetail.model_validate(schemas.fields_of(state)))

    return await access.app.read(read)


async def page(access: Access, *, limit: int = DEFAULT_PAGE, **filters: Any) -> Listing[RunResource]:
    """Filters are `agent`, `schedule`, `status`, `started_by` and `cursor`."""
    access.caller.require(*READERS)
    found = await access.view(lambda sql: run_view.page(sql, access.workspace, limit=limit, **filters))
    return Listing(
        items=[schemas.shown_to(access, schemas.of_row(row)) for row in found.rows], next=found.next
    )


async def report(access: Access, id: str) -> dict[str, Any]:
    """The sealed document, in the shape of `Report`. It is passed on untouched, so that its seal holds."""
    access.caller.require(*READERS)
    run = await _when(access, id, lambda run: not run.report_owed)
    read_seal = partial(access.storage.report_seals.get, stream=run.stream)
    if (seal := await access.app.read(read_seal)) is None and run.grading.has_report:
        await access.service.sealer.catch_up(access.workspace)
        seal = await access.app.read(read_seal)
    if seal is None:
        raise NotFound("report for run", id)
    vault, signed = (access.service.vault, seal.detailed) if access.caller.manages else (None, seal.plain)
    document = await access.app.read(
        lambda: reports.document(access.app.recorder.select_events(run.stream), vault)
    )
    return {**document, "seal": orjson.loads(signed)}


async def _command(access: Access, command: Callable[[UnitOfWork], Run]) -> RunResource:
    return await access.command(lambda tx: schemas.of_aggregate(tx.execute(access.actor, command)))


async def _when(access: Access, id: str, settled: Callable[[Run], bool]) -> Run:
    """The run, after giving a dispatcher, perhaps on another node, a moment to make a call that is owed."""
    run = await access.get(Run, id)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not settled(run):
                await asyncio.sleep(0.05)
                run = await access.get(Run, id)
    return run


def _agent_message(access: Access, run: Run) -> str | None:
    history = (
        access.app.recorder.select_events(run.stream) if access.caller.manages and not run.is_open else ()
    )
    for stored in history:
        event = access.app.mapper.to_domain_event(stored) if stored.topic == RunFinished.TOPIC else None
        if isinstance(event, RunFinished) and event.private:
            return access.service.vault.decrypt_text(event.private.ciphertext)
    return None
