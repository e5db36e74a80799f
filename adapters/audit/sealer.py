"""Chains each workspace's events, and signs checkpoints and reports.

It only ever moves forward, and only over rows that a commit vouched for, so altered history is never signed.
"""

import asyncio
from typing import Any

import orjson
import structlog
from cryptography.exceptions import InvalidTag

from timekept.adapters.audit import chain, reports
from timekept.adapters.loops.loop import IDLE, monotonic
from timekept.adapters.store import log, signing_keys, vouchers
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.public_form import public_json
from timekept.adapters.store.schema import CHECKPOINTS, LINKS, REPORT_SEALS, mark, set_mark
from timekept.adapters.store.signing_keys import SigningKey, base64url
from timekept.adapters.store.store import Store
from timekept.adapters.store.vault import Vault
from timekept.domain.run import RunReported
from timekept.domain.values import rfc3339
from timekept.projections.tables import Row, Sql

_BATCH = 1000
_LONGEST_WAIT_SECONDS = 20
_HEADS = """
    SELECT c.workspace, c.sequence, c.hash FROM batch CROSS JOIN checkpoints c
    WHERE c.workspace = batch.workspace
      AND c.sequence = (SELECT max(sequence) FROM checkpoints WHERE workspace = batch.workspace)
"""
logger = structlog.get_logger()


class Sealer:
    def __init__(self, store: Store, vault: Vault) -> None:
        self.sealed = asyncio.Condition()  # Notified when more of the log is chained.
        self._store = store
        self._vault = vault
        self._sealing = asyncio.Lock()
        self._reached = 0

    async def step(self) -> float:
        async with self._sealing:
            before = self._reached
            more = await self._store.database.call(self._seal_batch)
        if self._reached != before:
            async with self.sealed:
                self.sealed.notify_all()
        return 0 if more else IDLE

    async def catch_up(self) -> None:
        """Return once all that is in the log now is sealed."""
        head, give_up_at = await self._store.database.read(log.head), monotonic() + _LONGEST_WAIT_SECONDS
        while self._reached < head:
            if monotonic() > give_up_at:
                raise Unavailable("The seals are still catching up with the log.")
            await self.step()

    def _seal_batch(self) -> bool:
        database = self._store.database
        # The work is done outside the write, so that it holds up no firing on SQLite.
        with database.reading() as sql:
            start = self._reached = mark(sql, "seals")
            head = log.head(sql)
            end, entries, doubtful = vouchers.stretch_after(sql, self._vault, start, _BATCH)
            if end <= start:
                return False
            key, signed_at = signing_keys.current(sql, self._vault, "seal"), rfc3339(self._store.clock())
            links, checkpoints = _extend_chains(sql, entries, key, signed_at)
            reported = [entry for entry in entries if entry.topic == RunReported.TOPIC]
            seals = [seal for entry in reported if (seal := self._seal_report(sql, entry, key, signed_at))]
        with database.writing() as sql:
            sql.lock("seals")
            if mark(sql, "seals") != start:
                return True  # Another node was first.
            LINKS.insert(sql, links)
            CHECKPOINTS.insert(sql, checkpoints)
            REPORT_SEALS.insert(sql, seals, "keep")
            set_mark(sql, "seals", end)
            vouchers.discard(sql, end)
        if doubtful:
            logger.error(
                "events that no commit vouches for stay unsealed", count=doubtful, after=start, until=end
            )
        self._reached = end
        return end < head

    def _seal_report(self, sql: Sql, entry: log.Entry, key: SigningKey, signed_at: str) -> Row | None:
        stream = entry.stream
        log.load(
            sql, [stream]
        )  # Raises if a newer release wrote part of the run, which the report would lack.

        def seal(report: dict[str, Any]) -> str:
            signature = base64url(key.private.sign(chain.report_message(report, signed_at)))
            return orjson.dumps(
                {"alg": "EdDSA", "kid": key.kid, "signed_at": signed_at, "signature": signature}
            ).decode()

        try:
            return (
                stream,
                seal(reports.document(sql, stream, None, entry)),
                seal(reports.document(sql, stream, self._vault, entry)),
            )
        except (ValueError, KeyError, InvalidTag):
            logger.error("an unreadable report stays unsealed", run_id=stream.rpartition("/")[2])
            return None


def _extend_chains(
    sql: Sql, entries: list[log.Entry], key: SigningKey, signed_at: str
) -> tuple[list[Row], list[Row]]:
    """Each batch ends with a checkpoint for every workspace in it, so the last checkpoint is a chain's head."""
    heads = {
        workspace: (0, chain.genesis(workspace)) for workspace in dict.fromkeys(e.workspace for e in entries)
    }
    stored = sql.batch({"workspace": "text"}, [(workspace,) for workspace in heads], _HEADS)
    heads.update({workspace: (sequence, hash) for workspace, sequence, hash in stored})
    links = []
    for entry in entries:
        workspace = entry.workspace
        sequence, hash = heads[workspace]
        head = heads[workspace] = sequence + 1, chain.link(hash, public_json(entry))
        links.append((entry.position, workspace, *head))
    checkpoints = [
        (
            workspace,
            *head,
            signed_at,
            key.kid,
            base64url(key.private.sign(chain.checkpoint_message(workspace, *head, signed_at))),
        )
        for workspace, head in heads.items()
    ]
    return links, checkpoints
