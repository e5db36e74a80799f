"""Folds the log into views. A rebuild fills a second table beside the live one, and then swaps them."""

import sys
from functools import partial
from typing import Any

from eventsourcing.persistence import Tracking

from timekept.application.ports.recorders import SHADOW, ViewTables
from timekept.application.store.timekept import Timekept
from timekept.application.workers.follower import Batch, Follower, Overtaken
from timekept.application.workers.loop import Burst
from timekept.projections.tables import Rows, Sql


class Projector(Follower):
    """Follows from the table that is furthest behind. The others skip what they already have."""

    batch_size = 2000
    _suffix = ""

    def __init__(self, name: str, app: Timekept, tables: ViewTables, **loop_options: Any) -> None:
        super().__init__(name, app, **loop_options)
        self.tables = tables
        self._views = {name + self._suffix: view for name, view in tables.views.items()}
        self._topics = {topic for view in tables.views.values() for topic in view.folds}

    def position(self) -> int:
        return min(self._positions().values(), default=sys.maxsize)

    async def process(self, batch: Batch) -> int:
        return await self.tables.database.call(partial(self.fold, batch))

    def fold(self, batch: Batch) -> int:
        end, events = self.decode(batch, self._topics)
        with self.tables.database.writing() as sql:
            sql.lock("views")
            for table, position in self._positions().items():
                if position < batch.start:
                    raise Overtaken  # The table was begun again meanwhile.
                if position < end:
                    folds, rows = self._views[table].folds, Rows(self._views[table].table.named(table))
                    for notification, event in events:
                        if notification.id > position and (fold := folds.get(notification.topic)):
                            fold(rows, event, notification.id)
                    rows.write(sql)
                    self.tables.insert_tracking(Tracking(table, end))
        return end

    def _positions(self) -> dict[str, int]:
        with self.tables.database.reading():
            return {table: at for table, at in self.tables.positions().items() if table in self._views}


class Rebuilder(Projector):
    _suffix = SHADOW

    def __init__(self, name: str, app: Timekept, tables: ViewTables, burst: Burst) -> None:
        super().__init__(name, app, tables, requires="fit", wakes_on=None, yields_to=burst)
        # An inline view shares its database with the log, where a long write would hold up firings.
        self.batch_size = Projector.batch_size * (1 if tables.inline else 5)

    async def step(self) -> float:
        idle = await super().step()
        if idle and self._reached < sys.maxsize:
            await self.tables.database.write(self._swap)
        return idle

    def _swap(self, _: Sql) -> None:
        """With the lock held the live tables stand still, at the present head or behind it."""
        self.tables.lock()
        batch = self.next_batch()
        if batch.start < batch.head and self.fold(batch) < batch.head:
            return  # More than a batch is left, which is too much to fold under the lock.
        for table in self._positions():
            self.tables.swap(table.removesuffix(SHADOW))
