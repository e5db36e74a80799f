"""A workspace's events in their public form: pages, a live feed, and one aggregate's history."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from timekept.adapters.loops.loop import monotonic
from timekept.adapters.operations.access import READERS, Access, caller_with_id
from timekept.adapters.operations.shapes import LARGEST_PAGE, count_that_fits
from timekept.adapters.store import log
from timekept.adapters.store.log import Entry
from timekept.adapters.store.public_form import cloud_event
from timekept.domain.base import Aggregate
from timekept.domain.errors import Invalid, NotFound
from timekept.projections.tables import Sql, one

_EVENT_ID = re.compile(r"(([\w-]+)/\w+/[\w-]+)/([0-9]{1,15})", re.ASCII)
_HEARTBEAT_SECONDS = 10
_CHAINED = (
    "FROM links l CROSS JOIN stored_events e WHERE e.{} = l.position "
    "AND l.workspace = ? AND l.sequence > ? ORDER BY l.sequence LIMIT ?"
)
BEGINNING = "0"


async def page(access: Access, sequence: int, limit: int) -> tuple[list[Entry], bool]:
    """Oldest first, and whether there are more. `sequence` is the place to go on from."""
    access.caller.require(*READERS)
    return await access.read(lambda sql: _page_after(sql, access.workspace, sequence, limit))


async def place_of(access: Access, event_id: str | None, field: str) -> int:
    """An event's place in its workspace's chain. `now` stands for the latest, and nothing for the beginning."""
    access.caller.require(*READERS)
    place: str | int = 0
    query = "SELECT sequence FROM links WHERE position = ?"
    if event_id == "now":
        query, place = "SELECT max(sequence) FROM links WHERE workspace = ?", access.workspace
    elif event_id and event_id != BEGINNING:
        try:
            place = (await get(access, event_id)).position
        except NotFound:
            raise Invalid(field, "is not the id of an event of this workspace") from None
    await access.service.sealer.catch_up()  # Only now, so that the event just found is in the chain.
    return await access.read(lambda sql: one(sql, query, (place,))) or 0


async def entry_at(access: Access, sequence: int) -> Entry | None:
    found = await access.read(lambda sql: chained_after(sql, access.workspace, sequence - 1, 1))
    return found[0] if sequence and found else None


async def follow(access: Access, sequence: int) -> AsyncIterator[list[Entry]]:
    """Batches after a place, with an empty one now and then. Ends when the node stops or the key is revoked."""
    service, quiet_since = access.service, monotonic()

    def read(sql: Sql) -> list[Entry] | None:
        if caller_with_id(service, sql, access.caller.key_id) is None:
            return None
        return _page_after(sql, access.workspace, sequence, LARGEST_PAGE)[0]

    while not service.stopping.is_set() and (entries := await access.read(read)) is not None:
        sequence += len(entries)
        if entries or monotonic() - quiet_since >= _HEARTBEAT_SECONDS:
            quiet_since = monotonic()
            yield entries
        if not entries:
            with suppress(TimeoutError):
                async with asyncio.timeout(1), service.sealer.sealed:
                    await service.sealer.sealed.wait()


async def get(access: Access, event_id: str) -> Entry:
    access.caller.require(*READERS)
    parts = _EVENT_ID.fullmatch(event_id)
    if parts and parts[2] == access.workspace:
        clauses = "FROM stored_events e WHERE e.originator_id = ? AND e.originator_version = ?"
        for entry in await access.read(lambda sql: log.select(sql, clauses, (parts[1], int(parts[3])))):
            return entry
    raise NotFound("event", event_id)


async def history(access: Access, kind: type[Aggregate], id: str) -> list[dict[str, Any]]:
    """All events of one aggregate. For a short-lived one, such as a run."""
    access.caller.require(*READERS)
    entries = await access.read(lambda sql: log.history(sql, kind.stream_of(access.workspace, id)))
    if not entries:
        raise NotFound(kind.KIND, id)
    return [cloud_event(entry) for entry in entries]


def chained_after(sql: Sql, workspace: str, sequence: int, limit: int) -> list[Entry]:
    return log.select(sql, _CHAINED.format(sql.position), (workspace, sequence, limit))


def _page_after(sql: Sql, workspace: str, sequence: int, limit: int) -> tuple[list[Entry], bool]:
    query = f"SELECT length(e.state) {_CHAINED.format(sql.position)}"
    sizes = [size for (size,) in sql.all(query, (workspace, sequence, limit + 1))]
    count = count_that_fits(sizes[:limit])
    return chained_after(sql, workspace, sequence, count) if sizes else [], len(sizes) > count
