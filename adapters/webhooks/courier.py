"""Sends queued deliveries, at least once each. Every webhook has its own line, so a dead one delays no other."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import structlog
from cryptography.exceptions import InvalidTag
from yarl import URL

from timekept.adapters.agents.transport import Transport
from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store import log
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.errors import Unreadable
from timekept.adapters.store.store import Store
from timekept.adapters.store.vault import Vault
from timekept.adapters.webhooks.notices import body_of, schedule_of, signed_headers
from timekept.domain.errors import NotFound
from timekept.domain.news import Failure
from timekept.domain.schedule import Schedule
from timekept.projections.tables import Sql

RETRY_AFTER_SECONDS = (5, 30, 300, 1800, 7200, 18_000, 36_000, 36_000)
_TIMEOUT_SECONDS, _LEASE_SECONDS = 15, 30
_CLAIM = """
    UPDATE deliveries SET next_at = ?, attempts = attempts + 1
    WHERE next_at <= ? AND id = (
        SELECT id FROM deliveries WHERE webhook_id = ? AND next_at <= ? ORDER BY next_at LIMIT 1
    ) RETURNING id, position, attempts
"""
logger = structlog.get_logger()


class _Parcel(NamedTuple):
    id: str
    attempts: int
    encrypted_url: str
    encrypted_secret: str
    entry: log.Entry


class Courier:
    def __init__(self, store: Store, vault: Vault, transport: Transport) -> None:
        self._store = store
        self._vault = vault
        self._transport = transport
        self._lines: dict[str, asyncio.Task[None]] = {}

    async def step(self) -> float:
        query = "SELECT DISTINCT webhook_id FROM deliveries WHERE next_at IS NOT NULL AND next_at <= ?"
        for (webhook_id,) in await self._store.database.read(lambda sql: sql.all(query, (self._now(),))):
            if webhook_id not in self._lines:
                self._lines[webhook_id] = asyncio.create_task(self._work_line(webhook_id))
        return IDLE

    async def close(self) -> None:
        lines = list(self._lines.values())
        for line in lines:
            line.cancel()
        await asyncio.gather(*lines, return_exceptions=True)

    async def _work_line(self, webhook_id: str) -> None:
        database = self._store.database
        try:
            while parcel := await database.write(partial(self._claim, webhook_id)):
                problem = await self._send(parcel)
                if problem:
                    logger.warning(
                        "webhook failed", webhook_id=webhook_id, problem=problem, attempt=parcel.attempts
                    )
                await database.write(partial(self._record, parcel, problem))
        except Unavailable:
            pass  # The lease runs out, and the delivery is due again.
        finally:
            del self._lines[webhook_id]

    def _claim(self, webhook_id: str, sql: Sql) -> _Parcel | None:
        now = self._now()
        for id, position, attempts in sql.all(_CLAIM, (now + _LEASE_SECONDS, now, webhook_id, now)):
            for url, secret in sql.all("SELECT url, secret FROM webhooks WHERE id = ?", (webhook_id,)):
                return _Parcel(id, attempts, url, secret, log.after(sql, position - 1, 1)[0])
            sql.execute("DELETE FROM deliveries WHERE webhook_id = ?", (webhook_id,))
        return None

    async def _schedule_name(self, entry: log.Entry) -> str | None:
        with suppress(Unreadable, NotFound):
            if id := schedule_of(entry.event()):
                return (await self._store.get(Schedule, entry.workspace, id)).terms.name
        return None

    async def _send(self, parcel: _Parcel) -> str | None:
        try:
            url, secret = map(self._vault.decrypt_text, (parcel.encrypted_url, parcel.encrypted_secret))
            body = body_of(parcel.entry, await self._schedule_name(parcel.entry))
        except (ValueError, KeyError, InvalidTag):
            return "cannot_process"  # It fails like any other, so that it does not block its line.
        headers = signed_headers(secret, parcel.id, int(self._now()), body)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                reply = await self._transport.post(URL(url), headers, body)
        except TimeoutError:
            return "no_answer"
        if isinstance(reply, Failure):
            return reply.reason
        return None if 200 <= reply.status < 300 else f"http_{reply.status}"

    def _record(self, parcel: _Parcel, problem: str | None, sql: Sql) -> None:
        status, next_at = "failed" if problem else "delivered", None
        if problem and parcel.attempts <= len(RETRY_AFTER_SECONDS):
            status, next_at = "pending", self._now() + RETRY_AFTER_SECONDS[parcel.attempts - 1]
        statement = "UPDATE deliveries SET status = ?, next_at = ?, problem = ? WHERE id = ?"
        sql.execute(statement, (status, next_at, problem, parcel.id))

    def _now(self) -> float:
        return self._store.clock().timestamp()
