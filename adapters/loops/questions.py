"""Before a skip for overlap, asks the agent whether the previous run is really still going."""

import asyncio
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Target
from timekept.adapters.agents.turns import AgentSilent
from timekept.adapters.loops.follow_ups import record_examination
from timekept.adapters.loops.loop import IDLE, RecentError
from timekept.adapters.loops.pacer import Pacer
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.errors import DAMAGE
from timekept.adapters.store.store import Store
from timekept.adapters.store.transaction import Transaction
from timekept.domain.commands.firing import LONGEST_QUESTION, Question
from timekept.domain.news import Examination
from timekept.domain.run import Run
from timekept.domain.values import CLOCK

Asks = list[tuple[Question, Target | None]]


class Decided(NamedTuple):
    asks: Asks
    failed: dict[str, Exception]  # By schedule. This node could not decide these, and changed nothing.


Decide = Callable[[Transaction, Sequence[str], Collection[str]], Decided]
_BATCH = 500


class _Answered(NamedTuple):
    question: Question
    target: Target | None
    found: Examination | None


class Questions:
    def __init__(self, store: Store, client: AgentClient, decide: Decide) -> None:
        self.on_answer: Callable[[], None] = lambda: None
        self._store = store
        self._client = client
        self._decide = decide
        self._pacer = Pacer()
        self._open: set[str] = set()
        self._answered: list[_Answered] = []
        self._error = RecentError()

    def put(self, asks: Asks) -> None:
        for question, target in asks:
            if question.schedule.stream not in self._open:
                self._open.add(question.schedule.stream)
                self._pacer.submit(partial(self._ask, question, target))

    async def step(self) -> float:
        """Decide the occurrences whose answers are in."""
        if batch := self._answered[:_BATCH]:
            decided = await self._store.run(partial(self._record_and_decide, batch))
            del self._answered[: len(batch)]
            self._open.difference_update(each.question.schedule.stream for each in batch)
            self.put(decided.asks)
            for error in decided.failed.values():
                self._error.note(error)
        if self._answered:
            return 0
        self._error.reraise()
        return IDLE

    async def close(self) -> None:
        await self._pacer.close()

    async def _ask(self, question: Question, target: Target | None) -> None:
        found = None
        try:
            with suppress(TimeoutError, Unavailable, *DAMAGE):
                found = await self._ask_in_turn(question, target) if target else None
        except Exception as error:
            # A skip must not rest on a bug. The clock soon brings the undecided occurrence back.
            self._open.discard(question.schedule.stream)
            self._error.note(error)
        else:
            self._answered.append(_Answered(question, target, found))
        self.on_answer()

    async def _ask_in_turn(self, question: Question, target: Target) -> Examination | None:
        now = self._store.clock()
        time_left = question.time_left(now).total_seconds()
        try:
            async with self._client.turn(target, question.run, give_up_after=time_left) as may_call:
                return await self._wait_for_answer(question, target) if may_call else None
        except AgentSilent:
            return (
                Examination(past_deadline=True, stop_owed=True)
                if self._is_timed_out(question.run, now)
                else None
            )

    def _is_timed_out(self, run: Run, asked_at: datetime) -> bool:
        """For an agent that stayed silent, and so does not report the job running."""
        is_late = run.status == "running" and asked_at >= run.deadline_at
        return is_late and not self._client.is_stopping(run)

    async def _wait_for_answer(self, question: Question, target: Target) -> Examination | None:
        run, now = question.run, self._store.clock()
        patience = min(LONGEST_QUESTION, question.time_left(now))
        try:
            async with asyncio.timeout(patience.total_seconds()):
                return await self._examine(run, target)
        except TimeoutError:
            is_over = patience == LONGEST_QUESTION and self._is_timed_out(run, now)
            return Examination(past_deadline=True) if is_over else None

    async def _examine(self, run: Run, target: Target) -> Examination | None:
        while run.is_open and (run.status == "declared" or run.awaits_reply):
            await asyncio.sleep(0.1)  # Its start call is giving up, perhaps on another node.
            run = await self._store.get(Run, run.workspace, run.id)
        return await self._client.examine(target, run) if run.is_open else None

    def _record_and_decide(self, batch: list[_Answered], transaction: Transaction) -> Decided:
        transaction.preload(
            stream for each, _, _ in batch for stream in (each.run.stream, each.schedule.stream)
        )
        asked, failed = {}, {}
        for question, target, found in batch:
            try:
                if target and found:
                    with suppress(*DAMAGE):  # Deciding meets the same damage, and sets the schedule aside.
                        transaction.attempt(
                            CLOCK, partial(record_examination, question.run.stream, target, found)
                        )
                asked[question.key] = question.schedule.stream
            except Exception as error:
                transaction.reraise_if_lost(error)
                failed[question.schedule.stream] = error
        decided = self._decide(transaction, sorted(asked.values()), asked)
        return Decided(decided.asks, failed | decided.failed)
