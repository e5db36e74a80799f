"""A workspace's events: pages, a live feed, one aggregate's history, and the audit export."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from functools import partial
from typing import Any

from eventsourcing.persistence import Notification

from timekept.application.store.public_form import cloud_event, event_id
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.keys import caller_with_id
from timekept.application.use_cases.schemas import MAX_PAGE
from timekept.application.workers.loop import IDLE, monotonic, wait_for_event
from timekept.domain.aggregate import Aggregate
from timekept.domain.errors import Invalid, NotFound
from timekept.domain.workspace.keys import READERS

_EVENT_ID = re.compile(r"(([\w-]+)/\w+/[\w-]+)/([0-9]{1,15})(\.\w+)?", re.ASCII)
_HEARTBEAT_SECONDS, _REST_SECONDS = 10, 0.1
_UNKNOWN_CURSOR = (
    "no event has this id. If you got it from this service, the store has since been restored from a backup, "
    "which forgot that event. Read again from the beginning, or from an earlier event"
)
BEGINNING = "0"


async def named_by_cursor(access: Access, cursor: str | None, field: str) -> Notification | None:
    """The event to go on from, or None for the beginning. `now` stands for the latest."""
    access.caller.require(*READERS)
    if cursor == "now":
        return await access.app.read(lambda: access.app.event_at(access.app.recorder.head(access.workspace)))
    if not cursor or cursor == BEGINNING:
        return None
    if (address := _address(access, cursor)) is None:
        raise Invalid(field, "is not the id of an event of this workspace")
    for stored in await access.app.read(partial(access.app.recorder.select_at, [address])):
        if event_id(stored) == cursor:
            return stored
    raise Invalid(field, _UNKNOWN_CURSOR, "unknown_event")


async def page(access: Access, position: int, limit: int) -> tuple[list[Notification], bool]:
    """Oldest first, and whether there are more."""
    access.caller.require(*READERS)
    recorder = access.app.recorder

    def read() -> tuple[list[Notification], bool]:
        found = recorder.select_of_workspace(access.workspace, position, limit)
        return found, bool(found) and found[-1].id < recorder.head(access.workspace)

    return await access.app.read(read)


async def follow(access: Access, position: int) -> AsyncIterator[list[Notification]]:
    """Batches after a position, with an empty one now and then. Ends when the node stops or the key is revoked."""
    quiet_since = monotonic()

    def read() -> list[Notification] | None:
        if caller_with_id(access.service, access.caller.key_id) is None:
            return None
        return access.app.recorder.select_of_workspace(access.workspace, position, MAX_PAGE)

    while not access.service.node.is_stopping:
        grown = access.app.grown
        if (found := await access.app.read(read)) is None:
            return
        if found or monotonic() - quiet_since >= _HEARTBEAT_SECONDS:
            quiet_since = monotonic()
            yield found
        if found:
            position = found[-1].id
        else:
            await asyncio.sleep(_REST_SECONDS)  # Or every commit of every other workspace would cost a query.
            await wait_for_event(grown, IDLE)


async def get(access: Access, id: str) -> Notification:
    """An id without its tag fetches whichever event has that version."""
    access.caller.require(*READERS)
    address = _address(access, id)
    for stored in await access.app.read(partial(access.app.recorder.select_at, [address] if address else [])):
        if "." not in id or event_id(stored) == id:
            return stored
    raise NotFound("event", id)


async def history(access: Access, kind: type[Aggregate], id: str) -> list[dict[str, Any]]:
    """All events of one aggregate. For a short-lived one, such as a run."""
    access.caller.require(*READERS)
    if found := await access.app.read(
        partial(access.app.recorder.select_events, kind.stream_of(access.workspace, id))
    ):
        return [cloud_event(stored) for stored in found]
    raise NotFound(kind.KIND, id)


async def export(access: Access) -> AsyncIterator[bytes]:
    """It covers every command that has been answered. A refusal comes before the first byte."""
    access.caller.require(*READERS)
    await access.service.sealer.catch_up(access.workspace)
    return _in_threads(access, access.storage.chains.export(access.workspace))


async def _in_threads(access: Access, chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    while (chunk := await access.app.database.call(lambda: next(chunks, None))) is not None:
        if chunk:
            yield chunk


def _address(access: Access, id: str) -> tuple[str, int] | None:
    parts = _EVENT_ID.fullmatch(id)
    return (parts[1], int(parts[3])) if parts and parts[2] == access.workspace else None
