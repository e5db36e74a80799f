"""Confirming a restore."""

from timekept.adapters.api.gate import Admitted, router
from timekept.adapters.operations import restoring

admins = router(prefix="/v1")
ROUTERS = (admins,)


@admins.post("/restore/confirm")
async def confirm_restore(access: Admitted) -> restoring.Confirmation:
    """Let a served backup call agents, webhooks and NATS."""
    return await restoring.confirm(access)
