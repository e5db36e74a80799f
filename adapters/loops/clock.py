"""The clock: sleeps until something is due, and decides it in batches.

Any number of nodes may run one. They take turns at the log's lock, so there is no leader to lose.
"""

import gc
from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import groupby

import structlog

from timekept.adapters.agents.client import AgentClient
from timekept.adapters.agents.targets import Provisions
from timekept.adapters.loops.clock_steps import ClockSteps
from timekept.adapters.loops.loop import IDLE, Rush
from timekept.adapters.loops.questions import Decided, Questions
from timekept.adapters.store.errors import DAMAGE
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
        self._steps = ClockSteps(store.clock())

    async def step(self) -> float:
        self._steps.note(self._store.clock())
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
        # What this node cannot decide stays due, so the rest must be decided past it before the step fails.
        failed: dict[str, Exception] = {}
        while await self._decide_next(failed) and failed:
            pass
        for error in failed.values():
            raise error
        return 0

    async def _decide_next(self, failed: dict[str, Exception]) -> bool:
        """Returns whether more may be due."""
        count, decided = await self.commit(partial(self._decide_batch, self._batch, failed))
        self.questions.put(decided.asks)
        failed |= decided.failed
        if is_full := count == self._batch:
            if count > len(decided.failed):
                self._rush.extend()
            self._batch = min(self._batch * 2, _LARGEST_BATCH)
        else:
            self._batch = _FIRST_BATCH
        return is_full

    async def _look_for_burst(self, wait: float) -> None:
        """Routine polls stop a moment ahead of one, or those under way would hold up its first second."""
        until = self._store.clock().timestamp() + _NEAR_SECONDS
        if await self._store.database.read(lambda sql: due_times.are_many(sql, until, _LARGEST_BATCH)):
            self._rush.expect(_NEAR_SECONDS)
            if wait > _NEAR_SECONDS / 4:
                gc.collect(0)  # Or the burst's own objects would set it off.

    def _decide_batch(
        self, limit: int, left_out: Collection[str], transaction: Transaction
    ) -> tuple[int, Decided]:
        transaction.flush()
        due = due_times.due(transaction.sql, transaction.now, limit + len(left_out))
        streams = [stream for stream in due if stream not in left_out][:limit]
        return len(streams), self._decide(transaction, streams, ())

    def _decide(self, transaction: Transaction, streams: Sequence[str], asked: Collection[str]) -> Decided:
        load_for_firing(transaction, streams)
        questions: list[Question] = []
        failed: dict[str, Exception] = {}
        self._steps.note(self._store.clock())  # It may have jumped since the step began.
        decide = partial(firing.decide_due, asked=asked, jump=self._steps.last_jump)
        for workspace, group in groupby(streams, lambda stream: stream.partition("/")[0]):
            questions += _decide_together(transaction, decide, workspace, list(group), failed)
        waiting = {question.schedule.stream for question in questions}
        for stream in streams:
            if stream not in failed:
                _correct_hint(transaction, stream, stream in waiting)
        streams_of_agents = [Agent.stream_of(each.run.workspace, each.run.agent) for each in questions]
        targets = self._provisions.targets(transaction.sql, transaction.loadable(Agent, streams_of_agents))
        return Decided(list(zip(questions, map(targets.get, streams_of_agents), strict=True)), failed)


def load_for_firing(transaction: Transaction, streams: Sequence[str]) -> tuple[list[Schedule], list[Agent]]:
    """Load schedules, and all that deciding them reads, in two rounds."""
    schedules = transaction.loadable(Schedule, streams)
    agents = dict.fromkeys(Agent.stream_of(each.workspace, each.terms.agent) for each in schedules)
    workspaces = [Workspace.stream_of(id, id) for id in dict.fromkeys(each.workspace for each in schedules)]
    runs = [Run.stream_of(each.workspace, each.last_run_id) for each in schedules if each.last_run_id]
    transaction.preload([*agents, *workspaces, *runs])
    return schedules, transaction.loadable(Agent, agents)


def _decide_together(
    transaction: Transaction,
    decide: Callable[[Changes, str, list[str]], list[Question]],
    workspace: str,
    streams: list[str],
    failed: dict[str, Exception],
) -> list[Question]:
    """Only damage sets a schedule aside. One that meets a bug or a newer event is put in `failed`, unchanged."""
    ids = [stream.rpartition("/")[2] for stream in streams]
    try:
        return transaction.attempt(CLOCK, lambda changes: decide(changes, workspace, ids))
    except Exception as error:
        transaction.reraise_if_lost(error)
        if len(streams) > 1:
            return [
                each
                for stream in streams
                for each in _decide_together(transaction, decide, workspace, [stream], failed)
            ]
        if not isinstance(error, DAMAGE):
            failed[streams[0]] = error
            return []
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
        transaction.due_times.update(stream, wakes_at=now.timestamp() + _SET_ASIDE_SECONDS, unreadable=1)
    elif awaits_answer:
        transaction.due_times.update(stream, wakes_at=(now + LONGEST_QUESTION).timestamp() + 1)
    elif schedule.next_due_at is None:
        transaction.due_times.update(stream, wakes_at=None)
    elif schedule.next_due_at <= now:
        transaction.due_times.update(
            stream, wakes_at=schedule.timetable.start_of(schedule.next_due_at).timestamp()
        )
    elif stream not in transaction.changed:
        transaction.due_times.update(stream, wakes_at=schedule.next_due_at.timestamp())
