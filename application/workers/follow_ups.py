"""Follows jobs: polls, timeouts, stops, and the last sync before a report."""

from collections.abc import Sequence
from functools import partial

from timekept.application.errors import Unreadable
from timekept.application.ports.agents import AgentClient
from timekept.application.store.tickets import Ticket
from timekept.application.store.transaction import Transaction
from timekept.application.workers.call_cache import CallCache
from timekept.application.workers.dispatcher import Handler, Prepared
from timekept.application.workers.job_checker import JobChecker
from timekept.application.workers.loop import any_of
from timekept.domain.agent.agent import Agent
from timekept.domain.aggregate import AnyEvent
from timekept.domain.run import following
from timekept.domain.run.events import Feed, RunAcknowledged, RunFinished, RunStarted, StopRequested
from timekept.domain.run.following import JobCheck
from timekept.domain.run.run import Run
from timekept.domain.unit_of_work import UnitOfWork
from timekept.domain.values import DISPATCHER

FollowUp = tuple[AgentClient, Run]
_NEEDS_A_CHECK = any_of(RunStarted, RunAcknowledged, RunFinished, StopRequested)


class FollowUps(Handler[FollowUp]):
    names = ("follow-ups", "follow-outcomes")
    phases, routine_phases = ("close",), ("poll",)

    def __init__(self, cache: CallCache, checker: JobChecker) -> None:
        self._cache = cache
        self._checker = checker

    def wakes_on(self, events: Sequence[AnyEvent]) -> bool:
        return _NEEDS_A_CHECK(events)

    def prepare(self, tx: Transaction, due: Sequence[Ticket], via: Feed) -> Prepared[FollowUp]:
        clients = self._cache.clients_for(tx, due)
        return {t.stream: tx.result_or_error(_prepare, tx, t, clients.get(t.agent)) for t in due}

    async def call(self, prepared: FollowUp) -> JobCheck:
        async with self._checker.slot(*prepared) as may_call:
            return await self._checker.check(*prepared) if may_call else JobCheck()

    def record(self, tx: Transaction, prepared: FollowUp, result: JobCheck, still_held: bool) -> None:
        client, run = prepared
        tx.execute(DISPATCHER, partial(record_check, run.stream, client.agent, result))
        if still_held:
            plan_next_check(tx, run.stream, client.agent.stream)


def _prepare(tx: Transaction, ticket: Ticket, client: AgentClient | None) -> FollowUp | None:
    run, agent = tx.peek(Run, ticket.stream), tx.peek(Agent, ticket.agent)
    if not (run and agent and client):
        raise Unreadable("The run, its agent or the agent's key cannot be read.")
    if not tx.execute(DISPATCHER, agent.is_revoked):
        return client, run
    tx.execute(DISPATCHER, lambda uow: following.settle_revoked(uow, uow.at(Run, ticket.stream)))
    plan_next_check(tx, ticket.stream, ticket.agent, key_revoked=True)
    return None


def record_check(stream: str, agent: Agent, check: JobCheck, uow: UnitOfWork) -> None:
    if not agent.is_revoked(uow):
        following.checked(uow, uow.at(Run, stream), check)


def plan_next_check(tx: Transaction, stream: str, agent_stream: str, *, key_revoked: bool = False) -> None:
    """Hand back the lease on a run whose start is settled."""
    run, agent = tx.peek(Run, stream), tx.peek(Agent, agent_stream)
    if run and agent and run.needs_work:
        at = following.next_check_at(tx.now, run, agent, key_revoked=key_revoked)
        phase = "poll" if run.is_open and at != run.deadline_at else "close"
        tx.tickets.update(stream, phase=phase, next_at=at.timestamp(), holder=None, problem=None)
    elif run:
        tx.tickets.delete(stream)
