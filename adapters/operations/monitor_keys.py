"""Keys that read the service's metrics and status. They belong to no workspace, so no event records them."""

from datetime import datetime
from typing import ClassVar, Literal

import structlog
from pydantic import Field

from timekept.adapters.operations.access import Access, key_hash
from timekept.adapters.operations.keys import new_id_and_key
from timekept.adapters.operations.shapes import DEFAULT_PAGE, Listing, Resource
from timekept.adapters.store.schema import KEYS
from timekept.adapters.store.transaction import Transaction
from timekept.domain.errors import NotFound
from timekept.domain.values import Text, Value
from timekept.projections.paging import newest_first
from timekept.projections.tables import one

log = structlog.get_logger()


class NewMonitorKey(Value):
    role: Literal["monitor"]
    person: Text | None = Field(None, description="Who holds it, to tell keys apart.")


class MonitorKey(Resource):
    id: str
    role: Literal["monitor"]
    person: str | None
    created_at: datetime


class IssuedMonitorKey(MonitorKey):
    SHOWN_ONCE: ClassVar[tuple[str, ...]] = ("key",)
    key: str | None = Field(description="Shown this once. Null when an Idempotency-Key repeats the reply.")


async def issue(access: Access, body: NewMonitorKey) -> IssuedMonitorKey:
    access.caller.require()
    id, key = new_id_and_key()

    def work(tx: Transaction) -> IssuedMonitorKey:
        # Paging needs a position for each key, and without an event the log's head does not move.
        position = 1 + (one(tx.sql, "SELECT max(position) FROM keys WHERE workspace IS NULL") or 0)
        KEYS.insert(tx.sql, [(id, position, key_hash(key), None, body.role, body.person, tx.now.timestamp())])
        return IssuedMonitorKey(id=id, key=key, role=body.role, person=body.person, created_at=tx.now)

    issued = await access.command(work)
    log.info("monitor key issued", key_id=id)
    return issued


async def page(access: Access, limit: int = DEFAULT_PAGE, cursor: str | None = None) -> Listing[MonitorKey]:
    access.caller.require()
    found = await access.read(lambda sql: newest_first(sql, KEYS, {"role = ?": "monitor"}, limit, cursor))
    return Listing(items=[MonitorKey.model_validate(row) for row in found.rows], next=found.next)


async def revoke(access: Access, id: str) -> None:
    access.caller.require()
    statement = "DELETE FROM keys WHERE id = ? AND role = 'monitor'"
    if not await access.service.store.run(lambda tx: tx.sql.execute(statement, (id,))):
        raise NotFound("key", id)
    log.info("monitor key revoked", key_id=id)
