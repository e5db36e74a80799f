"""Reads the log, and queues a delivery for each webhook that wants an event."""

from collections.abc import Callable, Iterator
from hashlib import sha256

from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store import log
from timekept.adapters.store.public_form import event_id
from timekept.adapters.store.schema import DELIVERIES, mark, set_mark
from timekept.adapters.store.store import Store
from timekept.adapters.webhooks.notices import WATCHED, notice_of
from timekept.projections.tables import Row, Sql

_WINDOW = 5000


class Feeder:
    def __init__(self, store: Store, on_queued: Callable[[], None]) -> None:
        self._store = store
        self._on_queued = on_queued

    async def step(self) -> float:
        database = self._store.database
        start, end, deliveries = await database.read(self._scan)

        def queue(sql: Sql) -> None:
            sql.lock("webhooks")
            if mark(sql, "webhooks") == start:
                DELIVERIES.insert(sql, deliveries, "keep")
                set_mark(sql, "webhooks", end)

        if end > start:
            await database.write(queue)
        if deliveries:
            self._on_queued()
        return 0 if end - start == _WINDOW else IDLE

    def _scan(self, sql: Sql) -> tuple[int, int, list[Row]]:
        start = mark(sql, "webhooks")
        end = min(log.head(sql), start + _WINDOW)
        if end == start or not sql.all("SELECT 1 FROM webhooks LIMIT 1"):
            return start, end, []
        window = (
            f"e.{sql.position} > ? AND e.{sql.position} <= ? AND e.topic IN ({', '.join('?' * len(WATCHED))})"
        )
        entries = log.select(sql, f"FROM stored_events e WHERE {window}", (start, end, *WATCHED))
        return start, end, [delivery for entry in entries for delivery in self._deliveries(sql, entry)]

    def _deliveries(self, sql: Sql, entry: log.Entry) -> Iterator[Row]:
        try:
            notice = notice_of(entry.event())
        except ValueError:
            return
        if notice is None:
            return
        now = self._store.clock().timestamp()
        query = "SELECT id, topics FROM webhooks WHERE workspace = ? AND position < ? AND disabled_at IS NULL"
        for webhook_id, topics in sql.all(query, (entry.workspace, entry.position)):
            if notice.topic in topics.split():
                id = f"msg_{sha256(f'{webhook_id} {event_id(entry)}'.encode()).hexdigest()[:32]}"
                yield id, webhook_id, entry.position, notice.topic, "pending", 0, now, None, now
