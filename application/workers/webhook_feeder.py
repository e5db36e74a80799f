"""Follows the log, and queues a delivery for each webhook that wants an event."""

from collections.abc import Callable
from functools import cache, partial
from typing import get_args

from timekept.application.errors import Outdated
from timekept.application.store.public_form import event_id
from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.follower import Batch, Follower
from timekept.application.workers.loop import Burst
from timekept.domain.workspace.notices import WATCHED, Topic, notice_of
from timekept.domain.workspace.webhooks import Delivery, Webhook
from timekept.domain.workspace.workspace import MAX_WEBHOOKS

_TOPICS = frozenset(get_args(Topic))


class WebhookFeeder(Follower):
    def __init__(self, app: Timekept, burst: Burst, on_queued: Callable[[], None]) -> None:
        super().__init__("webhooks", app, requires="fit", yields_to=burst)
        self._on_queued = on_queued

    async def process(self, batch: Batch) -> int:
        end, deliveries = await self._app.read(partial(self._deliveries, batch))

        def queue(tx: Transaction) -> Exception | None:
            if overtaken := tx.result_or_error(self.advance, batch.start, end):
                return overtaken  # Raising here would roll back the other work of this commit.
            tx.storage.deliveries.add(*deliveries, on_conflict="keep")
            now, ids = tx.now.timestamp(), dict.fromkeys(each.webhook_id for each in deliveries)
            tx.queue().request([Ticket(id, id, "deliver", now) for id in ids])
            return None

        if deliveries:
            if error := await self._app.run(queue):
                raise error
            self._on_queued()
        else:
            await self._app.database.write(lambda _: self.advance(batch.start, end))
        return end

    def _deliveries(self, batch: Batch) -> tuple[int, list[Delivery]]:
        end, events = self.decode(batch, WATCHED)
        webhooks_of, now = cache(self._webhooks), self._app.clock()
        return end, [
            Delivery.new(webhook, event_id(stored), stored.id, notice.topic, now)
            for stored, event in events
            if (notice := notice_of(event))
            for webhook in webhooks_of(event.workspace)
            if webhook.wants(notice, stored.id)
        ]

    def _webhooks(self, workspace: str) -> list[Webhook]:
        found = self._app.storage.webhooks.find("position", MAX_WEBHOOKS, workspace=workspace)
        for webhook in found:
            if not _TOPICS.issuperset(webhook.topics.split()):
                raise Outdated(f"The webhook {webhook.id}")
        return found
