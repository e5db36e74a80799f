"""Sends each webhook its deliveries, one at a time and at least once each."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import structlog

from timekept.application.errors import Unreadable
from timekept.application.ports.webhooks import WebhookRequest, WebhookSender
from timekept.application.store.tickets import Ticket
from timekept.application.store.timekept import Timekept
from timekept.application.store.transaction import Transaction
from timekept.application.workers.dispatcher import Handler, Prepared
from timekept.domain.run.events import Feed
from timekept.domain.schedule.schedule import Schedule
from timekept.domain.values import CLOCK_SKEW, EARLIEST, LATEST
from timekept.domain.workspace.notices import notice_of, schedule_of
from timekept.domain.workspace.webhooks import GONE, WAITS, Delivery, SendResult, Webhook

_RECHECK = timedelta(minutes=1)  # A backoff can last hours, which is more than a ticket may wait.
log = structlog.get_logger()


class Attempt(NamedTuple):
    delivery: Delivery
    request: WebhookRequest | None  # None if what is stored is damaged. That fails like any other attempt.


class Deliveries(Handler[Attempt]):
    names = ("deliveries", "delivery-outcomes")
    routine_phases = ("deliver",)
    batch_size = 20  # Each takes several queries, under the log's lock.

    def __init__(self, app: Timekept, sender: WebhookSender) -> None:
        self._app = app
        self._storage = app.storage
        self._sender = sender

    def prepare(self, tx: Transaction, due: Sequence[Ticket], via: Feed) -> Prepared[Attempt]:
        return {each.stream: tx.result_or_error(self._next, tx, each.stream) for each in due}

    async def call(self, prepared: Attempt) -> SendResult:
        delivery, request = prepared
        result = await self._sender.send(request) if request else SendResult("cannot_process")
        if problem := result.problem:
            log.warning(
                "webhook failed",
                webhook_id=delivery.webhook_id,
                problem=problem,
                attempt=delivery.attempts + 1,
            )
        return result

    def record(self, tx: Transaction, prepared: Attempt, result: SendResult, still_held: bool) -> None:
        id, storage, now = prepared.delivery.webhook_id, self._storage, tx.now
        if webhook := storage.webhooks.get(id=id):
            storage.deliveries.update(
                prepared.delivery.after(result, now)._asdict(), id=prepared.delivery.id, status="pending"
            )
            if (changed := webhook.after(result, now)) != webhook:
                storage.webhooks.add(changed, on_conflict="replace")
            if changed.disabled_at != webhook.disabled_at:
                log.warning("webhook disabled", webhook_id=id, workspace=webhook.workspace, problem=GONE)
        if still_held:
            tx.tickets.update(id, next_at=now.timestamp(), holder=None)

    def _next(self, tx: Transaction, id: str) -> Attempt | None:
        deliveries, now = self._storage.deliveries, tx.now
        # The feeder may queue a delivery just as its webhook is removed or disabled.
        if (webhook := self._storage.webhooks.get(id=id)) is None:
            deliveries.remove(webhook_id=id)
        elif webhook.disabled_at:
            ended = {"status": "failed", "next_at": None, "problem": "webhook_disabled"}
            deliveries.update(ended, webhook_id=id, status="pending")
        elif first := deliveries.find("next_at", 1, webhook_id=id, next_at__le=LATEST):
            due_at = max(first[0].next_at or now, webhook.held_until or EARLIEST)
            if due_at <= now:
                return Attempt(first[0], self._request(tx, webhook, first[0]))
            if self._correct_waits(webhook, now):
                due_at = now
            tx.tickets.update(id, next_at=min(due_at, now + _RECHECK).timestamp(), holder=None)
            return None
        tx.tickets.delete(id)
        return None

    def _correct_waits(self, webhook: Webhook, now: datetime) -> bool:
        """Begin again the waits that a clock which ran ahead has set. Returns whether there were any."""
        storage, writes = self._storage, self._app.database.sql.writes
        if (corrected := webhook.corrected(now)) != webhook:
            storage.webhooks.add(corrected, on_conflict="replace")
        for attempts, wait in enumerate(WAITS):
            late = {"webhook_id": webhook.id, "attempts": attempts, "next_at__gt": now + wait + CLOCK_SKEW}
            storage.deliveries.update({"next_at": now + wait}, **late)
        return self._app.database.sql.writes > writes

    def _request(self, tx: Transaction, webhook: Webhook, delivery: Delivery) -> WebhookRequest | None:
        stored = self._app.event_at(delivery.position)
        try:
            url, secret = map(self._storage.vault.decrypt_text, (webhook.url, webhook.secret))
            event = self._app.mapper.to_domain_event(stored)
        except Unreadable:
            return None
        id = schedule_of(event)
        schedule = tx.peek(Schedule, Schedule.stream_of(event.workspace, id)) if id else None
        notice = notice_of(event, schedule.spec.name if schedule else None)
        return WebhookRequest(delivery.id, url, secret, notice, event.at, stored) if notice else None
