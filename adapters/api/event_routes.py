"""Events over HTTP: pages, a live stream of server-sent events, and the audit export."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated, Any

import orjson
from eventsourcing.persistence import Notification
from fastapi import Header, Query, Request, Response
from fastapi.responses import StreamingResponse

from timekept.adapters.api.middleware import Authorized, Limit, router
from timekept.application.errors import Unavailable
from timekept.application.store.public_form import event_id, public_json
from timekept.application.use_cases import events
from timekept.application.use_cases.access import Access
from timekept.application.use_cases.schemas import Listing
from timekept.domain.run.run import Run
from timekept.domain.workspace.keys import READERS

EVENT_STREAM, JSON_LINES = "text/event-stream", "application/jsonl"
readers = router(*READERS)
ROUTERS = (readers,)


@readers.get(
    "/events", response_model=Listing[dict[str, Any]], responses={200: {"content": {EVENT_STREAM: {}}}}
)
async def list_events(
    access: Authorized,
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
    before = await events.named_by_cursor(access, after, field)
    if EVENT_STREAM in request.headers.get("accept", ""):
        stream = _live(access, before)
        return StreamingResponse(
            stream, 200, {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}, EVENT_STREAM
        )
    entries, more = await events.page(access, before.id if before else 0, limit)
    items = [orjson.Fragment(public_json(entry)) for entry in entries]
    return Response(
        orjson.dumps({"items": items, "next": event_id(entries[-1]) if more else None}),
        media_type="application/json",
    )


@readers.get("/events/{event_id:path}", response_model=dict[str, Any])
async def get_event(access: Authorized, event_id: str) -> Response:
    return Response(public_json(await events.get(access, event_id)), media_type="application/json")


@readers.get("/runs/{id}/events")
async def list_events_of_run(access: Authorized, id: str) -> Listing[dict[str, Any]]:
    """The run's timeline, oldest first."""
    return Listing(items=await events.history(access, Run, id))


@readers.get(
    "/audit/export", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}}
)
async def export_history(access: Authorized) -> StreamingResponse:
    """The workspace's whole history as JSON Lines, ending in a signed checkpoint."""
    headers = {"Content-Disposition": f'attachment; filename="{access.workspace}.jsonl"'}
    return StreamingResponse(await events.export(access), 200, headers, JSON_LINES)


async def _live(access: Access, before: Notification | None) -> AsyncIterator[bytes]:
    with suppress(Unavailable):  # The client comes back with the last id that it saw.
        # An id at once, so that a stream which breaks before its first event resumes without a gap.
        yield b"retry: 1000\nid: %b\n\n" % (event_id(before) if before else events.BEGINNING).encode()
        async for entries in events.follow(access, before.id if before else 0):
            frames = (
                b"id: %b\ndata: %b\n\n" % (event_id(entry).encode(), public_json(entry)) for entry in entries
            )
            yield b"".join(frames) or b": still here\n\n"
