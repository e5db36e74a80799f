"""Starting, reading and ending runs, and their results and reports."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

import orjson
from pydantic import Field

from timekept.adapters.agents.replies import encrypted
from timekept.adapters.audit import reports
from timekept.adapters.operations import restoring
from timekept.adapters.operations import run_shapes as shapes
from timekept.adapters.operations.access import READERS, Access
from timekept.adapters.operations.run_shapes import RunDetail, RunResource
from timekept.adapters.operations.schedule_shapes import visible_inputs
from timekept.adapters.operations.shapes import DEFAULT_PAGE, JobInput, Listing, Resource
from timekept.adapters.store import log, tickets
from timekept.adapters.store.transaction import Transaction
from timekept.domain.changes import Changes
from timekept.domain.commands import declaring, ending, following
from timekept.domain.errors import Forbidden, NotFound
from timekept.domain.news import Graded, News
from timekept.domain.run import Comparison, Ending, Grade, Run, RunFinished
from timekept.domain.schedule import Schedule
from timekept.domain.suite import MOST_SCENARIOS
from timekept.domain.values import Slug, SuiteRef, Text, Value
from timekept.domain.workspace import ModelKey
from timekept.projections import runs as run_view
from timekept.projections.tables import Sql, one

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
    verdicts: list[VerdictBody] = Field([], max_length=MOST_SCENARIOS)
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
    order = declaring.Order(body.agent, body.mission_id, body.suite)
    return await _command(access, lambda c: declaring.start_now(c, access.workspace, id, order, input))


async def start_from_schedule(access: Access, schedule_id: str) -> RunResource:
    access.caller.require("manager")
    restoring.require_confirmed(access)
    id = access.new_id()
    return await _command(
        access, lambda c: declaring.start_schedule_now(c, c.get(Schedule, access.workspace, schedule_id), id)
    )


async def cancel(access: Access, id: str) -> RunResource:
    access.caller.require("manager")

    def work(tx: Transaction) -> RunResource:
        tx.flush()
        found = tickets.named(tx.sql, [Run.stream_of(access.workspace, id)])
        may_exist, attempts = (found[0].may_have_arrived, found[0].attempts) if found else (False, 0)
        run = tx.attempt(
            access.actor,
            lambda c: ending.cancel(
                c, c.get(Run, access.workspace, id), may_exist=may_exist, attempts=attempts
            ),
        )
        return shapes.of_aggregate(run)

    await access.command(work)
    return shapes.of_aggregate(await _once(access, id, lambda run: not run.stop_owed))


async def take_results(access: Access, id: str, body: Results) -> RunResource:
    access.caller.require("manager", "agent")
    vault = access.service.vault
    verdicts = tuple(
        Graded(each.scenario, each.verdict, encrypted(each.detail, vault)) for each in body.verdicts
    )

    def command(changes: Changes) -> Run:
        run = changes.get(Run, access.workspace, id)
        if not may_report(access, ending.agent_of(changes, run).owner_key_id):
            raise Forbidden(f"Only the key that registered {run.agent} reports on its runs.")
        return following.take_results(changes, run, News(body.status, verdicts=verdicts))

    return await _command(access, command)


def may_report(access: Access, owner_key_id: str) -> bool:
    return access.manages or access.caller.key_id == owner_key_id


async def get(access: Access, id: str) -> RunDetail:
    access.caller.require(*READERS)

    def read(sql: Sql) -> RunDetail:
        run = access.service.store.changes_on(sql).get(Run, access.workspace, id)
        state = {**shapes.state_of(run), "attempts": None, "agent_message": _agent_message(access, sql, run)}
        for ticket in tickets.named(sql, [run.stream]) if run.status == "declared" else ():
            state |= {"attempts": ticket.attempts, "problem": ticket.problem}
        state["input"] = visible_inputs(access, sql, [run.input_from]).get(run.input_from)
        return shapes.shown_to(access, RunDetail.model_validate(shapes.fields_of(state)))

    return await access.read(read)


async def page(access: Access, *, limit: int = DEFAULT_PAGE, **filters: Any) -> Listing[RunResource]:
    """Filters are `agent`, `schedule`, `status`, `started_by` and `cursor`."""
    access.caller.require(*READERS)
    found = await access.view(lambda sql: run_view.page(sql, access.workspace, limit=limit, **filters))
    return Listing(items=[shapes.shown_to(access, shapes.of_row(row)) for row in found.rows], next=found.next)


async def report(access: Access, id: str) -> dict[str, Any]:
    """The sealed document, in the shape of `Report`. It is passed on untouched, so that its seal holds."""
    access.caller.require(*READERS)
    run = await _once(access, id, lambda run: not run.report_owed)
    query = f"SELECT {'detailed' if access.manages else 'plain'} FROM report_seals WHERE stream = ?"
    seal = await access.read(lambda sql: one(sql, query, (run.stream,)))
    if run.has_report and seal is None:
        await access.service.sealer.catch_up()
        seal = await access.read(lambda sql: one(sql, query, (run.stream,)))
    if seal is None:
        raise NotFound("report for run", id)
    vault = access.service.vault if access.manages else None
    return {
        **await access.read(lambda sql: reports.document(sql, run.stream, vault)),
        "seal": orjson.loads(seal),
    }


async def _command(access: Access, command: Callable[[Changes], Run]) -> RunResource:
    return await access.command(lambda tx: shapes.of_aggregate(tx.attempt(access.actor, command)))


async def _once(access: Access, id: str, settled: Callable[[Run], bool]) -> Run:
    """The run, after giving a dispatcher, perhaps on another node, a moment to make a call that is owed."""
    store = access.service.store
    run = await store.get(Run, access.workspace, id)
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not settled(run):
                await asyncio.sleep(0.05)
                run = await store.get(Run, access.workspace, id)
    return run


def _agent_message(access: Access, sql: Sql, run: Run) -> str | None:
    for entry in log.history(sql, run.stream) if access.manages and not run.is_open else ():
        if (
            entry.topic == RunFinished.TOPIC
            and isinstance(event := entry.event(), RunFinished)
            and event.private
        ):
            return access.service.vault.decrypt_text(event.private.ciphertext)
    return None
