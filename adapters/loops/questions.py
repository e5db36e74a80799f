"""Before a skip for overlap, asks the agent whether the previous run is really still going."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from functools import partial

import structlog

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Target
from timekept.adapters.loops.follow_ups import record_examination
from timekept.adapters.loops.loop import IDLE
from timekept.adapters.loops.pacer import Pacer
from timekept.adapters.store.store import Store
from timekept.adapters.store.transaction import Transaction
from timekept.domain.commands.firing import LONGEST_QUESTION, Question
from timekept.domain.news import Examination
from timekept.domain.run import Run
from timekept.domain.values import CLOCK

Asks = list[tuple[Question, Target | None]]
Decide = Callable[[Transaction, Sequence[str], Collection[str]], Asks]
_BATCH = 500
log = structlog.get_logger()


class Questions:
    def __init__(self, store: Store, client: AgentClient, decide: Decide) -> None:
        self.on_answer: Callable[[], None] = lambda: None
        self._store = store
        self._client = client
        self._decide = decide
        self._pacer = Pacer()
        self._open: set[str] = set()
        self._answered: list[tuple[Question, Examination | None]] = []

    def put(self, asks: Asks) -> None:
        for question, target in asks:
            if question.schedule.stream not in self._open:
                self._open.add(question.schedule.stream)
                self._pacer.submit(partial(self._ask, question, target))

    async def step(self) -> float:
        """Decide the occurrences whose answers are in."""
        if batch := self._answered[:_BATCH]:
            asks = await self._store.run(partial(self._record_and_decide, batch))
            del self._answered[: len(batch)]
            self._open.difference_update(question.schedule.stream for question, _ in batch)
            self.put(asks)
        return 0 if self._answered else IDLE

    async def close(self) -> None:
        await self._pacer.close()

    async def _ask(self, question: Question, target: Target | None) -> None:
        run, now = question.run, self._store.clock()
        patience = question.patience(now)
        found = None
        try:
            async with asyncio.timeout(patience.total_seconds()):
                found = await self._examine(run, target)
        except TimeoutError:
            # An agent that stays silent for the whole wait does not report the job running.
            silent = patience == LONGEST_QUESTION and not self._client.is_stopping(run)
            if silent and run.status == "running" and now >= run.deadline_at:
                found = Examination(past_deadline=True)
        except Exception:
            log.exception("could not ask about the previous run", run_id=run.id)
        self._answered.append((question, found))
        self.on_answer()

    async def _examine(self, run: Run, target: Target | None) -> Examination | None:
        while run.is_open and (run.status == "declared" or run.awaits_reply):
            await asyncio.sleep(0.1)  # Its start call is giving up, perhaps on another node.
            run = await self._store.get(Run, run.workspace, run.id)
        return await self._client.examine(target, run) if target and run.is_open else None

    def _record_and_decide(
        self, batch: list[tuple[Question, Examination | None]], transaction: Transaction
    ) -> Asks:
        transaction.preload(stream for each, _ in batch for stream in (each.run.stream, each.schedule.stream))
        asked = set()
        for question, found in batch:
            if found:
                try:
                    transaction.attempt(CLOCK, partial(record_examination, question.run.stream, found))
                except Exception as error:
                    transaction.reraise_if_lost(error)
                    log.exception("could not record an answer", run_id=question.run.id)
            asked.add(question.key)
        return self._decide(transaction, sorted(question.schedule.stream for question, _ in batch), asked)
