"""Before a skip for overlap, asks the agent whether the previous run is really still going."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial

from timekept.application.errors import DAMAGE, Unavailable
from timekept.application.ports.agents import AgentClient
from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.call_cache import CallCache
from timekept.application.workers.call_limit import AgentSilent
from timekept.application.workers.decider import Decider, agent_stream
from timekept.application.workers.dispatcher import Handler, Prepared
from timekept.application.workers.follow_ups import record_check
from timekept.application.workers.job_checker import JobChecker
from timekept.domain.agent.agent import Agent
from timekept.domain.run import following
from timekept.domain.run.events import Feed
from timekept.domain.run.following import JobCheck
from timekept.domain.run.run import Run
from timekept.domain.schedule.firing import MAX_OVERLAP_CHECK, OverlapCheck
from timekept.domain.values import CLOCK

Pending = tuple[OverlapCheck, AgentClient | None]


class OverlapChecks(Handler[Pending]):
    names = ("overlap-checks", "overlap-outcomes")
    phases = ("overlap",)
    # An occurrence waits for the check, and making it twice does no harm.
    lease_seconds, keeps_results = 6, False

    def __init__(self, app: Timekept, decider: Decider, cache: CallCache, checker: JobChecker) -> None:
        self._app = app
        self._decider = decider
        self._cache = cache
        self._checker = checker

    def prepare(self, tx: Transaction, due: Sequence[Ticket], via: Feed) -> Prepared[Pending]:
        """Deciding again shows which checks are still needed."""
        checks, failed = self._decider.decide(tx, sorted(ticket.stream for ticket in due))
        agents = {stream: agent_stream(check) for stream, check in checks.items()}
        clients = self._cache.clients(tx.loadable(Agent, agents.values()))
        prepared = {stream: (check, clients.get(agents[stream])) for stream, check in checks.items()}
        for ticket in due:
            if ticket.stream not in checks and ticket.stream not in failed:
                tx.tickets.delete(ticket.stream)
        return {ticket.stream: prepared.get(ticket.stream) or failed.get(ticket.stream) for ticket in due}

    async def call(self, prepared: Pending) -> JobCheck:
        """No answer leads to a skip. A bug must not, so it is raised, and the check is made again."""
        check, client = prepared
        with suppress(TimeoutError, Unavailable, *DAMAGE):
            if client:
                return await self._ask_in_a_slot(check, client)
        return JobCheck()

    def record(self, tx: Transaction, prepared: Pending, result: JobCheck, still_held: bool) -> None:
        (check, client), stream = prepared, prepared[0].schedule.stream
        if client:
            with suppress(*DAMAGE):  # Deciding meets the same damage, and sets the schedule aside.
                tx.execute(CLOCK, partial(record_check, check.run.stream, client.agent, result))
        checks, failed = self._decider.decide(tx, [stream], [check.key])
        if failed:
            raise failed[stream]
        if still_held and checks:  # A later occurrence has come due meanwhile.
            tx.tickets.update(stream, next_at=tx.now.timestamp(), holder=None)
        elif still_held:
            tx.tickets.delete(stream)

    async def _ask_in_a_slot(self, check: OverlapCheck, client: AgentClient) -> JobCheck:
        now = self._app.clock()
        try:
            async with self._checker.slot(
                client, check.run, check.time_left(now).total_seconds()
            ) as may_call:
                return await self._wait_for_answer(check, client) if may_call else JobCheck()
        except AgentSilent:
            return JobCheck(past_deadline=self._is_timed_out(check.run, now), stop_owed=True)

    async def _wait_for_answer(self, check: OverlapCheck, client: AgentClient) -> JobCheck:
        run, now = check.run, self._app.clock()
        patience = min(MAX_OVERLAP_CHECK, check.time_left(now))
        try:
            async with asyncio.timeout(patience.total_seconds()):
                while run.is_starting:
                    await asyncio.sleep(0.1)  # Its start call is giving up, perhaps on another node.
                    run = await self._app.get(Run, run.workspace, run.id)
                return await self._checker.check(client, run) if run.is_open else JobCheck()
        except TimeoutError:
            return JobCheck(
                past_deadline=patience == MAX_OVERLAP_CHECK and self._is_timed_out(check.run, now)
            )

    def _is_timed_out(self, run: Run, asked_at: datetime) -> bool:
        """For an agent that stayed silent, and so does not report the job running."""
        is_late = run.status == "running" and following.is_timed_out(run, asked_at)
        return is_late and not self._checker.is_stopping(run)
