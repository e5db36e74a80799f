"""The errand of following jobs: polls, timeouts, stops, and the last sync before a report."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions, Target
from timekept.adapters.store.errors import Unreadable
from timekept.adapters.store.tickets import Ticket
from timekept.adapters.store.transaction import Transaction
from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import following, revocation
from timekept.domain.news import Examination
from timekept.domain.run import Feed, Run
from timekept.domain.values import DISPATCHER
from timekept.domain.workspace import Workspace

FollowUp = tuple[Target, Run]


class FollowUps:
    def __init__(self, client: AgentClient, provisions: Provisions) -> None:
        self._client = client
        self._provisions = provisions

    def prepare(
        self, transaction: Transaction, due: Sequence[Ticket], via: Feed
    ) -> dict[str, FollowUp | Exception]:
        targets = self._provisions.targets(transaction.sql, agents_of(transaction, due))
        follow_ups: dict[str, FollowUp | Exception] = {}
        for ticket in due:
            try:
                if follow_up := _prepare(transaction, ticket, targets.get(ticket.agent)):
                    follow_ups[ticket.stream] = follow_up
            except Exception as error:
                transaction.reraise_if_lost(error)
                follow_ups[ticket.stream] = error
        return follow_ups

    def size(self, prepared: FollowUp) -> int:
        return 0

    async def call(self, prepared: FollowUp) -> Examination:
        async with self._client.turn(*prepared) as may_call:
            return await self._client.examine(*prepared) if may_call else Examination()

    def record(
        self, transaction: Transaction, prepared: FollowUp, result: Examination, *, still_held: bool
    ) -> None:
        target, run = prepared
        transaction.attempt(DISPATCHER, partial(record_examination, run.stream, target, result))
        if still_held:
            plan_next_look(transaction, run.stream, target.agent.stream)


def _prepare(transaction: Transaction, ticket: Ticket, target: Target | None) -> FollowUp | None:
    run, agent = transaction.peek(Run, ticket.stream), transaction.peek(Agent, ticket.agent)
    if not (run and agent and target):
        raise Unreadable("The run, its agent or the agent's key cannot be read.")

    def settle_if_revoked(changes: Changes) -> bool:
        if is_revoked := revocation.affects(changes, agent):
            revocation.settle(changes, changes.at(Run, ticket.stream))
        return is_revoked

    if transaction.attempt(DISPATCHER, settle_if_revoked):
        plan_next_look(transaction, ticket.stream, ticket.agent, not_before=following.FIRST_POLL)
        return None
    return target, run


def record_examination(stream: str, target: Target, found: Examination, changes: Changes) -> None:
    if not revocation.affects(changes, target.agent):
        following.examined(changes, changes.at(Run, stream), found)


def agents_of(transaction: Transaction, due: Sequence[Ticket]) -> list[Agent]:
    """Load the tickets' runs, agents and workspaces together, and return the agents."""
    streams = dict.fromkeys(ticket.agent for ticket in due)
    workspaces = (Workspace.stream_of(id, id) for id in {stream.partition("/")[0] for stream in streams})
    transaction.preload([*streams, *workspaces, *(ticket.stream for ticket in due)])
    return transaction.loadable(Agent, streams)


def plan_next_look(
    transaction: Transaction, stream: str, agent_stream: str, not_before: timedelta = timedelta()
) -> None:
    """Hand back the lease on a run whose start is settled."""
    run, agent = transaction.peek(Run, stream), transaction.peek(Agent, agent_stream)
    if run and agent and run.needs_work:
        look_at = following.next_look_at(transaction.now, run, agent)
        if not_before and not run.is_open:
            look_at = max(look_at, transaction.now + not_before)
        phase = "poll" if run.is_open and look_at != run.deadline_at else "close"
        transaction.tickets.update(
            stream, phase=phase, next_at=look_at.timestamp(), holder=None, problem=None
        )
    elif run:
        transaction.tickets.delete(stream)
