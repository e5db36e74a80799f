"""The clock: sleeps until something is due, and decides it in batches.

Any number of nodes may run one. They take turns at the log's lock, so there is no leader to lose.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, cast

from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.decider import Decider, agent_stream
from timekept.application.workers.dispatcher import Failed
from timekept.application.workers.loop import IDLE, Burst, Loop
from timekept.domain.aggregate import AnyEvent
from timekept.domain.schedule.events import ScheduleCorrected, ScheduleCreated, ScheduleResumed
from timekept.projections import due_times

_FIRST_BATCH, _MAX_BATCH = 50, 1000  # Small at first, so that the first job starts at once.
_SET_A_NEXT_TIME = (ScheduleCreated, ScheduleResumed, ScheduleCorrected)


class ClockWorker:
    def __init__(self, app: Timekept, decider: Decider, burst: Burst, on_overlap: Callable[[], None]) -> None:
        self.loop = Loop("clock", self._step, wakes_on=self._is_sooner)
        self._app = app
        self._decider = decider
        self._burst = burst
        self._on_overlap = on_overlap
        self._sleeps_until = float("inf")
        self._batch = _FIRST_BATCH

    def _is_sooner(self, events: Sequence[AnyEvent]) -> bool:
        times = (cast(Any, each).next_due_at for each in events if type(each) in _SET_A_NEXT_TIME)
        return any(time and time.timestamp() < self._sleeps_until for time in times)

    async def _step(self) -> float:
        self._sleeps_until = float("inf")
        earliest = await self._app.database.read(due_times.earliest)
        if earliest is None:
            return IDLE
        if (wait := earliest - self._app.clock().timestamp()) > 0:
            self._sleeps_until, self._batch = earliest, _FIRST_BATCH
            return wait
        # What this node cannot decide stays due, so the rest must be decided past it before the step fails.
        failed: Failed = {}
        while await self._decide_next(failed) and failed:
            pass
        for error in failed.values():
            raise error
        return 0

    async def _decide_next(self, failed: Failed) -> bool:
        """Returns whether more may be due."""
        count, overlaps, errors = await self._app.run(partial(self._decide_batch, failed))
        failed |= errors
        if overlaps:
            self._on_overlap()
        if (is_full := count == self._batch) and count > len(errors):
            self._burst.extend()
        self._batch = min(self._batch * 2, _MAX_BATCH) if is_full else _FIRST_BATCH
        return is_full

    def _decide_batch(self, left_out: Collection[str], tx: Transaction) -> tuple[int, bool, Failed]:
        tx.flush()
        due = due_times.due(tx.sql, tx.now, self._batch + len(left_out))
        streams = [stream for stream in due if stream not in left_out][: self._batch]
        checks, failed = self._decider.decide(tx, streams)
        if checks:
            now = tx.now.timestamp()
            tx.queue().request([Ticket(s, agent_stream(each), "overlap", now) for s, each in checks.items()])
        return len(streams), bool(checks), failed
