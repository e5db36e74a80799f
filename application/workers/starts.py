"""Starts jobs."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

from timekept.application.ports.agents import AgentClient
from timekept.application.ports.metrics import Metrics
from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.call_cache import CallCache
from timekept.application.workers.dispatcher import Handler, Prepared
from timekept.application.workers.follow_ups import plan_next_check
from timekept.domain.aggregate import Aggregate, AnyEvent
from timekept.domain.grading.suite import scenarios_of
from timekept.domain.run import starting
from timekept.domain.run.answers import NO_ANSWER, Answer, Failure, StatusUpdate
from timekept.domain.run.events import Feed, RunDeclared
from timekept.domain.run.run import Run
from timekept.domain.run.starting import Attempts
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import DISPATCHER
from timekept.domain.workspace.workspace import Workspace
from timekept.projections.tables import moment


class Start(NamedTuple):
    run: Run
    attempts: Attempts
    client: AgentClient
    input: bytes
    scenarios: Sequence[str]


class Starts(Handler[Start]):
    names = ("starts", "start-outcomes")
    phases = ("start",)

    def __init__(self, app: Timekept, cache: CallCache, metrics: Metrics) -> None:
        self._app = app
        self._cache = cache
        self._metrics = metrics

    def wakes_on(self, events: Sequence[AnyEvent]) -> bool:
        has_consumer = self._app.consumer_grace > 0
        return any(type(each) is RunDeclared and not (has_consumer and each.schedule_id) for each in events)

    def prepare(self, tx: Transaction, due: Sequence[Ticket], via: Feed) -> Prepared[Start]:
        clients = self._cache.clients_for(tx, due)
        runs = tx.loadable(Run, [ticket.stream for ticket in due])
        inputs = self._cache.inputs(run.input_from for run in runs)

        def prepare_one(ticket: Ticket) -> Start | None:
            check = partial(_check, ticket, _attempts(ticket, tx.now, via), clients.get(ticket.agent), inputs)
            if (start := tx.execute(DISPATCHER, check)) is None:
                plan_next_check(tx, ticket.stream, ticket.agent)
            return start

        return {ticket.stream: tx.result_or_error(prepare_one, ticket) for ticket in due}

    def size(self, prepared: Start) -> int:
        return len(prepared.input)

    async def call(self, prepared: Start) -> Answer:
        """Waits for the agent's handler for as long as the run may last."""
        run, attempts, client, input, scenarios = prepared
        now = attempts.last_at = self._app.clock()
        self._metrics.on_call(run, attempts.via, attempts.count, (now - run.start_at).total_seconds())
        try:
            async with asyncio.timeout(max((run.deadline_at - now).total_seconds(), 1)):
                answer = await client.start(run, input, scenarios)
        except TimeoutError:
            answer = NO_ANSWER
        self._metrics.on_answer(run, attempts.count, answer)
        return answer

    def record(self, tx: Transaction, prepared: Start, result: Answer, still_held: bool) -> None:
        stream, agent = prepared.run.stream, prepared.client.agent
        workspace = tx.peek(Workspace, Workspace.stream_of(agent.workspace, agent.workspace))
        answer = starting.trusted(result, key_revoked=bool(workspace and workspace.has_revoked(agent)))
        # A failure is counted on the attempts, and this may be run again.
        attempts = replace(prepared.attempts) if isinstance(answer, Failure) else prepared.attempts
        own_job_id = (
            answer.job_id if isinstance(answer, StatusUpdate) and answer.job_id != prepared.run.id else None
        )
        early = tx.storage.early_updates.get(agent=agent.stream, job_id=own_job_id) if own_job_id else None

        def record(uow: UnitOfWork) -> datetime | None:
            run = uow.at(Run, stream)
            if isinstance(answer, Failure) and not still_held and run.is_open:
                return None  # Another node has the run now, and gives up or not.
            retry_at = starting.answered(uow, run, attempts, answer)
            # An update from before the run was declared was about another job with the same id.
            if early and early.position >= self._app.recorder.select_at([(stream, 1)])[0].id:
                run.take_update(uow, StatusUpdate(early.status, message=early.message), "agent_event")
            return retry_at

        retry_at = tx.execute(DISPATCHER, record)
        if early:
            tx.storage.early_updates.remove(agent=early.agent, job_id=early.job_id)
        if own_job_id:
            tx.tickets.update(stream, job_id=own_job_id)
        if still_held and retry_at and isinstance(answer, Failure):
            tx.tickets.update(
                stream,
                next_at=retry_at.timestamp(),
                holder=None,
                error_count=attempts.errors,
                first_at=attempts.first_at.timestamp(),
                job_may_exist=int(attempts.job_may_exist),
                problem=answer.reason,
            )
        elif still_held:
            plan_next_check(tx, stream, agent.stream)


def _attempts(ticket: Ticket, now: datetime, via: Feed) -> Attempts:
    first_at = min(moment(ticket.first_at), now) if ticket.first_at else now
    return Attempts(ticket.attempts + 1, ticket.error_count, first_at, now, ticket.may_have_arrived, via)


def _check(
    ticket: Ticket, attempts: Attempts, client: AgentClient | None, inputs: dict[str, bytes], uow: UnitOfWork
) -> Start | None:
    run = uow.at(Run, ticket.stream)
    if not starting.may_call(uow, run, attempts):
        return None
    if client is None or run.input_from not in inputs:
        uow.at(Aggregate, run.input_from)  # Raises if a newer release wrote the input's event.
        starting.answered(uow, run, attempts, Failure("cannot_process", "no", "no"))
        return None
    return Start(run, attempts, client, inputs[run.input_from], scenarios_of(uow, run.workspace, run.suite))
