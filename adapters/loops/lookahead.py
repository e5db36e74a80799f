"""Gets ready for what is about to be due: aggregates, next times, inputs and tokens. It decides nothing."""

from contextlib import suppress
from datetime import timedelta

from timekept.adapters.agents.targets import Provisions
from timekept.adapters.loops.clock import load_for_firing
from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store.store import CACHED_AGGREGATES, Store
from timekept.adapters.store.transaction import Transaction
from timekept.domain.commands.occurrences import UNUSABLE_CALENDAR
from timekept.projections import due_times

_AHEAD = timedelta(seconds=30)
_BATCH = 250
_MOST_FOR_ONE_INSTANT = CACHED_AGGREGATES // 3  # Any more would push the first ones out again.


class Lookahead:
    def __init__(self, store: Store, provisions: Provisions) -> None:
        self._store = store
        self._provisions = provisions
        self._reached: tuple[float, str] = (0, "")
        self._loaded = 0

    async def step(self) -> float:
        now = self._store.clock()
        if not now.timestamp() < self._reached[0] <= (now + _AHEAD).timestamp():
            self._reached, self._loaded = (now.timestamp(), "~"), 0
        if self._loaded >= _MOST_FOR_ONE_INSTANT:
            return IDLE
        soon = await self._store.database.read(
            lambda sql: due_times.upcoming(sql, self._reached, now + _AHEAD, _BATCH)
        )
        if soon:
            await self._store.run(
                lambda transaction: self._prepare(transaction, [stream for _, stream in soon])
            )
            self._loaded = len(soon) + (self._loaded if soon[-1][0] == self._reached[0] else 0)
            self._reached = soon[-1]
        return 0 if len(soon) == _BATCH else IDLE

    def _prepare(self, transaction: Transaction, streams: list[str]) -> None:
        schedules, agents = load_for_firing(transaction, streams)
        self._provisions.inputs(transaction.sql, streams)
        for target in self._provisions.targets(transaction.sql, agents).values():
            target.prepare("job.start", transaction.now)
        for schedule in schedules:
            if schedule.next_due_at:
                with suppress(*UNUSABLE_CALENDAR):  # Both fill caches.
                    schedule.next_after(schedule.next_due_at)
                    schedule.timetable.excluded(schedule.next_due_at)
