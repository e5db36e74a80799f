"""Putting a backup into service."""

from datetime import datetime

from pydantic import Field

from timekept.adapters.operations.access import Access
from timekept.adapters.operations.shapes import Resource
from timekept.adapters.store import restore
from timekept.adapters.store.transaction import Transaction
from timekept.domain.errors import Refusal


class Confirmation(Resource):
    backed_up_at: datetime | None = Field(description="Null if the store was waiting for no confirmation.")


async def confirm(access: Access) -> Confirmation:
    access.caller.require()

    def work(tx: Transaction) -> Confirmation:
        confirmation = Confirmation(backed_up_at=restore.backed_up_at(tx.sql))
        restore.confirm(tx.sql)
        return confirmation

    confirmation, service = await access.command(work), access.service
    await service.node_check.step()
    service.wake(*service.loops)
    return confirmation


def require_confirmed(access: Access) -> None:
    if access.service.node_check.backed_up_at:
        raise Refusal(
            "restore_unconfirmed",
            "This store is a backup, and calls nobody until an admin runs `timekept restore confirm`.",
        )
