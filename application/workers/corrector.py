"""Finds the schedules that a clock which ran ahead has put off, and corrects them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import structlog

from timekept.application.errors import DAMAGE, Unavailable
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.clock_steps import ClockSteps
from timekept.application.workers.decider import load_for_firing
from timekept.application.workers.loop import IDLE, Burst, Loop, monotonic
from timekept.application.workers.projector import Projector
from timekept.domain.schedule import commands
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.values import CLOCK, CLOCK_SKEW
from timekept.projections import due_times, schedules

# A clock that is behind more firings than this, or reads a time before any release, is taken to be wrong now.
MAX_FIRINGS_AHEAD = 10_000
_EARLIEST_CREDIBLE = datetime(2026, 1, 1, tzinfo=UTC)
RETRY_SECONDS, _EVERY_SECONDS = 30, 300
_BATCH = 200
log = structlog.get_logger()


class Corrector:
    def __init__(
        self, app: Timekept, views: Projector, steps: ClockSteps, burst: Burst, *, may_correct: bool
    ) -> None:
        """A node that may not correct still reports what it finds."""
        self.loop = Loop("corrections", self._step, requires="fit", yields_to=burst)
        self.schedules_ahead = 0
        self.clock_behind_seconds = 0.0
        self._app = app
        self._views = views
        self._steps = steps
        self._may_correct = may_correct
        self._next_at, self._steps_seen = monotonic(), 0

    async def _step(self) -> float:
        if (steps := self._steps.notice()) > self._steps_seen or monotonic() >= self._next_at:
            is_done = await self._look() and not self.schedules_ahead
            self._next_at, self._steps_seen = (
                monotonic() + (_EVERY_SECONDS if is_done else RETRY_SECONDS),
                steps,
            )
        return IDLE

    async def _look(self) -> bool:
        """Returns whether the completed schedules, which only the views list, could be looked at too."""
        now = self._app.clock()
        ahead = await self._app.database.read(partial(due_times.planned_after, moment=now + CLOCK_SKEW))
        is_whole = True
        if self._may_correct and now > _EARLIEST_CREDIBLE:
            ahead = await self._correct(ahead)
            try:
                await self._views.wait_for(await self._app.read(self._app.recorder.head), IDLE)
                query = partial(schedules.completed_after, moment=now + CLOCK_SKEW)
                completed = await self._views.tables.database.read(query)
            except Unavailable:
                completed, is_whole = {}, False
            ahead |= await self._correct(completed)
        self.clock_behind_seconds = max(ahead.values()) - now.timestamp() if ahead else 0.0
        if ahead and not self.schedules_ahead:
            found = {"seconds": round(self.clock_behind_seconds), "schedules": len(ahead)}
            log.error("the clock is behind the log, and some schedules wait for it", **found)
        self.schedules_ahead = len(ahead)
        return is_whole

    async def _correct(self, ahead: dict[str, float]) -> dict[str, float]:
        """Returns those that are still ahead."""
        streams, outcomes = sorted(ahead), dict[str, bool | Exception]()
        for start in range(0, len(streams), _BATCH):
            outcomes |= await self._app.run(partial(_correct_batch, streams[start : start + _BATCH]))
        for outcome in outcomes.values():
            if isinstance(outcome, Exception) and not isinstance(outcome, DAMAGE):
                raise outcome
        return {stream: ahead[stream] for stream, outcome in outcomes.items() if outcome is not True}


def _correct_batch(streams: Sequence[str], tx: Transaction) -> dict[str, bool | Exception]:
    def correct(stream: str) -> bool:
        return tx.execute(
            CLOCK, lambda uow: commands.correct(uow, uow.at(Schedule, stream), MAX_FIRINGS_AHEAD)
        )

    load_for_firing(tx, streams)
    return {stream: tx.result_or_error(correct, stream) for stream in streams}
