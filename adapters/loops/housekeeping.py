"""Forgets what is only kept for a while, and notices a clock that is behind the log."""

from datetime import timedelta

import structlog

from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.store.store import Store
from timekept.domain.commands.schedules import CLOCK_SKEW
from timekept.projections import due_times
from timekept.projections.tables import Sql

_EVERY_SECONDS, _WHILE_BEHIND_SECONDS, _TIDY_SECONDS = 300, 5, 5
_A_STEP_SECONDS = 5
_KEPT = {
    ("replies", "created_at"): timedelta(days=1),
    ("early_news", "heard_at"): timedelta(days=1),
    ("deliveries", "created_at"): timedelta(days=30),
}
log = structlog.get_logger()


class Housekeeping:
    def __init__(self, store: Store) -> None:
        self.schedules_ahead = 0
        self.clock_behind_seconds = 0.0
        self._store = store
        self._next_at = self._tidy_at = monotonic()
        self._clock_offset = self._offset()

    async def step(self) -> float:
        stepped = self._offset() - self._clock_offset
        self._clock_offset += stepped
        if abs(stepped) > _A_STEP_SECONDS:
            log.warning("the system clock stepped", seconds=round(stepped))
        if monotonic() >= self._next_at or abs(stepped) > _A_STEP_SECONDS:
            await self._check_clock()
            if abs(stepped) <= _A_STEP_SECONDS:
                await self._store.database.write(self._forget)
            self._next_at = monotonic() + (_WHILE_BEHIND_SECONDS if self.schedules_ahead else _EVERY_SECONDS)
        if monotonic() >= self._tidy_at:
            await self._store.database.call(self._store.database.tidy)
            self._tidy_at = monotonic() + _TIDY_SECONDS
        return IDLE

    def _offset(self) -> float:
        return self._store.clock().timestamp() - monotonic()

    async def _check_clock(self) -> None:
        now = self._store.clock()
        count, latest = await self._store.database.read(
            lambda sql: due_times.decided_after(sql, now + CLOCK_SKEW)
        )
        self.clock_behind_seconds = latest - now.timestamp() if latest else 0.0
        if count and not self.schedules_ahead:
            log.error(
                "the clock is behind the log; if it is right now, pause and resume the schedules to correct them",
                seconds=round(self.clock_behind_seconds),
                schedules=count,
            )
        self.schedules_ahead = count

    def _forget(self, sql: Sql) -> None:
        for (table, column), kept in _KEPT.items():
            sql.execute(
                f"DELETE FROM {table} WHERE {column} < ?", ((self._store.clock() - kept).timestamp(),)
            )
