"""Forgets what is only kept for a while, and renews the snapshots that an earlier release made."""

from datetime import timedelta
from functools import partial

from timekept.application.store.repository import SNAPSHOT_SHAPE
from timekept.application.store.timekept import Timekept
from timekept.application.workers.loop import IDLE, Burst, Loop, monotonic
from timekept.domain.aggregate import Aggregate
from timekept.projections.tables import Sql

_EVERY_SECONDS = 300
_DAY = timedelta(days=1)


class Housekeeping:
    def __init__(self, app: Timekept, burst: Burst) -> None:
        self.loop = Loop("housekeeping", self._step, requires="fit", yields_to=burst)
        self._app = app
        self._next_at = monotonic()
        self._renewed_to: str | None = ""  # None once all are renewed.

    async def _step(self) -> float:
        if monotonic() >= self._next_at:
            await self._app.database.write(self._forget)
            self._next_at = monotonic() + _EVERY_SECONDS
        if self._renewed_to is not None:
            self._renewed_to = await self._app.database.call(partial(self._renew_snapshots, self._renewed_to))
        return IDLE if self._renewed_to is None else 0

    def _renew_snapshots(self, after: str) -> str | None:
        """Without one of today's shape, each load replays the whole stream. Returns the last stream looked at."""
        with self._app.database.reading():
            streams = self._app.storage.snapshots.not_of_topic(SNAPSHOT_SHAPE, after, 10)
            loaded = [
                each
                for each in self._app.repository.get_many(streams).values()
                if isinstance(each, Aggregate)
            ]
        with self._app.database.writing():
            self._app.snapshots.take(loaded)
        return streams[-1] if streams else None

    def _forget(self, _: Sql) -> None:
        (now, _head), storage = self._app.check_node(), self._app.storage
        storage.replies.remove(created_at__le=now - _DAY)
        storage.early_updates.remove(heard_at__le=now - _DAY)
        storage.deliveries.remove(
            next_at=None, created_at__le=now - 30 * _DAY
        )  # A pending one outlasts any outage.
        storage.sessions.remove(expires_at__le=now)
        storage.used_links.remove(
            expires_at__le=now - _DAY
        )  # A node whose clock is behind takes an expired link.
