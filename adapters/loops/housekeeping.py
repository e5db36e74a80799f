"""Forgets what is only kept for a while, and gives the database time for its upkeep."""

from datetime import timedelta

from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.store.store import Store
from timekept.projections.tables import Sql

_EVERY_SECONDS, _TIDY_SECONDS = 300, 5
_KEPT = {
    "replies WHERE created_at": timedelta(days=1),
    "early_news WHERE heard_at": timedelta(days=1),
    "deliveries WHERE next_at IS NULL AND created_at": timedelta(
        days=30
    ),  # A pending one outlasts any outage.
}


class Housekeeping:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._next_at = self._tidy_at = monotonic()

    async def step(self) -> float:
        if monotonic() >= self._next_at:
            await self._store.database.write(self._forget)
            self._next_at = monotonic() + _EVERY_SECONDS
        if monotonic() >= self._tidy_at:
            await self._store.database.call(self._store.database.tidy)
            self._tidy_at = monotonic() + _TIDY_SECONDS
        return IDLE

    def _forget(self, sql: Sql) -> None:
        now, _ = self._store.check_node(sql)
        for rows, kept in _KEPT.items():
            sql.execute(f"DELETE FROM {rows} < ?", ((now - kept).timestamp(),))
