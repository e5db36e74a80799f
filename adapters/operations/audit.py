"""A workspace's audit export."""

from collections.abc import AsyncIterator

from timekept.adapters.audit import export
from timekept.adapters.operations.access import READERS, Access


async def exported(access: Access) -> AsyncIterator[bytes]:
    """It covers every command that has been answered. A refusal comes before the first byte."""
    access.caller.require(*READERS)
    await access.service.sealer.catch_up()
    return export.chunks(access.service.store.database, access.workspace)
