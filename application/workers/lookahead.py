"""Gets ready for what is about to be due: aggregates, next times, inputs and tokens. It decides nothing."""

import gc
from contextlib import suppress
from datetime import timedelta

from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.store.writer import CACHED_AGGREGATES
from timekept.application.workers.call_cache import CallCache
from timekept.application.workers.decider import load_for_firing
from timekept.application.workers.loop import IDLE, Burst, Loop
from timekept.domain.schedule.timetable import UNUSABLE_CALENDAR
from timekept.projections import due_times

_AHEAD = timedelta(seconds=30)
_BATCH = 250
_MAX_FOR_ONE_INSTANT = CACHED_AGGREGATES // 3  # Any more would push the first ones out again.


class Lookahead:
    def __init__(self, app: Timekept, cache: CallCache, burst: Burst) -> None:
        self.loop = Loop("lookahead", self._step, requires="fit", yields_to=burst)
        self._app = app
        self._cache = cache
        self._reached: tuple[float, str] = (0, "")
        self._loaded = 0
        self._has_loaded_many = False

    async def _step(self) -> float:
        now = self._app.clock()
        if not now.timestamp() < self._reached[0] <= (now + _AHEAD).timestamp():
            self._reached, self._loaded = (now.timestamp(), "~"), 0
        if self._loaded >= _MAX_FOR_ONE_INSTANT:
            return IDLE
        soon = await self._app.database.read(
            lambda sql: due_times.upcoming(sql, self._reached, now + _AHEAD, _BATCH)
        )
        if soon:
            await self._app.run(lambda tx: self._prepare(tx, [stream for _, stream in soon]))
            self._loaded = len(soon) + (self._loaded if soon[-1][0] == self._reached[0] else 0)
            self._reached = soon[-1]
        if len(soon) == _BATCH:
            self._has_loaded_many = True
            return 0
        if self._has_loaded_many:
            self._has_loaded_many = False
            gc.collect(
                0
            )  # Otherwise the burst would set off the first collection of all that was just loaded.
        return IDLE

    def _prepare(self, tx: Transaction, streams: list[str]) -> None:
        schedules, agents = load_for_firing(tx, streams)
        self._cache.inputs(streams)
        for client in self._cache.clients(agents).values():
            client.prepare()
        for schedule in schedules:
            if schedule.next_due_at:
                with suppress(*UNUSABLE_CALENDAR):  # The calendar caches both results.
                    schedule.next_after(schedule.next_due_at)
                    schedule.timetable.excluded(schedule.next_due_at)
