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
from timekept.adapters.store.public_form import cloud_event, event_id
from timekept.domain.base import Aggregate
from timekept.domain.errors import Invalid, NotFound
from timekept.projections.tables import Sql, one

_EVENT_ID = re.compile(r"(([\w-]+)/\w+/[\w-]+)/([0-9]{1,15})(\.\w+)?", re.ASCII)
_HEARTBEAT_SECONDS = 10
_CHAINED = (
    "FROM links l CROSS JOIN stored_events e WHERE e.{} = l.position "
    "AND l.workspace = ? AND l.sequence > ? ORDER BY l.sequence LIMIT ?"
)
_UNKNOWN_CURSOR = (
    "no event has this id. If you got it from this service, the store has since been restored from a backup, "
    "which forgot that event. Read again from the beginning, or from an earlier event"
)
BEGINNING = "0"


async def page(access: Access, sequence: int, limit: int) -> tuple[list[Entry], bool]:
    """Oldest first, and whether there are more. `sequence` is the place to go on from."""
    access.caller.require(*READERS)
    return await access.read(lambda sql: _page_after(sql, access.workspace, sequence, limit))


async def place_of(access: Access, id: str | None, field: str) -> int:
    """An event's place in its workspace's chain. `now` stands for the latest, and nothing for the beginning."""
    access.caller.require(*READERS)
    place: str | int = 0
    query = "SELECT sequence FROM links WHERE position = ?"
    if id == "now":
        query, place = "SELECT max(sequence) FROM links WHERE workspace = ?", access.workspace
    elif id and id != BEGINNING:
        if (address := _address(access, id)) is None:
            raise Invalid(field, "is not the id of an event of this workspace")
        entry = await _at(access, address)
        if entry is None or event_id(entry) != id:
            raise Invalid(field, _UNKNOWN_CURSOR, "unknown_event")
        place = entry.position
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


async def get(access: Access, id: str) -> Entry:
    """An id without its tag fetches whichever event has that version."""
    access.caller.require(*READERS)
    address = _address(access, id)
    entry = await _at(access, address) if address else None
    if entry is None or ("." in id and event_id(entry) != id):
        raise NotFound("event", id)
    return entry


async def history(access: Access, kind: type[Aggregate], id: str) -> list[dict[str, Any]]:
    """All events of one aggregate. For a short-lived one, such as a run."""
    access.caller.require(*READERS)
    entries = await access.read(lambda sql: log.history(sql, kind.stream_of(access.workspace, id)))
    if not entries:
        raise NotFound(kind.KIND, id)
    return [cloud_event(entry) for entry in entries]


def chained_after(sql: Sql, workspace: str, sequence: int, limit: int) -> list[Entry]:
    return log.select(sql, _CHAINED.format(sql.position), (workspace, sequence, limit))


def _address(access: Access, id: str) -> tuple[str, int] | None:
    parts = _EVENT_ID.fullmatch(id)
    return (parts[1], int(parts[3])) if parts and parts[2] == access.workspace else None


async def _at(access: Access, address: tuple[str, int]) -> Entry | None:
    clauses = "FROM stored_events e WHERE e.originator_id = ? AND e.originator_version = ?"
    return next(iter(await access.read(lambda sql: log.select(sql, clauses, address))), None)


def _page_after(sql: Sql, workspace: str, sequence: int, limit: int) -> tuple[list[Entry], bool]:
    query = f"SELECT length(e.state) {_CHAINED.format(sql.position)}"
    sizes = [size for (size,) in sql.all(query, (workspace, sequence, limit + 1))]
    count = count_that_fits(sizes[:limit])
    return chained_after(sql, workspace, sequence, count) if sizes else [], len(sizes) > count
