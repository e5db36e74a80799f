"""The clock: sleeps until something is due, and decides it in batches.

Any number of nodes may run one. They take turns at the log's lock, so there is no leader to lose.
"""

import gc
from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby

import structlog

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions
from timekept.adapters.loops.loop import IDLE, Rush
from timekept.adapters.loops.questions import Asks, Questions
from timekept.adapters.store.store import Store
from timekept.adapters.store.transaction import Transaction
from timekept.domain.agent import Agent
from timekept.domain.changes import Changes
from timekept.domain.commands import firing
from timekept.domain.commands.firing import LONGEST_QUESTION, Question
from timekept.domain.run import Run
from timekept.domain.schedule import Schedule
from timekept.domain.values import CLOCK
from timekept.domain.workspace import Workspace
from timekept.projections import due_times

# Small at first, so that the first job starts at once.
_FIRST_BATCH, _LARGEST_BATCH = 50, 1000
_SET_ASIDE_SECONDS = 60
_LAST_MOMENT_SECONDS, _NEAR_SECONDS = 0.05, 2

log = structlog.get_logger()


class ClockLoop:
    def __init__(self, store: Store, client: AgentClient, provisions: Provisions, rush: Rush) -> None:
        self.sleeps_until = float("inf")
        self.questions = Questions(store, client, self._decide)
        self.commit = store.run
        self._store = store
        self._provisions = provisions
        self._rush = rush
        self._batch = _FIRST_BATCH

    async def step(self) -> float:
        if self._batch == _FIRST_BATCH:
            self.sleeps_until = float("inf")
            earliest = await self._store.database.read(due_times.earliest)
            if earliest is None:
                return IDLE
            if (wait := earliest - self._store.clock().timestamp()) > 0:
                self.sleeps_until = earliest
                if _LAST_MOMENT_SECONDS < wait < _NEAR_SECONDS:
                    await self._look_for_burst(wait)
                return earliest - self._store.clock().timestamp()
        count, asks = await self.commit(partial(self._decide_batch, self._batch))
        self.questions.put(asks)
        if count == self._batch:
            self._rush.extend()
            self._batch = min(self._batch * 2, _LARGEST_BATCH)
        else:
            self._batch = _FIRST_BATCH
        return 0

    async def _look_for_burst(self, wait: float) -> None:
        """Routine polls stop a moment ahead of one, or those under way would hold up its first second."""
        until = self._store.clock().timestamp() + _NEAR_SECONDS
        if await self._store.database.read(lambda sql: due_times.are_many(sql, until, _LARGEST_BATCH)):
            self._rush.expect(_NEAR_SECONDS)
            if wait > _NEAR_SECONDS / 4:
                gc.collect(0)  # Or the burst's own objects would set it off.

    def _decide_batch(self, limit: int, transaction: Transaction) -> tuple[int, Asks]:
        transaction.flush()
        streams = due_times.due(transaction.sql, transaction.now, limit)
        return len(streams), self._decide(transaction, streams, ())

    def _decide(self, transaction: Transaction, streams: Sequence[str], asked: Collection[str]) -> Asks:
        load_for_firing(transaction, streams)
        questions: list[Question] = []
        for workspace, group in groupby(streams, lambda stream: stream.partition("/")[0]):
            questions += _decide_together(transaction, workspace, list(group), asked)
        waiting = {question.schedule.stream for question in questions}
        for stream in streams:
            _correct_hint(transaction, stream, stream in waiting)
        streams_of_agents = [Agent.stream_of(each.run.workspace, each.run.agent) for each in questions]
        agents = [agent for stream in streams_of_agents if (agent := transaction.peek(Agent, stream))]
        targets = self._provisions.targets(transaction.sql, agents)
        return [
            (question, targets.get(stream))
            for question, stream in zip(questions, streams_of_agents, strict=True)
        ]


def load_for_firing(transaction: Transaction, streams: Sequence[str]) -> tuple[list[Schedule], list[Agent]]:
    """Load schedules, and all that deciding them reads, in two rounds."""
    transaction.preload(streams)
    schedules = [schedule for stream in streams if (schedule := transaction.peek(Schedule, stream))]
    agents = dict.fromkeys(Agent.stream_of(each.workspace, each.terms.agent) for each in schedules)
    workspaces = [Workspace.stream_of(id, id) for id in dict.fromkeys(each.workspace for each in schedules)]
    runs = [Run.stream_of(each.workspace, each.last_run_id) for each in schedules if each.last_run_id]
    transaction.preload([*agents, *workspaces, *runs])
    return schedules, [agent for stream in agents if (agent := transaction.peek(Agent, stream))]


def _decide_together(
    transaction: Transaction, workspace: str, streams: list[str], asked: Collection[str]
) -> list[Question]:
    ids = [stream.rpartition("/")[2] for stream in streams]
    try:
        return transaction.attempt(CLOCK, lambda changes: firing.decide_due(changes, workspace, ids, asked))
    except Exception as error:
        transaction.reraise_if_lost(error)
        if len(streams) > 1:
            return [
                each
                for stream in streams
                for each in _decide_together(transaction, workspace, [stream], asked)
            ]
        log.error("schedule set aside", schedule_id=ids[0], workspace=workspace, exc_info=error)
        if transaction.peek(Schedule, streams[0]):
            transaction.attempt(CLOCK, partial(_pause, streams[0]))
        return []


def _pause(stream: str, changes: Changes) -> None:
    firing.set_aside(changes, changes.at(Schedule, stream))


def _correct_hint(transaction: Transaction, stream: str, awaits_answer: bool) -> None:
    """Put off a schedule that was due by its hint but is still undecided, so that the clock moves on."""
    schedule, now = transaction.peek(Schedule, stream), transaction.now
    if schedule is None:  # Its own events are unreadable, so it cannot even be paused.
        transaction.due_times.update(stream, wake_at=now.timestamp() + _SET_ASIDE_SECONDS, unreadable=1)
    elif awaits_answer:
        transaction.due_times.update(stream, wake_at=(now + LONGEST_QUESTION).timestamp() + 1)
    elif schedule.next_due_at is None:
        transaction.due_times.update(stream, wake_at=None)
    elif schedule.next_due_at <= now:
        transaction.due_times.update(
            stream, wake_at=schedule.timetable.start_of(schedule.next_due_at).timestamp()
        )
    elif stream not in transaction.changed:
        transaction.due_times.update(stream, wake_at=schedule.next_due_at.timestamp())
