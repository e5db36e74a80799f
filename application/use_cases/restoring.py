"""Putting a backup into service."""

from datetime import datetime

from pydantic import Field

from timekept.application.store.records import BACKED_UP_AT
from timekept.application.store.transaction import Transaction
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import Resource
from timekept.domain.errors import Refusal


class Confirmation(Resource):
    backed_up_at: datetime | None = Field(description="Null if the store was waiting for no confirmation.")


async def confirm(access: Access) -> Confirmation:
    """Let a served backup call agents, webhooks and NATS."""
    access.caller.require()

    def work(tx: Transaction) -> Confirmation:
        confirmation = Confirmation(backed_up_at=access.app.backed_up_at())
        tx.storage.meta.remove(name=BACKED_UP_AT)
        return confirmation

    confirmation = await access.command(work)
    await access.service.node.check()
    return confirmation


def require_confirmed(access: Access) -> None:
    if access.service.node.backed_up_at:
        message = "This store is a backup, and calls nobody until an admin runs `timekept restore confirm`."
        raise Refusal("restore_unconfirmed", message)
