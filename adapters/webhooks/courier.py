"""Sends queued deliveries, at least once each. Every webhook has its own task, so a dead one delays no other."""

import asyncio
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from math import ceil
from typing import NamedTuple

import structlog
from cryptography.exceptions import InvalidTag
from yarl import URL

from timekept.adapters.agents.transport import Transport
from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.errors import Unreadable
from timekept.adapters.store.store import Store
from timekept.adapters.store.vault import Vault
from timekept.adapters.webhooks import queue
from timekept.adapters.webhooks.notices import body_of, notice_of, schedule_of, signed_headers
from timekept.adapters.webhooks.queue import Delivery, Outcome
from timekept.domain.base import AnyEvent
from timekept.domain.errors import NotFound
from timekept.domain.news import Failure
from timekept.domain.schedule import Schedule

_TIMEOUT_SECONDS = 15
logger = structlog.get_logger()


class _Request(NamedTuple):
    url: str
    secret: str
    body: bytes


class Courier:
    def __init__(self, store: Store, vault: Vault, transport: Transport) -> None:
        self._store = store
        self._vault = vault
        self._transport = transport
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._errors: dict[str, Exception] = {}  # What ended a webhook's last task.

    async def step(self) -> float:
        database = self._store.database
        if await database.read(lambda sql: queue.has_overlong_waits(sql, self._now())):
            await database.write(lambda sql: queue.restart_overlong_waits(sql, self._now()))
        next_times, now = await database.read(queue.next_times), self._now()
        for webhook_id, next_at in next_times.items():
            if next_at <= now and webhook_id not in self._tasks:
                self._tasks[webhook_id] = asyncio.create_task(self._deliver_all(webhook_id))
        self._raise_errors(next_times, now)
        return IDLE

    async def close(self) -> None:
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _raise_errors(self, next_times: dict[str, float], now: float) -> None:
        """Each step raises an error again while its webhook is held up, so that the loop goes on showing it."""
        for webhook_id, error in self._errors.items():
            # A bug outlasts the lease that its task left behind. An outage may well be over by then.
            until = now if isinstance(error, Unavailable) else now + queue.LEASE_SECONDS
            if webhook_id not in next_times or next_times[webhook_id] > until:
                del self._errors[webhook_id]
            raise error

    async def _deliver_all(self, webhook_id: str) -> None:
        database = self._store.database
        try:
            while delivery := await database.read(lambda sql: queue.next_due(sql, webhook_id, self._now())):
                await self._deliver(delivery)
            await database.write(lambda sql: queue.end_if_closed(sql, webhook_id))
            self._errors.pop(webhook_id, None)
        except Exception as error:
            self._errors[webhook_id] = error
        finally:
            del self._tasks[webhook_id]

    async def _deliver(self, delivery: Delivery) -> None:
        database, webhook_id = self._store.database, delivery.webhook_id
        # This comes before the claim, so that a delivery which this node cannot read stays free for another.
        request = await self._prepare(delivery)
        if not await database.write(lambda sql: queue.claim(sql, delivery, self._now())):
            return
        self._errors.pop(webhook_id, None)
        outcome = await self._send(delivery.id, request) if request else Outcome("cannot_process")
        if outcome.problem:
            attempt = delivery.attempts + 1
            logger.warning("webhook failed", webhook_id=webhook_id, problem=outcome.problem, attempt=attempt)
        await database.write(lambda sql: queue.record(sql, delivery, outcome, self._now()))
        if outcome.problem == queue.GONE:
            workspace = delivery.entry.workspace
            logger.warning("webhook disabled", webhook_id=webhook_id, workspace=workspace, problem=queue.GONE)

    async def _prepare(self, delivery: Delivery) -> _Request | None:
        """None if what is stored is damaged. That fails like any other try, so that it blocks no later delivery."""
        try:
            url, secret = map(self._vault.decrypt_text, (delivery.encrypted_url, delivery.encrypted_secret))
            event = delivery.entry.event()
        except (ValueError, KeyError, InvalidTag):
            return None
        if not notice_of(event):
            return None
        return _Request(url, secret, body_of(delivery.entry, await self._schedule_name(event)))

    async def _schedule_name(self, event: AnyEvent) -> str | None:
        with suppress(Unreadable, NotFound):
            if id := schedule_of(event):
                return (await self._store.get(Schedule, event.workspace, id)).terms.name
        return None

    async def _send(self, id: str, request: _Request) -> Outcome:
        headers = signed_headers(request.secret, id, int(self._now()), request.body)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = await self._transport.post(URL(request.url), headers, request.body)
        except TimeoutError:
            return Outcome("no_answer")
        if isinstance(reply, Failure):
            return Outcome(reply.reason)
        if 200 <= reply.status < 300:
            return Outcome(None)
        return Outcome(f"http_{reply.status}", _seconds_to_wait(reply.retry_after or "", self._now()))

    def _now(self) -> float:
        return self._store.clock().timestamp()


def _seconds_to_wait(retry_after: str, now: float) -> int:
    """The header holds a number of seconds or an HTTP date. Anything else asks for no wait."""
    try:
        if retry_after.strip().isdecimal():
            seconds = float(retry_after)
        else:
            date = parsedate_to_datetime(retry_after)
            seconds = date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError):
        return 0
    return ceil(max(0, min(seconds, max(queue.BACKOFF_SECONDS))))
