"""Events over HTTP: pages, and a live stream of server-sent events."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import orjson
from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from timekept.adapters.api.gate import Admitted, Limit, router
from timekept.adapters.operations import events
from timekept.adapters.operations.access import READERS, Access
from timekept.adapters.operations.shapes import Listing
from timekept.adapters.store.database import Unavailable
from timekept.adapters.store.log import Entry
from timekept.adapters.store.public_form import event_id, public_json
from timekept.domain.run import Run

EVENT_STREAM = "text/event-stream"
readers = router(*READERS)
ROUTERS = (readers,)


@readers.get(
    "/events", response_model=Listing[dict[str, Any]], responses={200: {"content": {EVENT_STREAM: {}}}}
)
async def list_events(
    access: Admitted,
    request: Request,
    after: Annotated[
        str | None, Query(description="An event's `id`, or `now`. From the first, if left out.")
    ] = None,
    cursor: Annotated[str | None, Query(description="The same as `after`.")] = None,
    limit: Limit = 100,
    last_event_id: Annotated[str | None, Header()] = None,
) -> Response:
    """CloudEvents, oldest first. With `Accept: text/event-stream` the reply goes on as new ones come."""
    after = last_event_id or cursor or after
    field = "Last-Event-ID" if last_event_id else "cursor" if cursor else "after"
    sequence = await events.place_of(access, after, field)
    if EVENT_STREAM in request.headers.get("accept", ""):
        stream = _live(access, sequence)
        return StreamingResponse(
            stream, 200, {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}, EVENT_STREAM
        )
    entries, more = await events.page(access, sequence, limit)
    items = [orjson.Fragment(public_json(entry)) for entry in entries]
    return Response(
        orjson.dumps({"items": items, "next": _id(entries[-1]) if more else None}),
        media_type="application/json",
    )


@readers.get("/events/{event_id:path}", response_model=dict[str, Any])
async def get_event(access: Admitted, event_id: str) -> Response:
    return Response(public_json(await events.get(access, event_id)), media_type="application/json")


@readers.get("/runs/{id}/events")
async def list_events_of_run(access: Admitted, id: str) -> Listing[dict[str, Any]]:
    """The run's timeline, oldest first."""
    return Listing(items=await events.history(access, Run, id))


async def _live(access: Access, sequence: int) -> AsyncIterator[bytes]:
    with suppress(Unavailable):  # The client comes back with the last id that it saw.
        # An id at once, so that a stream which breaks before its first event resumes without a gap.
        before = await events.entry_at(access, sequence)
        yield b"retry: 1000\nid: %b\n\n" % (_id(before) if before else events.BEGINNING).encode()
        async for entries in events.follow(access, sequence):
            frames = (
                b"id: %b\ndata: %b\n\n" % (_id(entry).encode(), public_json(entry)) for entry in entries
            )
            yield b"".join(frames) or b": still here\n\n"


def _id(entry: Entry) -> str:
    return event_id(entry)
