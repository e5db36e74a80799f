"""The audit export, and why a schedule did or did not run."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from timekept.adapters.api.gate import Admitted, QueryInstant, router
from timekept.adapters.audit.export import MEDIA_TYPE
from timekept.adapters.operations import audit, why
from timekept.adapters.operations.access import READERS

readers = router(*READERS)
ROUTERS = (readers,)


@readers.get(
    "/audit/export", response_class=StreamingResponse, responses={200: {"content": {MEDIA_TYPE: {}}}}
)
async def export_history(access: Admitted) -> StreamingResponse:
    """The workspace's whole history as JSON Lines, ending in a signed checkpoint."""
    headers = {"Content-Disposition": f'attachment; filename="{access.workspace}.jsonl"'}
    return StreamingResponse(await audit.exported(access), 200, headers, MEDIA_TYPE)


@readers.get("/schedules/{id}/why")
async def explain_time(access: Admitted, id: str, at: Annotated[QueryInstant, Query()]) -> why.Explanation:
    """Why the schedule did or did not run at a time: one sentence, with the events behind it."""
    return await why.why(access, id, at)
