"""Keeps track of whether this node may work on the store, and whether the store may call anybody."""

from datetime import datetime

import structlog

from timekept.adapters.loops.loop import IDLE
from timekept.adapters.store import restore
from timekept.adapters.store.errors import NodeUnfit
from timekept.adapters.store.store import Store
from timekept.domain.values import rfc3339
from timekept.projections.tables import Sql

log = structlog.get_logger()


class NodeCheck:
    def __init__(self, store: Store) -> None:
        self.objection: str | None = None  # Why this node must not work on the store.
        self.backed_up_at: datetime | None = None  # Set while the store is an unconfirmed backup.
        self._store = store

    async def step(self) -> float:
        try:
            backed_up_at = await self._store.database.read(self._check)
        except NodeUnfit as error:
            self.objection = str(error)
            raise
        if backed_up_at and not self.backed_up_at:
            log.warning(
                "this store is a backup, and calls nobody until `timekept restore confirm`",
                backed_up_at=rfc3339(backed_up_at),
            )
        elif self.backed_up_at and not backed_up_at:
            log.info("the restore is confirmed")
        self.objection, self.backed_up_at = None, backed_up_at
        return IDLE

    def _check(self, sql: Sql) -> datetime | None:
        self._store.check_node(sql)
        return restore.backed_up_at(sql)
