"""Forgets what is only kept for a while."""

from datetime import timedelta

from timekept.application.store.timekept import Timekept
from timekept.application.workers.loop import IDLE, Burst, Loop, monotonic
from timekept.projections.tables import Sql

_EVERY_SECONDS = 300
_DAY = timedelta(days=1)


class Housekeeping:
    def __init__(self, app: Timekept, burst: Burst) -> None:
        self.loop = Loop("housekeeping", self._step, requires="fit", yields_to=burst)
        self._app = app
        self._next_at = monotonic()

    async def _step(self) -> float:
        if monotonic() >= self._next_at:
            await self._app.database.write(self._forget)
            self._next_at = monotonic() + _EVERY_SECONDS
        return IDLE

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
