"""Reads the log, and queues a delivery for each webhook that wants an event."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from hashlib import sha256
from typing import get_args

from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store import log
from timekept.adapters.store.errors import Outdated
from timekept.adapters.store.public_form import event_id
from timekept.adapters.store.schema import DELIVERIES, mark, set_mark
from timekept.adapters.store.store import Store
from timekept.adapters.webhooks.notices import WATCHED, Topic, notice_of
from timekept.projections.tables import Row, Sql

_WINDOW = 5000
_TOPICS = frozenset(get_args(Topic))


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
        deliveries: list[Row] = []
        webhooks_of = cache(partial(_webhooks, sql))
        for entry in map(log.Entry._make, log.of_topics(sql, WATCHED, start, end)):
            try:
                deliveries += list(self._deliveries(entry, webhooks_of(entry.workspace)))
            except Outdated:
                if entry.position - 1 <= start:
                    raise
                return start, entry.position - 1, deliveries
        return start, end, deliveries

    def _deliveries(self, entry: log.Entry, webhooks: list[Row]) -> Iterator[Row]:
        try:
            notice = notice_of(entry.event())
        except ValueError:
            return
        now = self._store.clock().timestamp()
        for webhook_id, topics, added_at in webhooks:
            if notice and added_at < entry.position and notice.topic in topics.split():
                id = f"msg_{sha256(f'{webhook_id} {event_id(entry)}'.encode()).hexdigest()[:32]}"
                yield id, webhook_id, entry.position, notice.topic, "pending", 0, now, None, now


def _webhooks(sql: Sql, workspace: str) -> list[Row]:
    query = "SELECT id, topics, position FROM webhooks WHERE workspace = ? AND disabled_at IS NULL"
    found = sql.all(query, (workspace,))
    for id, topics, _ in found:
        if not _TOPICS.issuperset(topics.split()):
            raise Outdated(f"The webhook {id}")
    return found
