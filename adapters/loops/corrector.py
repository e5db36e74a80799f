"""Finds the schedules that a clock which ran ahead has put off, and corrects them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import structlog

from timekept.adapters.loops.clock import load_for_firing
from timekept.adapters.loops.clock_steps import ClockSteps
from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.loops.projector import Projector
from timekept.adapters.store.errors import DAMAGE
from timekept.adapters.store.store import Store
from timekept.adapters.store.transaction import Transaction
from timekept.domain.changes import Changes
from timekept.domain.commands import correcting
from timekept.domain.schedule import CLOCK_SKEW, Schedule
from timekept.domain.values import CLOCK
from timekept.projections import due_times, schedules

# A clock that is behind more firings than this, or reads a time before any release, is taken to be wrong now.
MAX_FIRINGS_AHEAD = 10_000
_EARLIEST_CREDIBLE = datetime(2026, 1, 1, tzinfo=UTC)
RETRY_SECONDS, _EVERY_SECONDS = 30, 300
_BATCH = 200

log = structlog.get_logger()


class Corrector:
    def __init__(self, store: Store, views: Projector, *, may_correct: bool) -> None:
        """A node that may not correct still reports what it finds."""
        self.schedules_ahead = 0
        self.clock_behind_seconds = 0.0
        self._store = store
        self._views = views
        self._may_correct = may_correct
        self._next_at = monotonic()
        self._steps = ClockSteps(store.clock())

    async def step(self) -> float:
        if stepped := self._steps.note(self._store.clock()):
            log.warning("the system clock stepped", seconds=round(stepped))
            self._next_at = monotonic()
        if monotonic() >= self._next_at:
            is_whole = await self._look()
            self._next_at = monotonic() + (
                _EVERY_SECONDS if is_whole and not self.schedules_ahead else RETRY_SECONDS
            )
        return IDLE

    async def _look(self) -> bool:
        """Returns whether the completed schedules, which only the views list, could be looked at too."""
        now = self._store.clock()
        ahead = await self._store.database.read(partial(due_times.planned_after, moment=now + CLOCK_SKEW))
        is_whole = True
        if self._may_correct and now > _EARLIEST_CREDIBLE:
            ahead = await self._correct(ahead)
            if is_whole := await self._views.catch_up():
                query = partial(schedules.completed_after, moment=now + CLOCK_SKEW)
                ahead |= await self._correct(await self._views.database.read(query))
        self.clock_behind_seconds = max(ahead.values()) - now.timestamp() if ahead else 0.0
        if ahead and not self.schedules_ahead:
            log.error(
                "the clock is behind the log, and some schedules wait for it",
                seconds=round(self.clock_behind_seconds),
                schedules=len(ahead),
            )
        self.schedules_ahead = len(ahead)
        return is_whole

    async def _correct(self, ahead: dict[str, float]) -> dict[str, float]:
        """Returns those that are still ahead."""
        streams, left = sorted(ahead), dict[str, Exception | None]()
        for start in range(0, len(streams), _BATCH):
            left |= await self._store.run(partial(_correct_batch, streams[start : start + _BATCH]))
        for error in filter(None, left.values()):
            raise error
        return {stream: ahead[stream] for stream in left}


def _correct_batch(streams: Sequence[str], transaction: Transaction) -> dict[str, Exception | None]:
    """Returns those that were not corrected, each with any bug or newer event that it met."""

    def correct(stream: str, changes: Changes) -> bool:
        return correcting.correct(changes, changes.at(Schedule, stream), MAX_FIRINGS_AHEAD)

    load_for_firing(transaction, streams)
    left: dict[str, Exception | None] = {}
    for stream in streams:
        try:
            if not transaction.attempt(CLOCK, partial(correct, stream)):
                left[stream] = None
        except Exception as error:
            transaction.reraise_if_lost(error)
            left[stream] = None if isinstance(error, DAMAGE) else error
    return left
