"""The errand of following jobs: polls, timeouts, stops, and the last sync before a report."""

from collections.abc import Sequence
from functools import partial

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions, Target
from timekept.adapters.loops.dispatcher import set_aside
from timekept.adapters.store.log import Unreadable
from timekept.adapters.store.tickets import Ticket
from timekept.adapters.store.transaction import Transaction
from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import following
from timekept.domain.news import Examination
from timekept.domain.run import Feed, Run
from timekept.domain.values import DISPATCHER

FollowUp = tuple[Target, Run]


class FollowUps:
    def __init__(self, client: AgentClient, provisions: Provisions) -> None:
        self._client = client
        self._provisions = provisions

    def prepare(self, transaction: Transaction, due: Sequence[Ticket], via: Feed) -> dict[str, FollowUp]:
        targets = self._provisions.targets(transaction.sql, agents_of(transaction, due))
        follow_ups = {}
        for ticket in due:
            run, target = transaction.peek(Run, ticket.stream), targets.get(ticket.agent)
            if run and target:
                follow_ups[ticket.stream] = target, run
            else:
                set_aside(
                    transaction, ticket, Unreadable("The run, its agent or the agent's key cannot be read.")
                )
        return follow_ups

    def size(self, prepared: FollowUp) -> int:
        return 0

    async def call(self, prepared: FollowUp) -> Examination:
        return await self._client.examine(*prepared)

    def record(
        self, transaction: Transaction, prepared: FollowUp, result: Examination | None, *, still_held: bool
    ) -> None:
        target, run = prepared
        if result is None:
            raise Unreadable("The call ended in a fault of ours.")
        transaction.attempt(DISPATCHER, partial(record_examination, run.stream, result))
        if still_held:
            plan_next_look(transaction, run.stream, target.agent.stream)


def record_examination(stream: str, found: Examination, changes: Changes) -> None:
    following.examined(changes, changes.at(Run, stream), found)


def agents_of(transaction: Transaction, due: Sequence[Ticket]) -> list[Agent]:
    """Load the tickets' runs and agents together, and return the agents."""
    streams = dict.fromkeys(ticket.agent for ticket in due)
    transaction.preload([*streams, *(ticket.stream for ticket in due)])
    return [agent for stream in streams if (agent := transaction.peek(Agent, stream))]


def plan_next_look(transaction: Transaction, stream: str, agent_stream: str) -> None:
    """Hand back the lease on a run whose start is settled."""
    run, agent = transaction.peek(Run, stream), transaction.peek(Agent, agent_stream)
    if run and agent and run.needs_work:
        look_at = following.next_look_at(transaction.now, run, agent)
        phase = "poll" if run.is_open and look_at != run.deadline_at else "close"
        transaction.tickets.update(
            stream, phase=phase, next_at=look_at.timestamp(), holder=None, problem=None
        )
    elif run:
        transaction.tickets.delete(stream)
