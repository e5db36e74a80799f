"""The errand of starting jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions, Target
from timekept.adapters.agents.transport import LOST
from timekept.adapters.loops.follow_ups import agents_of, plan_next_look
from timekept.adapters.metrics import Metrics
from timekept.adapters.store import early_news
from timekept.adapters.store.store import Clock
from timekept.adapters.store.tickets import Ticket
from timekept.adapters.store.transaction import Transaction
from timekept.domain.base import Aggregate
from timekept.domain.changes import Changes
from timekept.domain.commands import following, starting, workspaces
from timekept.domain.news import Answer, Attempts, Failure, News
from timekept.domain.run import Feed, Run
from timekept.domain.values import DISPATCHER
from timekept.domain.workspace import Workspace
from timekept.projections.tables import moment


@dataclass(slots=True)
class Start:
    run: Run
    attempts: Attempts
    target: Target
    input: bytes
    scenarios: Sequence[str]


class Starts:
    def __init__(self, client: AgentClient, provisions: Provisions, clock: Clock, metrics: Metrics) -> None:
        self._client = client
        self._provisions = provisions
        self._clock = clock
        self._metrics = metrics

    def prepare(
        self, transaction: Transaction, due: Sequence[Ticket], via: Feed
    ) -> dict[str, Start | Exception]:
        targets = self._provisions.targets(transaction.sql, agents_of(transaction, due))
        runs = transaction.loadable(Run, [ticket.stream for ticket in due])
        inputs = self._provisions.inputs(transaction.sql, (run.input_from for run in runs))
        starts: dict[str, Start | Exception] = {}
        for ticket in due:
            check = partial(
                _check, ticket, _attempts(ticket, transaction.now, via), targets.get(ticket.agent), inputs
            )
            try:
                if start := transaction.attempt(DISPATCHER, check):
                    starts[ticket.stream] = start
                else:
                    plan_next_look(transaction, ticket.stream, ticket.agent)
            except Exception as error:
                transaction.reraise_if_lost(error)
                starts[ticket.stream] = error
        return starts

    def size(self, prepared: Start) -> int:
        return len(prepared.input)

    async def call(self, prepared: Start) -> Answer:
        run, attempts = prepared.run, prepared.attempts
        attempts.last_at = self._clock()
        self._metrics.on_call(
            run, attempts.via, attempts.count, (attempts.last_at - run.start_at).total_seconds()
        )
        answer = await self._client.start(prepared.target, run, prepared.input, prepared.scenarios)
        self._metrics.on_answer(run, attempts.count, answer)
        return answer

    def record(self, transaction: Transaction, prepared: Start, result: Answer, *, still_held: bool) -> None:
        answer = _unless_revoked(transaction, prepared.target, result)
        stream, agent = prepared.run.stream, prepared.target.agent.stream
        # A failure is counted on the attempts, and this may be run again.
        attempts = replace(prepared.attempts) if isinstance(answer, Failure) else prepared.attempts
        own_job_id = answer.job_id if isinstance(answer, News) and answer.job_id != prepared.run.id else None
        early = early_news.find(transaction.sql, agent, own_job_id, stream) if own_job_id else None

        def record(changes: Changes) -> datetime | None:
            run = changes.at(Run, stream)
            if isinstance(answer, Failure) and not still_held and run.is_open:
                return None  # Another node has the run now, and gives up or not.
            retry_at = starting.answered(changes, run, attempts, answer)
            if early:
                following.hear(changes, run, early, "agent_event")
            return retry_at

        retry_at = transaction.attempt(DISPATCHER, record)
        if early and own_job_id:
            early_news.forget(transaction.sql, agent, own_job_id)
        if own_job_id:
            transaction.tickets.update(stream, job_id=own_job_id)
        if not still_held:
            return
        if retry_at and isinstance(answer, Failure):
            transaction.tickets.update(
                stream,
                next_at=retry_at.timestamp(),
                holder=None,
                error_count=attempts.errors,
                first_at=attempts.first_at.timestamp(),
                job_may_exist=int(attempts.job_may_exist),
                problem=answer.reason,
            )
        else:
            plan_next_look(transaction, stream, agent)


def _unless_revoked(transaction: Transaction, target: Target, answer: Answer) -> Answer:
    """What a handler said counts for nothing if its agent's key was revoked meanwhile."""
    id = target.agent.workspace
    workspace = transaction.peek(Workspace, Workspace.stream_of(id, id))
    if workspace is None or not workspace.has_revoked(target.agent):
        return answer
    return answer if isinstance(answer, Failure) and answer.reached_handler == "no" else LOST


def _attempts(ticket: Ticket, now: datetime, via: Feed) -> Attempts:
    first_at = min(moment(ticket.first_at), now) if ticket.first_at else now
    return Attempts(ticket.attempts + 1, ticket.error_count, first_at, now, ticket.may_have_arrived, via)


def _check(
    ticket: Ticket, attempts: Attempts, target: Target | None, inputs: dict[str, bytes], changes: Changes
) -> Start | None:
    run = changes.at(Run, ticket.stream)
    if not starting.may_call(changes, run, attempts):
        return None
    if target is None or run.input_from not in inputs:
        changes.at(Aggregate, run.input_from)  # Raises if a newer release wrote the input's event.
        starting.answered(changes, run, attempts, Failure("cannot_process", "no", "no"))
        return None
    scenarios = workspaces.named_suite(changes, run.workspace, run.suite).scenarios if run.suite else ()
    return Start(run, attempts, target, inputs[run.input_from], scenarios)
